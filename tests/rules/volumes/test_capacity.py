"""A driver's published capacity must hold all that is to be made from it. Node a has 100Gi, and b 200Gi."""

import pytest

from scheduler.rules.volumes.binding import SPACE_REASON
from tests.support.engine import World
from tests.support.objects import HOSTNAME, ZONE, gang_labels, node, pod
from tests.support.storage import (
    DRIVER,
    bound,
    capacity,
    claim,
    csi_driver,
    host,
    selected,
    storage_class,
    user,
    volume,
)


def world_with(*objects):
    nodes = [node(name, labels={ZONE: "z"}) for name in "ab"]
    classes = [storage_class(name, DRIVER) for name in ("made", "other")]
    published = [
        capacity(name, "made", {HOSTNAME: name}, size) for name, size in (("a", "100Gi"), ("b", "200Gi"))
    ]
    return World(*nodes, *classes, csi_driver(), *published, *objects)


def new(name, size="60Gi", of="made", **fields):
    return claim(name, size, of, **fields)


CASES = {
    "one claim": ([new("x")], "x", "ab"),
    "two claims add up": ([new("x"), new("y")], "xy", "b"),
    "exactly": ([new("x"), new("y", "40Gi")], "xy", "ab"),
    "four are too many anywhere": ([*map(new, "wxyz")], "wxyz", ""),
    "one claim mounted twice counts once": ([new("x")], "xx", "ab"),
    "classes are apart": ([new("x"), new("y", of="other"), capacity("o", "other", {}, "60Gi")], "xy", "ab"),
    "a claim that takes a free volume takes no capacity": (
        [new("x"), new("y"), volume("free", "60Gi", "made", terms=host("a"))],
        "xy",
        "ab",
    ),
    "another pod's claim in flight": ([new("x"), new("y", metadata=selected("a"))], "x", "b"),
    "its own claim in flight counts once": ([new("x", metadata=selected("a")), new("y", "40Gi")], "xy", "a"),
    "a pod that adds nothing passes": ([new(name, metadata=selected("a")) for name in "xy"], "x", "a"),
    "a claim that has its volume is in the driver's figure": (
        [new("x"), claim("y", "60Gi", "made", metadata=selected("a"), volumeName="pv")],
        "x",
        "ab",
    ),
    "the nodes of a zone share its capacity": (
        [
            new("x", of="other"),
            new("y", of="other", metadata=selected("a")),
            capacity("z", "other", {ZONE: "z"}, "100Gi"),
        ],
        "x",
        "",
    ),
    "a maximum size bounds each volume": (
        [new("x"), new("y"), capacity("b", "made", {HOSTNAME: "b"}, "200Gi", maximumVolumeSize="50Gi")],
        "xy",
        "",
    ),
    "and alone bounds no sum": (
        [new("x"), new("y"), capacity("a", "made", {HOSTNAME: "a"}, maximumVolumeSize="60Gi")],
        "xy",
        "ab",
    ),
    "a vast claim in flight": ([new("x"), new("y", "7Ei", metadata=selected("a"))], "x", "b"),
}


@pytest.mark.parametrize(("objects", "claims", "expected"), CASES.values(), ids=CASES)
def test_where_the_claims_can_be_made(objects, claims, expected):
    assert world_with(*objects).feasible(user("p", *claims)) == set(expected)


def test_a_burst_takes_no_more_than_is_published_and_goes_on_when_more_is():
    world = world_with(*map(new, "vwxyz"), *(user(name, name) for name in "vwxyz"))
    assert sorted(world.run().values()) == ["a", "b", "b", "b"]
    assert SPACE_REASON in world.waits["z"].message
    assert world.add(capacity("a", "made", {HOSTNAME: "a"}, "120Gi")).run() == {"z": "a"}


@pytest.mark.parametrize(
    "end",
    [lambda world: world.remove("x"), lambda world: world.add(*bound("x", "made"))],
    ids=["its pod goes", "it is bound"],
)
def test_a_claim_is_in_flight_no_longer_when(end):
    world = world_with(*map(new, "xy"), *(user(name, name, nodeSelector={HOSTNAME: "a"}) for name in "xy"))
    assert world.run() == {"x": "a"}
    assert end(world).run() == {"y": "a"}


def test_a_gang_waits_whole_for_capacity():
    world = world_with(
        *map(new, "vwxyz"), *(user(name, name, labels=gang_labels("job", 5)) for name in "vwxyz")
    )
    assert world.run() == {}
    assert "4 of its minimum of 5 would" in world.waits["v"].message


def crowded():
    """Each node has capacity for one claim, and two victims. Those on a are the cheaper."""
    victims = [pod(f"{name}{i}", 2, node=name, priority=int(name == "b")) for name in "ab" for i in range(2)]
    return world_with(capacity("b", "made", {HOSTNAME: "b"}, "100Gi"), *victims, *map(new, "pq"))


def test_two_preemptors_are_not_nominated_to_the_capacity_of_one():
    world = crowded().add(*(user(name, name, cpu=2, priority=9) for name in "pq"))
    world.run()
    assert (world.finish_evictions().run(), len(world.evicted)) == ({"p": "a", "q": "b"}, 2)


def test_a_nomination_keeps_its_capacity_from_a_lesser_pod_while_it_lasts():
    world = crowded().add(user("p", "p", cpu=2, priority=9), user("q", "q", nodeSelector={HOSTNAME: "a"}))
    assert world.run() == {}
    assert world.remove("p").run() == {"q": "a"}
