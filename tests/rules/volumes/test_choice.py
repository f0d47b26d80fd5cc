"""The choice of volumes on all nodes at once, against the same choice made on one node at a time."""

import random

import pytest

from scheduler.cache.storage.store import Storage
from tests.support.engine import World
from tests.support.objects import ZONE, node
from tests.support.storage import claim, host, storage_class, term, user, volume

NAMES = [f"n{i}" for i in range(40)]
ZONES = {name: f"z{i % 2}" for i, name in enumerate(NAMES)}
MODES = ("ReadWriteOnce", "ReadWriteMany")


def random_reach(rng):
    """Terms, and the nodes that they select."""
    few, zone = rng.sample(NAMES, rng.choice((1, 1, 3))), rng.choice(("z0", "z1"))
    in_zone = {name for name in NAMES if ZONES[name] == zone}
    both = [
        {
            "matchExpressions": [
                *term(ZONE, "In", zone)["matchExpressions"],
                *host(*few)[0]["matchExpressions"],
            ]
        }
    ]
    choices = [
        (host(*few), few),
        (both, in_zone & set(few)),
        ([term(ZONE, "In", zone)], in_zone),
        (None, NAMES),
    ]
    return rng.choices(choices, (30, 8, 2, 1))[0]


def one_by_one(wanted, free, name):
    """Each claim's volume, or None if one finds none."""
    taken = {}
    for index, (size, mode) in sorted(enumerate(wanted), key=lambda each: each[1][0]):
        fitting = [
            have for have, (modes, reach) in free.items() if have >= size and mode in modes and name in reach
        ]
        if not (left := set(fitting) - set(taken.values())):
            return None
        taken[index] = min(left)
    return [taken[index] for index in range(len(wanted))]


@pytest.mark.parametrize("seed", range(8))
def test_every_node_gets_the_greedy_choice(seed):
    rng, free, placed = random.Random(seed), {}, 0
    world = World(storage_class("local"), *(node(name, labels={ZONE: ZONES[name]}) for name in NAMES))
    for size in rng.sample(range(1, 1000), 120):
        modes, (terms, reach) = rng.sample(MODES, rng.randint(1, 2)), random_reach(rng)
        free[size] = modes, reach
        world.add(volume(str(size), str(size), terms=terms, accessModes=modes))
    for number in range(25):
        wanted = [(rng.randrange(1, 700), rng.choice(MODES)) for _ in range(rng.randint(1, 5))]
        claims = [
            claim(f"c{number}-{i}", str(size), accessModes=[mode]) for i, (size, mode) in enumerate(wanted)
        ]
        expected = {name: sizes for name in NAMES if (sizes := one_by_one(wanted, free, name))}
        pod = user(f"p{number}", *(each["metadata"]["name"] for each in claims))
        assert world.add(*claims).feasible(pod) == expected.keys()
        if expected:
            record, name = world.pod(f"p{number}"), rng.choice(sorted(expected))
            world.cluster.place(record, world.cluster.nodes.slot_of(name))
            assert [
                int(each.volume) for each in world.cluster.allocator(Storage).allocations[record]
            ] == expected[name]
            free = {size: each for size, each in free.items() if size not in expected[name]}
            placed += 1
    assert placed >= 10
