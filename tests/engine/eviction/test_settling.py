"""Evictions come to an end, though victims are slow to leave and are made again at once."""

import copy
import random

import pytest

from tests.engine.gangs.test_constraints import scene
from tests.support.engine import World
from tests.support.objects import REQUIRED, ZONE, gang_labels, node, pod
from tests.support.storage import bound, named_volumes

WEB = {"app": "web"}
TERM = {"labelSelector": {"matchLabels": WEB}, "topologyKey": ZONE}


def settle(objects, grace, rounds=60):
    """Returns the world once nothing is leaving, or None. `grace` gives the rounds that a victim takes."""
    manifests = {each["metadata"]["name"]: each for each in objects if each["kind"] == "Pod"}
    for name, each in manifests.items():
        each["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": name, "controller": True}]
    world, ends = World(*objects), {}
    for now in range(rounds):
        world.run(5)
        for name in world.evicted[len(ends) :]:
            ends[name] = now + grace(name)
            replacement = manifests[f"{name}+"] = copy.deepcopy(manifests[name])
            replacement["metadata"]["name"] = f"{name}+"
            replacement["spec"].pop("nodeName", None)
            world.terminate(name).add(replacement)
        if max(ends.values(), default=0) + 2 < now:
            return world
        for name in [name for name, end in ends.items() if end == now]:
            world.remove(name)
    return None


def test_a_victim_of_middling_priority_cannot_take_a_lesser_members_place():
    placed = [pod("middling", 4, node="a", priority=15), pod("low", 4, node="b")]
    members = [
        pod(name, 4, priority=each, labels=gang_labels("job", 2))
        for name, each in (("chief", 20), ("worker", 10))
    ]
    world = settle([node("a"), node("b"), *placed, *members], lambda name: 6 if name == "low" else 1)
    assert world.pod("chief").placed and len(world.evicted) <= 3


IN_THE_WAY = {
    "the preemptor avoids it": ({"labels": WEB}, {"affinity": {"podAntiAffinity": {REQUIRED: [TERM]}}}),
    "it avoids the preemptor": ({"affinity": {"podAntiAffinity": {REQUIRED: [TERM]}}}, {"labels": WEB}),
    "it skews the preemptor's spread": (
        {"labels": WEB},
        {"labels": WEB, "topologySpreadConstraints": [TERM | {"maxSkew": 1}]},
    ),
    "it takes the preemptor's claim": ({"volumes": named_volumes(["own"])},) * 2,
}


@pytest.mark.parametrize(("victim", "urgent"), IN_THE_WAY.values(), ids=IN_THE_WAY)
def test_a_replacement_on_another_node_does_not_keep_the_preemptor_out_for_ever(victim, urgent):
    nodes = [
        *(node(name, labels={ZONE: "z"}) for name in "ab"),
        node("closed", pods=0, labels={ZONE: "other"}),
    ]
    pods = [pod("x", 1, node="a", **victim), pod("urgent", 4, priority=9, **urgent)]
    world = settle([*nodes, *bound("own", mode="ReadWriteOncePod"), *pods], lambda _: 2)
    assert world.pod("urgent").placed and len(world.evicted) <= 2


def test_random_clusters_settle():
    def settles(seed):
        rng = random.Random(seed)
        return settle(scene(rng), lambda _: rng.choice([1, 1, 5]), rounds=200)

    assert [seed for seed in range(300) if not settles(seed)] == []
