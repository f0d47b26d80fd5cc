"""Gangs of unlike members, with spread, affinity and mixed priorities, on full random clusters."""

import random

import pytest

from scheduler.engine.decisions import Evict
from tests.support.engine import World
from tests.support.objects import HOSTNAME, REQUIRED, ZONE, gang_labels, node, pod


def constraint(rng):
    term = {
        "labelSelector": {"matchLabels": {"app": rng.choice("xxy")}},
        "topologyKey": rng.choice([ZONE, ZONE, HOSTNAME]),
    }
    spread = {"topologySpreadConstraints": [term | {"maxSkew": 1}]}
    affinities = [{"affinity": {side: {REQUIRED: [term]}}} for side in ("podAffinity", "podAntiAffinity")]
    return rng.choice([{}, spread, spread, *affinities])


def scene(rng):
    nodes = [node(f"n{i}", 4, labels={ZONE: f"z{i % 3}"}) for i in range(rng.randint(3, 12))]
    placed = [
        pod(f"p{i}-{j}", cpu, node=f"n{i}", priority=rng.randrange(4), labels={"app": rng.choice("xyzz")})
        for i in range(len(nodes))
        for j, cpu in enumerate(rng.choice([[4], [2, 2], [1, 3], [1, 1, 2], [2]]))
    ]
    count = rng.randint(2, 12)
    labels = gang_labels("job", rng.randint(max(2, count - 3), count))
    roles = [
        {
            "cpu": rng.randint(1, 3),
            "priority": rng.choice([2, 5, 5]),
            "labels": labels | {"app": rng.choice("xxy")},
        }
        | constraint(rng)
        for _ in range(rng.randint(1, 3))
    ]
    return [*nodes, *placed, *(pod(f"m{i}", **rng.choice(roles)) for i in range(count))]


@pytest.mark.parametrize("first", range(0, 1200, 300))
def test_a_gang_starts_where_it_was_nominated_once_its_victims_are_gone(first):
    preempted = 0
    for seed in range(first, first + 300):
        world = World(*scene(random.Random(seed)), seed=seed)
        evictions = [each for each in world.decide() if isinstance(each, Evict)]
        if evictions:
            preempted += 1
            held = world.nominations()
            assert all(each.victim.priority < each.preemptor.priority for each in evictions), seed
            world.terminate(*(each.victim.name for each in evictions)).remove(evictions[0].victim.name)
            if len(evictions) > 1 and not (world.run() or world.evicted):
                assert world.nominations() == held, seed
            if not world.cluster.gangs.by_key["default/job"].placed:
                assert world.evicted == [], seed
                world.finish_evictions().now += 2
                assert {each.pod.name: each.node for each in world.decide()}.items() >= held.items(), seed
    assert preempted > 50
