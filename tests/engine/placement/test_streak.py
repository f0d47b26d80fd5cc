"""The short cut for replicas ranks every node as a whole evaluation does."""

import random
from collections import Counter

import numpy as np
import pytest

from scheduler.engine.placement.ranking import best_of
from scheduler.engine.placement.streak import Streak
from tests.cache.test_equivalence import random_pod
from tests.support.engine import World
from tests.support.objects import ZONE, container, node, pod, policy

GPU = "example.com/gpu"
PREFERRED = [
    {"weight": 7, "preference": {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}}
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
            taints=rng.choice([[], [], [{"key": "k", "effect": "PreferNoSchedule"}]]),
        )
        for index in range(14)
    ]
    return World(rules, DAEMON_SET, *nodes)


def random_template(rng):
    return rng.choice(
        [
            random_pod(rng, ""),
            random_pod(rng, ""),
            pod("", "300m", requests={GPU: 2}),
            pod(
                "",
                1,
                affinity={"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": PREFERRED}},
            ),
            pod("", resources={"requests": {"cpu": "1", "memory": "1Gi"}}),
        ]
    )


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("all_waiting", [True, False], ids=["a burst", "one by one"])
def test_a_streak_ranks_nodes_as_an_evaluation_does(seed, all_waiting):
    rng = random.Random(seed)
    world = random_world(rng)
    streak, short_cuts = Streak(world.cluster, world.engine.profile), 0
    templates = [pod("", "100m"), *(random_template(rng) for _ in range(5))]
    replicas = [template for template in templates for _ in range(rng.randrange(3, 25))]
    replicas = [each | {"metadata": each["metadata"] | {"name": f"p{i}"}} for i, each in enumerate(replicas)]
    if all_waiting:
        world.add(*replicas)
    for index, replica in enumerate(replicas):
        if not all_waiting:
            world.add(replica)
        record = world.pod(f"p{index}")
        evaluation = world.engine.evaluate(record)
        if (totals := streak.totals(record)) is not None:
            short_cuts += 1
            assert np.array_equal(totals > -np.inf, evaluation.feasible)
            assert len(set((evaluation.totals() - totals)[evaluation.feasible])) == 1
        slot = streak.best_slot(record, rng)
        if (slot := evaluation.best_slot(rng) if slot is None else slot) is not None:
            world.cluster.place(record, slot)
            streak.placed(record, slot)
        if index > 2 and rng.random() < 0.05:
            world.remove(f"p{rng.randrange(index)}")
    assert short_cuts >= 2


@pytest.mark.parametrize("totals", [[5, 5, 5, 1], [5, 5, 5] + [1] * 100])
def test_tied_nodes_are_equally_likely(totals):
    rng = random.Random(0)
    drawn = Counter(best_of(np.array(totals, float), rng) for _ in range(3000))
    assert set(drawn) == {0, 1, 2}
    assert min(drawn.values()) > 900
