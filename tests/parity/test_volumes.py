"""Pods that differ only in their volumes, put to the real kube-scheduler and to the engine in turn."""

import itertools
import random
from contextlib import closing, nullcontext

from scheduler.cache.storage.store import Storage
from scheduler.rules.volumes import binding, limits, restrictions, zone
from tests.parity.known_differences import claims_could_add_up, comparing_each_claim_alone
from tests.parity.oracle import Oracle
from tests.parity.subject import Subject, key_of
from tests.support import storage as make
from tests.support.objects import HOSTNAME, ZONE, node, pod
from tests.support.random_storage import cluster_storage, pod_volumes

GATED = {"schedulingGates": [{"name": "turn"}]}
MUST_OCCUR = (
    restrictions.DISK_REASON,
    restrictions.IN_USE_REASON,
    limits.REASON,
    binding.AFFINITY_REASON,
    binding.UNMET_REASON,
    binding.SPACE_REASON,
    binding.IMMEDIATE_REASON,
    zone.REASON,
    '" not found',
)


def _node(rng, name):
    choices = {
        ZONE: ("z0", "z1", "z2", "z3", "z0", "z1", None),
        "failure-domain.beta.kubernetes.io/zone": ("z0", "z1", None, None, None, None),
        "topology.kubernetes.io/region": ("r1", "r2", None, None),
    }
    return node(name, labels={key: value for key, values in choices.items() if (value := rng.choice(values))})


def _create(cluster, rng, count):
    """Returns the pods to decide. They exist, since claims need their UIDs, but wait behind a gate."""
    nodes = [_node(rng, f"n{i}") for i in range(8)]
    storage = cluster_storage(rng, nodes)
    placed = [pod(f"old{i}", node=f"n{i % 8}") for i in range(12)]
    incoming = [pod(f"new{i}", **GATED) for i in range(count)]
    for each in placed + incoming:
        each["spec"]["volumes"], made = pod_volumes(rng, storage, each)
        storage += made
    uids = {
        each["metadata"]["name"]: each["metadata"]["uid"] for each in cluster.create_all(placed + incoming)
    }
    for each in storage:
        for owner in each["metadata"].get("ownerReferences", ()):
            owner["uid"] = owner["uid"] or uids[owner["name"]]
    cluster.create_all(nodes + storage)
    return [each["metadata"]["name"] for each in incoming]


def _verdict(answer):
    """A count of nodes goes on to say where preemption could help, which tests each reason's code."""
    counts_nodes = answer.message.partition(": ")[2][:1].isdigit()
    return answer.feasible, answer.message if counts_nodes else answer.message.partition(". ")[0]


def _answers(cluster, names, *, imitating=False):
    """Lifts each pod's gate and yields both answers. The engine then follows kube-scheduler's."""
    subject = Subject(0)
    for kind in ("Namespace", "Node", "Pod", *Storage.kinds):
        for each in sorted(cluster.list(kind), key=key_of):
            subject.observe(each | {"kind": kind})
    with closing(Oracle(cluster.plane)) as oracle:
        for name in names:
            key = f"default/{name}"
            subject.observe(cluster.patch("pods", name, {"spec": {"schedulingGates": None}}))
            ours, theirs = subject.answer(key), oracle.answer(key)
            if imitating and _verdict(ours) != _verdict(theirs):
                with (
                    comparing_each_claim_alone()
                    if claims_could_add_up(subject.cluster, subject.cluster.pods[key], theirs)
                    else nullcontext()
                ):
                    ours = subject.answer(key)
            yield name, ours, theirs
            subject.follow(key, theirs)


def compare(cluster, seed, count):
    """Returns kube-scheduler's answers, and fails at the first that is not the engine's."""
    answers = []
    for name, ours, theirs in _answers(cluster, _create(cluster, random.Random(seed), count), imitating=True):
        assert _verdict(ours) == _verdict(theirs), f"seed {seed}, pod {name}"
        answers.append(theirs)
    return answers


