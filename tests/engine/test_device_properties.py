"""Seeded clusters of devices, against a search through every subset and against a cache built afresh."""

import itertools
import random
from collections import Counter

import pytest

from scheduler.engine.placement.evaluation import Evaluation
from scheduler.rules.devices.prospects import Outcome, Prospects
from tests.support.device_world import DeviceWorld
from tests.support.devices import (
    DRIVER,
    asking,
    attribute,
    device,
    in_rack,
    option,
    resource_slice,
    taint_rule,
)
from tests.support.fingerprint import fingerprint
from tests.support.objects import gang_labels, node

NODES = [f"n{index}" for index in range(6)]
CARD = 4


def random_devices(rng, most):
    devices = []
    for index in range(rng.randint(0, most)):
        fields = rng.choice(
            [
                {},
                {},
                {"draws": {"card": {"slices": rng.randint(1, 3)}}},
                {"capacity": {"memory": 4}, "allowMultipleAllocations": True},
            ]
        )
        attributes = {"size": rng.randint(1, 2), "numa": rng.randint(0, 1), "uuid": str(rng.random())}
        devices.append(device(f"d{index}", attributes, **fields))
    return devices


def random_slice(rng, name):
    counters, seeded = {"card": {"slices": CARD}}, random.Random(rng.randint(0, 3))
    if name in NODES:
        return resource_slice(name, random_devices(seeded, 4), counters=counters)
    return resource_slice(None, random_devices(rng, 2), pool=name, counters=counters, **in_rack(name))


def random_wish(rng, name, **fields):
    def one():
        selectors = rng.choice([[], [], [f"{attribute('size')} == {rng.randint(1, 2)}"]])
        return option(rng.randint(1, 2), *selectors, capacity=rng.choice([None, None, {"memory": 2}]))

    requests = [rng.choice([one(), one(), [one(), one()]]) for _ in range(rng.randint(1, 2))]
    constraints = rng.choice(
        [None, None, *([{f"{each}Attribute": f"{DRIVER}/numa"}] for each in ("match", "distinct"))]
    )
    return asking(name, *requests, constraints=constraints, **fields)


def random_world(rng):
    nodes = [node(name, labels={"rack": rng.choice("xyz")}) for name in NODES]
    return DeviceWorld(*(random_slice(rng, name) for name in [*NODES, "x", "y"]), *nodes)


def is_sound(taken):
    """`taken` has a pool's name, a device and the memory asked of it, for each grant."""
    memory, slices = Counter(), Counter()
    for pool, each, asked in taken:
        if (pool, each["name"]) not in memory:
            slices[pool] += sum(
                int(one["counters"]["slices"]["value"]) for one in each.get("consumesCounters", ())
            )
        memory[pool, each["name"]] += asked or 4
    return max(memory.values(), default=0) <= 4 and max(slices.values(), default=0) <= CARD


def grants(world):
    written = {
        (each["spec"]["pool"]["name"], one["name"]): one
        for (kind, _), each in world.written.items()
        if kind == "ResourceSlice"
        for one in each["spec"]["devices"]
    }
    return [
        (grant.device[1], written[grant.device[1:]], dict(grant.consumed).get("memory", 0) // 1000)
        for each in world.cluster.devices.use.by_claim.values()
        for grant in each
    ]


def fits_somehow(world, name, spec):
    rack = world.written["Node", name]["metadata"]["labels"]["rack"]
    slices = [world.written.get(("ResourceSlice", f"{pool}-{DRIVER}")) for pool in (name, rack)]
    reached = [
        (each["spec"]["pool"]["name"], one) for each in slices if each for one in each["spec"]["devices"]
    ]

    def ways(request):
        for each in request.get("firstAvailable") or [request["exactly"]]:
            asked = 2 * ("capacity" in each)
            sizes = [int(one["cel"]["expression"][-1]) for one in each.get("selectors", ())] or [1, 2]
            suited = [
                (pool, one, asked)
                for pool, one in reached
                if one["attributes"]["size"]["int"] in sizes and ("capacity" in one or not asked)
            ]
            yield from itertools.combinations(suited, each["count"])

    before = grants(world)
    for picked in (sum(each, ()) for each in itertools.product(*map(ways, spec["requests"]))):
        numas = [one["attributes"]["numa"]["int"] for _, one, _ in picked]
        allowed = [1 if "matchAttribute" in each else len(numas) for each in spec.get("constraints", ())]
        if allowed in ([], [len(set(numas))]) and is_sound([*before, *picked]):
            return True
    return False


@pytest.mark.parametrize("seed", range(8))
def test_a_node_is_feasible_just_when_some_devices_would_do(seed):
    rng = random.Random(seed)
    world = random_world(rng)
    for index in range(15):
        own, its_pod = random_wish(rng, f"p{index}")
        expected = {name for name in NODES if fits_somehow(world, name, own["spec"]["devices"])}
        assert world.add(own).feasible(its_pod) == expected
        assert bool(world.run()) == bool(expected)
        assert is_sound(grants(world))
        if not expected:
            world.remove(f"p{index}")


@pytest.mark.parametrize("seed", range(8))
def test_remembered_answers_keep_up_with_every_change(seed):
    rng = random.Random(seed)
    world = random_world(rng)
    probes = [random_wish(rng, f"probe{index}", scheduler="other") for index in range(3)]
    world.add(*itertools.chain(*probes))
    for step in range(30):
        placed = [each for each in world.cluster.pods.values() if each.placed]
        match rng.randrange(8):
            case 0:
                world.add(random_slice(rng, rng.choice([*NODES, "x", "z"])))
            case 1:
                world.remove(rng.choice(NODES), "Node").add(
                    node(rng.choice(NODES), labels={"rack": rng.choice("xyz")})
                )
            case 2 if placed:
                world.remove(rng.choice(placed).key)
            case 3:
                world.clear_abandoned().add(taint_rule("t", pool=rng.choice([*NODES, "x"]), device="d0"))
            case 4:
                for member in "ab":
                    labels = gang_labels(f"g{step}", 2)
                    world.add(*random_wish(rng, f"{member}{step}", labels=labels, priority=rng.randint(0, 2)))
            case _:
                world.add(*random_wish(rng, f"p{step}", priority=rng.randint(0, 2)))
        for name in world.run():
            world.land(name)
        if rng.random() < 0.5:
            world.finish_evictions()
        before = fingerprint(world.cluster) if step % 10 == 0 else None
        placed = [each for each in world.cluster.pods.values() if each.placed]
        with world.cluster.trial(without=rng.sample(placed, len(placed) // 2)):
            assert_current(world, probes)
        assert_current(world, probes)
        assert before is None or fingerprint(world.cluster) == before


def assert_current(world, probes):
    for _, written in probes:
        probe = world.pod(written["metadata"]["name"])
        feasible = Evaluation(world.cluster, probe, world.engine.profile).feasible
        prospects = Prospects(world.cluster, probe)
        for slot in world.cluster.nodes.records:
            assert feasible[slot] == (prospects.outcome(slot) == Outcome.FITS)
