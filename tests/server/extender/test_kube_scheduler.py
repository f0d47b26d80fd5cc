"""The real kube-scheduler as the client, over mutual TLS, of replicas that run as the overlay has them."""

from collections import Counter

import pytest

from tests.deploy.installation import NAMESPACE, install
from tests.server.extender.certificates import Authority
from tests.server.extender.shipped import overlay_flags, scheduler_config
from tests.support.objects import container, limited, namespace, node, policy, priority_class, theirs
from tests.support.proxy import POD_WATCH, proxy  # noqa: F401
from tests.support.waiting import wait_until

LIMITS = {"nodePools": [{"name": "general", "maxLimitRatio": {"memory": 1}}]}
RATIO = "would exceed the memory limit ratio of pool general"
LICENSE = "example.com/license"


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "pki")


@pytest.fixture
def replica(cluster, loadline, authority):
    """Starts one under the shipped service account. The first is the leader."""
    install(cluster, "extender")
    token = cluster.service_account_token("loadline", NAMESPACE)
    started = []

    def start(server=""):
        kubeconfig = cluster.plane.write_kubeconfig(token=token, server=server)
        started.append(
            loadline(*overlay_flags(authority.folder), kubeconfig=kubeconfig, tls=authority.calling())
        )
        wait_until(lambda: "Leading" in started[0].log(), "the first replica to lead")
        return started[-1]

    return start


def calls(replica, verb, code="200"):
    return replica.metric("loadline_extender_requests_total", verb=verb, code=code)


NO_HARDCAP = {"conditions": [{"type": "Ready", "status": "True", "message": "CPU hardcapping unsupported"}]}
BURST = 12
# Each rule has two nodes of 4 CPUs and 8Gi: its pool, its pods, how many of them fit, and the others' reason.
RULES = {
    "density": ({"podsPerCore": 1}, {}, 8, "pods per core of pool density"),
    "reserved": ({"reserved": {"cpu": "1"}}, {"cpu": "1"}, 6, "cpu reserved in pool reserved"),
    "daemons": ({}, {"cpu": "1"}, 4, "cpu for DaemonSet pods"),
    "ratio": (
        {"maxLimitRatio": {"memory": 1.5}},
        {"memory": "1Mi", "limits": {"memory": "4Gi"}},
        6,
        "limit ratio",
    ),
    "missing": ({"maxLimitRatio": {"memory": 1}, "missingLimits": "Refuse"}, {}, 0, "require a memory limit"),
    "hardcap": ({}, {"limits": {"cpu": "100m"}}, 0, "cannot enforce the pod's CPU limit"),
    "license": ({}, {"requests": {LICENSE: 2}}, 2, f"supply of {LICENSE}"),
    "budget": ({}, {"memory": "1G"}, 7, "memory of budget team"),
}
DAEMON_SET = {
    "apiVersion": "apps/v1",
    "kind": "DaemonSet",
    "metadata": {"name": "shipper", "namespace": "default"},
    "spec": {
        "selector": {"matchLabels": {"app": "shipper"}},
        "template": {
            "metadata": {"labels": {"app": "shipper"}},
            "spec": {"nodeSelector": {"pool": "daemons"}, "containers": [container(cpu="1500m")]},
        },
    },
}


def test_every_rule_holds_under_a_burst_through_a_standby(cluster, replica, authority, kube_scheduler):
    pools = [
        {"name": name, "nodeSelector": {"matchLabels": {"pool": name}}, **pool}
        for name, (pool, *_) in RULES.items()
    ]
    budget = {
        "name": "team",
        "namespaceSelector": {"matchLabels": {"pool": "budget"}},
        "requests": {"memory": "7G"},
    }
    rules = {"reserveForDaemonSets": True, "requireCPUHardcap": True, "clusterResources": {LICENSE: 5}}
    cluster.create_all([DAEMON_SET, policy(nodePools=pools, budgets=[budget], **rules)])
    for name, (_, fields, *_) in RULES.items():
        labels, status = {"pool": name}, NO_HARDCAP if name == "hardcap" else None
        cluster.create_all(
            [namespace(name, labels), *(node(name + n, labels=labels, status=status) for n in "12")]
        )
        cluster.create_all(
            theirs(f"p{n}", namespace=name, nodeSelector=labels, **fields) for n in range(BURST)
        )
    leader, standby = replica(), replica()
    config = scheduler_config(authority, standby)
    # As docs/extender.md has it for a cluster resource.
    ignored = {"name": "NodeResourcesFit", "args": {"ignoredResources": [LICENSE]}}
    kube_scheduler(config | {"profiles": [{"schedulerName": "default-scheduler", "pluginConfig": [ignored]}]})

    def outcomes():
        return Counter(
            (each["metadata"]["namespace"], outcome(each, RULES[each["metadata"]["namespace"]][3]))
            for each in cluster.list("pods")
        )

    def outcome(each, reason):
        message = "".join(condition.get("message", "") for condition in each["status"].get("conditions", []))
        return "bound" if "nodeName" in each["spec"] else "refused" if reason in message else message

    expected = Counter({(name, "bound"): fit for name, (_, _, fit, _) in RULES.items()})
    expected += Counter({(name, "refused"): BURST - fit for name, (_, _, fit, _) in RULES.items()})
    wait_until(
        lambda: outcomes() == expected, lambda: f"no difference, but {outcomes() - expected}", interval=0.3
    )
    bound = sum(fit for _, _, fit, _ in RULES.values())
    wait_until(lambda: calls(leader, "bind") == calls(standby, "bind") == bound, "every /bind to be counted")
    assert leader.metric("loadline_extender_bind_refusals_total") == 0
    assert standby.metric("loadline_extender_forwarded_requests_total") >= BURST * len(RULES)