def test_feasible_nodes_and_refusals_are_kube_schedulers(cluster):
    answers = compare(cluster, seed=1, count=200)
    assert sum(not each.message for each in answers) > 30
    assert [reason for reason in MUST_OCCUR if not any(reason in each.message for each in answers)] == []


def test_in_tree_volumes_are_matched_by_their_drivers_zone_label(cluster):
    old_zone, old_region = (f"failure-domain.beta.kubernetes.io/{each}" for each in ("zone", "region"))
    east = "us-east1-a"
    plugins = {
        "aws-ebs": (make.ebs("vol-1"), "topology.ebs.csi.aws.com/zone"),
        "gce-pd": (make.gce("d"), "topology.gke.io/zone"),
        "cinder": ({"cinder": {"volumeID": "d"}}, "topology.cinder.csi.openstack.org/zone"),
    }
    in_region = make.term(old_region, "In", "r")["matchExpressions"]
    placements = [
        {},
        {"labels": {ZONE: "us-east1-a__us-east1-b"}},
        {"labels": {old_zone: east}, "terms": [{"matchExpressions": in_region}]},
        {"terms": [make.term(ZONE, "In", east)]},
        {"terms": [{"matchExpressions": make.term(old_zone, "In", east)["matchExpressions"] + in_region}]},
    ]
    current = {ZONE: east, "topology.kubernetes.io/region": "r"}
    every_plugin = ",".join(f"kubernetes.io/{name}" for name in plugins)
    objects = [node("old", labels={old_zone: east, old_region: "r"}), node("no-driver", labels=current)]
    objects.append(make.csi_node("no-driver", {}, every_plugin))
    for name, (_, label) in plugins.items():
        objects += [node(name, labels=current | {label: east}), make.csi_node(name, {}, every_plugin)]
    names = []
    for (source, _), placement in itertools.product(plugins.values(), placements):
        names.append(name := f"p{len(names)}")
        objects += [*make.bound(name, source=source, **placement), make.user(name, name, **GATED)]
    cluster.create_all(objects)
    ours, theirs = zip(*((a.feasible, b.feasible) for _, a, b in _answers(cluster, names)), strict=True)
    assert ours == theirs
    assert ours[4] == {"old", "aws-ebs"}


def test_the_documented_differences_are_real(cluster):
    by_name = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]
    sources = {
        "by-name": ["named"],
        "twice": ["twice", "twice"],
        "first": ["shared"],
        "second": ["shared"],
        "borrower": ["owner-v0"],
        "two-new": ["new0", "new1"],
    }
    owner = cluster.create(make.user("owner", make.EPHEMERAL, node="a"))["metadata"]
    cluster.create_all(
        [
            *map(node, "ab"),
            *make.bound("named", terms=by_name),
            make.storage_class("local"),
            make.csi_driver("tracked.example.com"),
            make.storage_class("tracked", "tracked.example.com"),
            *(
                make.capacity(name, "tracked", {HOSTNAME: name}, size)
                for name, size in (("a", "100Gi"), ("b", "200Gi"))
            ),
            *(make.claim(f"new{i}", "60Gi", "tracked") for i in range(2)),
            make.claim("twice"),
            make.volume("single"),
            make.storage_class("mixed", make.DRIVER),
            make.claim("shared", of="mixed"),
            make.volume("near", of="mixed", terms=make.host("a")),
            *make.bound("owner-v0", mode="ReadWriteOncePod", metadata=make.owned_by("owner", owner["uid"])),
            *(
                make.user(name, *each, nodeSelector={HOSTNAME: "a"} if name == "first" else {}, **GATED)
                for name, each in sources.items()
            ),
        ]
    )
    found = {
        name: ["".join(sorted(each.feasible)) for each in answers]
        for name, *answers in _answers(cluster, sources)
    }
    assert found == {
        "by-name": ["a", "ab"],
        "twice": ["ab", ""],
        "first": ["a", "a"],
        "second": ["a", "ab"],
        "borrower": ["", "ab"],
        "two-new": ["b", "ab"],
    }
