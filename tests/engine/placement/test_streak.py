"""The short cut for replicas ranks every node as a whole evaluation does."""

import random
from collections import Counter

import numpy as np
import pytest

from scheduler.engine.placement.ranking import best_of
from scheduler.engine.placement.streak import Streak
from scheduler.rules.kubernetes import image_locality
from scheduler.rules.profile import Profile
from scheduler.rules.registry import DEFAULT_PROFILE
from scheduler.rules.volumes import binding, limits, zone
from tests.cache.test_equivalence import random_pod
from tests.engine import crowded
from tests.support.devices import device_class, resource_slice
from tests.support.engine import World
from tests.support.objects import HOSTNAME, ZONE, container, node, pod, policy
from tests.support.storage import DRIVER, bound, claim, csi_node, gce, storage_class, user

GPU, LICENCE, FPGA = "example.com/gpu", "example.com/license", "example.com/fpga"
SEEDS = range(60)
PREFERRED = [
    {"weight": weight, "preference": {"matchExpressions": [{"key": key, "operator": "In", "values": values}]}}
    for weight, key, values in ((7, ZONE, ["a"]), (20, HOSTNAME, ["n0"]))
]
DAEMON_SET = {
    "kind": "DaemonSet",
    "metadata": {"name": "logs", "namespace": "default"},
    "spec": {"template": {"spec": {"containers": [container(cpu="700m")]}}},
}


def random_world(rng):
    pool = {
        "name": "a",
        "nodeSelector": {"matchLabels": {ZONE: "a"}},
        "podsPerCore": rng.choice([1, 10]),
        "reserved": {"cpu": "500m"},
        "maxLimitRatio": {"cpu": rng.choice([1, 3])},
    }
    rules = policy(
        strategy=rng.choice(["Spread", "Spread", "Pack", "LeastFragmentation"]),
        limitRiskWeight=rng.randrange(2),
        reserveForDaemonSets=rng.random() < 0.5,
        nodePools=rng.choice([[], [pool]]),
        clusterResources={LICENCE: rng.randrange(3, 30)},
        budgets=[{"name": "all", "namespaceSelector": {}, "requests": {"cpu": rng.choice([40, 1000])}}],
    )
    nodes = [
        node(
            f"n{index}",
            rng.choice([4, 9]),
            rng.choice(["4Gi", "30Gi"]),
            pods=rng.choice([3, 110]),
            resources={GPU: rng.choice([0, 5])},
            labels={ZONE: rng.choice("abc")},
            taints=[{"key": key, "effect": "PreferNoSchedule"} for key in "klm" if rng.random() < 0.3],
        )
        for index in range(14)
    ]
    storage = [
        storage_class("made", DRIVER),
        *(csi_node(each["metadata"]["name"], {DRIVER: 1}) for each in nodes),
    ]
    claims = [claim("shared", of="made"), *bound("common"), *bound("exclusive", mode="ReadWriteOncePod")]
    slices = [resource_slice(each["metadata"]["name"], rng.choice([0, 1, 3])) for each in nodes]
    devices = [device_class(extendedResourceName=FPGA), *slices]
    return World(rules, DAEMON_SET, *nodes, *storage, *claims, *devices)


def random_template(rng):
    return rng.choice(
        [
            random_pod(rng, ""),
            random_pod(rng, ""),
            pod("", "300m", requests={GPU: 2}),
            pod("", "300m", requests={LICENCE: 1}),
            pod("", "300m", requests={FPGA: 1}),
            user("", rng.choice(["shared", "common", "exclusive", gce("disk")])),
            pod(
                "",
                rng.choice([1, 4]),
                affinity={"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": PREFERRED}},
            ),
            pod("", resources={"requests": {"cpu": "1", "memory": "1Gi"}}),
        ]
    )


def release(rng):
    """Asks the same of a node as any other, and has its own terms about pods."""
    spec = random_pod(rng, "")["spec"]
    terms = {key: spec[key] for key in ("affinity", "topologySpreadConstraints") if key in spec}
    return pod("", "200m", labels={"app": rng.choice("xy")}, **terms)


def follow_replicas(seed, all_waiting, profile=DEFAULT_PROFILE):
    """Whether each short cut gave a whole evaluation's answer."""
    rng = random.Random(seed)
    world = random_world(rng)
    streak = Streak(world.cluster, profile)
    templates = [pod("", "100m"), *(random_template(rng) for _ in range(5))]
    replicas = [template for template in templates for _ in range(rng.randrange(3, 25))]
    replicas += (release(rng) for _ in range(12))
    replicas = [each | {"metadata": each["metadata"] | {"name": f"p{i}"}} for i, each in enumerate(replicas)]
    if all_waiting:
        world.add(*replicas)
    for index, replica in enumerate(replicas):
        if not all_waiting:
            world.add(replica)
        record = world.pod(f"p{index}")
        evaluation = world.engine.evaluate(record)
        if (totals := streak.totals(record)) is not None:
            feasible = evaluation.feasible
            yield (
                np.array_equal(totals > -np.inf, feasible)
                and len(set((evaluation.totals() - totals)[feasible])) == 1
            )
        slot = streak.best_slot(record, rng)
        if (slot := evaluation.best_slot(rng) if slot is None else slot) is not None:
            world.cluster.place(record, slot)
            streak.placed(record, slot)
        if index > 2 and rng.random() < 0.05:
            world.remove(f"p{rng.randrange(index)}")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("all_waiting", [True, False], ids=["a burst", "one by one"])
def test_a_streak_ranks_nodes_as_an_evaluation_does(seed, all_waiting):
    short_cuts = list(follow_replicas(seed, all_waiting))
    assert all(short_cuts) and len(short_cuts) >= 2


def test_releases_of_one_chart_make_a_streak():
    world, make = crowded.helm_releases(5)
    streak = Streak(world.cluster, DEFAULT_PROFILE)
    same = {"containers": [container(cpu=1)]}
    world.add(*(each | {"spec": each["spec"] | same} for each in map(make, range(2))))
    first, second = list(world.engine.queue.entries)
    world.cluster.place(first, 0)
    streak.placed(first, 0)
    assert streak.totals(second) is not None


# Within a streak these answers cannot change: its pods share their claims, and nothing is held.
HARMLESS = (binding.FILTER, zone.FILTER, limits.SECOND_FILTER, image_locality.SCORE)
CLUSTER_WIDE = {
    f"{rule.name} {type(rule).__name__.lower()}": rule
    for rule in (*DEFAULT_PROFILE.filters, *DEFAULT_PROFILE.scores)
    if not rule.node_local and rule not in HARMLESS
}


@pytest.mark.parametrize("wrong", CLUSTER_WIDE.values(), ids=CLUSTER_WIDE)
def test_that_would_fail_were_a_rule_wrongly_called_node_local(wrong):
    def relabelled(rules):
        return tuple(rule._replace(node_local=True) if rule is wrong else rule for rule in rules)

    profile = Profile(relabelled(DEFAULT_PROFILE.filters), relabelled(DEFAULT_PROFILE.scores))
    assert not all(agrees for seed in SEEDS for agrees in follow_replicas(seed, True, profile))


@pytest.mark.parametrize("totals", [[5, 5, 5, 1], [5, 5, 5] + [1] * 100])
def test_tied_nodes_are_equally_likely(totals):
    rng = random.Random(0)
    drawn = Counter(best_of(np.array(totals, float), rng) for _ in range(3000))
    assert set(drawn) == {0, 1, 2}
    assert min(drawn.values()) > 900