@pytest.mark.parametrize("names_only", [True, False], ids=["names", "whole nodes"])
def test_all_four_verbs_in_both_forms(cluster, replica, authority, kube_scheduler, kubelet, names_only):
    cluster.create_all(
        [node("empty"), node("busy"), priority_class("high", 10), policy(strategy="Pack", **LIMITS)]
    )
    cluster.create_all([theirs("load", "2", "2Gi", node="busy"), limited("greedy", "118G")])
    leader = replica()
    kube_scheduler(scheduler_config(authority, leader, nodeCacheCapable=names_only))
    assert f"2 node(s) {RATIO}" in cluster.wait_unschedulable("greedy")

    cluster.create(limited("packed", "5Gi"))
    assert cluster.wait_bound("packed") == "busy"

    # For its CPU, kube-scheduler would evict `load` alone. Its limit needs `packed` gone too.
    on_busy = {"kubernetes.io/hostname": "busy"}
    cluster.create(limited("urgent", "6Gi", cpu="3", priorityClassName="high", nodeSelector=on_busy))
    assert cluster.wait_bound("urgent") == "busy"
    assert cluster.placements() == {"greedy": None, "urgent": "busy"}
    wait_until(lambda: all(calls(leader, verb) for verb in ("filter", "prioritize", "preempt", "bind")))


def test_a_late_bind_finds_its_room_kept(cluster, replica, authority, kube_scheduler):
    """A volume holds /bind back. Were the next pod to take the room, both would be bound."""
    slow = {"provisioner": "example.com/slow", "volumeBindingMode": "WaitForFirstConsumer"}
    data = {"apiVersion": "v1", "metadata": {"name": "data"}}
    size, spec = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"], "storageClassName": "data"}
    storage_class = data | slow | {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass"}
    claim = data | {"kind": "PersistentVolumeClaim", "spec": spec | {"resources": {"requests": size}}}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    cluster.create_all(
        [node("n"), policy(**LIMITS), storage_class, claim, limited("first", "6Gi", volumes=volumes)]
    )
    kube_scheduler(scheduler_config(authority, replica()))
    wait_until(
        lambda: cluster.get(claim["kind"], "data")["metadata"].get("annotations"), "a node to be chosen"
    )

    cluster.create(limited("second", "6Gi"))
    cluster.wait_unschedulable("second", containing="about to be bound")

    cluster.create(
        data | {"kind": "PersistentVolume", "spec": spec | {"capacity": size, "hostPath": {"path": "/d"}}}
    )
    completed = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    cluster.patch(claim["kind"], "data", {"metadata": completed, "spec": {"volumeName": "data"}})
    cluster.wait_bound("first")
    assert cluster.placements() == {"first": "n", "second": None}


def test_a_refused_pod_is_woken(cluster, replica, authority, kube_scheduler, proxy):  # noqa: F811
    """Left alone, kube-scheduler would not try either pod again for five minutes."""
    cluster.create_all([node("n"), policy(**LIMITS), limited("old", "6Gi", node="n"), limited("next", "6Gi")])
    leader = replica(proxy.url)
    kube_scheduler(scheduler_config(authority, leader))
    cluster.wait_unschedulable("next", containing=RATIO)

    with proxy.silence(POD_WATCH):
        asked = calls(leader, "filter")
        cluster.delete("pods", "old")
        wait_until(lambda: calls(leader, "filter") > asked, "kube-scheduler to hear of the room first")
        assert cluster.node_of("next") is None
    assert cluster.wait_bound("next") == "n"
    assert "loadline.dev/retry-at" in cluster.get("pods", "next")["metadata"]["annotations"]

    cluster.create(limited("last", "6Gi"))
    cluster.wait_unschedulable("last", containing=RATIO)
    cluster.delete("SchedulingPolicy", "loadline")
    assert cluster.wait_bound("last") == "n"
    assert [call.path for call in proxy.calls() if call.status == 403] == []


def test_a_handover_and_then_every_replica_down(cluster, replica, authority, kube_scheduler):
    cluster.create_all([node("n"), policy(**LIMITS), limited("before", "9Gi")])
    leader, standby = replica(), replica()
    scheduler = kube_scheduler(scheduler_config(authority, standby))
    cluster.wait_unschedulable("before", containing=RATIO)

    # The new leader wakes a pod that only the old one refused.
    assert leader.stop() == 0
    wait_until(lambda: "Leading" in standby.log(), "the standby to lead")
    cluster.patch(
        "SchedulingPolicy",
        "loadline",
        policy(nodePools=[{"name": "general", "maxLimitRatio": {"memory": 2}}]),
    )
    assert cluster.wait_bound("before") == "n"

    standby.kill()
    cluster.create(limited("unchecked", "118G"))
    assert cluster.wait_bound("unchecked") == "n"

    scheduler.kill()
    cluster.create(theirs("held"))
    kube_scheduler(scheduler_config(authority, standby, ignorable=False))
    cluster.wait_unschedulable("held", containing="connection refused")
