"""Volumes over several decisions: promises, wake-ups, preemption and gangs."""

import pytest

from scheduler.cache.storage.store import Storage
from tests.support.engine import World
from tests.support.objects import HOSTNAME, REQUIRED, ZONE, node
from tests.support.storage import (
    DRIVER,
    attachment,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    gce,
    host,
    reference,
    storage_class,
    term,
    user,
    volume,
)

CLASSES = [storage_class("local"), storage_class("made", DRIVER)]
EXCLUSIVE = bound("x", mode="ReadWriteOncePod")
ONE_SLOT = [csi_node("a", {DRIVER: 1}), *bound("x"), *bound("y")]


def world_of(names, *objects):
    return World(*CLASSES, *map(node, names), *objects)


def promised(world, name):
    return [
        each.volume or each.node for each in world.cluster.allocator(Storage).allocations[world.pod(name)]
    ]


def claimants(count, **options):
    return [each for i in range(count) for each in (claim(f"c{i}"), user(f"p{i}", f"c{i}", **options))]


def test_a_burst_gives_each_volume_to_one_claim():
    reaches = [host("a"), host("a"), host("b"), host("b", "c"), [term(HOSTNAME, "NotIn", "a")], None]
    world = world_of("abc", *(volume(f"v{i}", terms=each) for i, each in enumerate(reaches)), *claimants(9))
    placed = world.run()
    nodes_of = {"v0": "a", "v1": "a", "v2": "b", "v3": "bc", "v4": "bc", "v5": "abc"}
    given = {promised(world, name)[0]: node for name, node in placed.items()}
    assert len(placed) == 6
    assert given.keys() == nodes_of.keys()
    assert all(node in nodes_of[name] for name, node in given.items())


def test_each_claim_takes_the_smallest_volume_that_serves_it():
    volumes = [volume(f"v{size}", f"{size}Gi") for size in (9, 3, 1, 4, 8)]
    world = world_of("a", *volumes, claim("x", "3Gi"), claim("y", "2Gi"), user("p", "x", "y"))
    assert world.run() == {"p": "a"}
    assert promised(world, "p") == ["v4", "v3"]


def test_an_existing_volume_is_taken_before_one_is_provisioned():
    world = world_of("a", volume("v", of="made"), claim("x", of="made"), claim("y", of="made"))
    world.add(user("p", "x", "y")).run()
    assert promised(world, "p") == ["v", "a"]


@pytest.mark.parametrize("of", ["local", "made"])
@pytest.mark.parametrize("static", [True, False])
def test_pods_that_share_a_waiting_claim_share_its_promise(of, static):
    volumes = [volume(f"v{name}", of=of, terms=host(name)) for name in "abc" if static or of == "local"]
    world = world_of("abc", *volumes, claim("x", of=of), *(user(f"p{i}", "x") for i in range(4)))
    placed = world.run()
    assert len(placed) == 4
    assert len(set(placed.values())) == 1
    for name in ("p0", "p1", "p2"):
        world.remove(name)
    assert world.feasible(user("late", "x")) == {placed["p3"]}
    world.remove("p3")
    assert world.feasible(user("late", "x")) == set("abc")


def test_a_promise_outlasts_updates_of_its_volume():
    world = world_of("a", volume("v"), *claimants(2))
    assert world.run() == {"p0": "a"}
    assert world.add(volume("v", metadata={"labels": {"new": "label"}})).run() == {}
    assert world.remove("v", "PersistentVolume").add(volume("v")).run() == {}


def test_a_promise_is_not_for_a_later_claim_of_the_same_name():
    world = world_of("a", volume("v"), claim("x", metadata={"uid": "1"}), user("p", "x"))
    assert world.run() == {"p": "a"}
    assert world.add(claim("x", metadata={"uid": "2"}), user("q", "x")).run() == {}


def test_a_promised_volume_that_another_claim_took_serves_no_second_pod():
    world = world_of("a", volume("v"), claim("x"), user("p", "x"))
    assert world.run() == {"p": "a"}
    assert world.add(volume("v", claimRef=reference("thief")), user("q", "x")).run() == {}


ENDINGS = {
    "deleted": lambda world: world.remove("p0"),
    "refused": lambda world: world.engine.not_bound(world.pod("p0"), refused=True),
    "bound to another volume": lambda world: world.add(*bound("c0"), user("p0", "c0", node="a")),
}


@pytest.mark.parametrize("end", ENDINGS.values(), ids=ENDINGS)
def test_a_volume_comes_free_when_its_promise_ends(end):
    world = world_of("a", volume("v"), *claimants(2))
    assert world.run() == {"p0": "a"}
    end(world)
    assert world.run(0.5) == {"p1": "a"}
    assert promised(world, "p1") == ["v"]


def adding(*objects):
    return lambda world: world.add(*objects)


def removing(*arguments):
    return lambda world: world.remove(*arguments)


EASTERN = node("a", labels={ZONE: "east"})
WAKE_UPS = {
    "the claim is created": ([], adding(*bound("x"))),
    "the claim is bound": ([claim("x", of="")], adding(*bound("x"))),
    "the class is created": ([claim("x", of="new")], adding(storage_class("new", DRIVER))),
    "a volume becomes available": ([claim("x"), volume("v", phase="Pending")], adding(volume("v"))),
    "the node gets the volume's label": (bound("x", terms=[term(ZONE, "In", "east")]), adding(EASTERN)),
    "the node moves to the zone": ([EASTERN, *bound("x", labels={ZONE: "west"})], adding(node("a"))),
    "capacity grows": (
        [csi_driver(), claim("x", "2Gi", "made"), capacity("k", "made", {}, "1Gi")],
        adding(capacity("k", "made", {}, "2Gi")),
    ),
    "the exclusive user leaves": ([*EXCLUSIVE, user("o", "x", node="a")], removing("o")),
    "an attachment's pod leaves": ([*ONE_SLOT, user("o", "y", node="a")], removing("o")),
    "a volume is detached": ([*ONE_SLOT, attachment("pv-y", "a")], removing("pv-y-a", "VolumeAttachment")),
    "the limit rises": ([*ONE_SLOT, user("o", "y", node="a")], adding(csi_node("a", {DRIVER: 2}))),
}


@pytest.mark.parametrize(("objects", "change"), WAKE_UPS.values(), ids=WAKE_UPS)
def test_a_waiting_pod_wakes(objects, change):
    world = world_of("a", *objects, user("p", "x"))
    assert world.run() == {}
    change(world)
    assert world.run() == {"p": "a"}


def test_a_new_version_of_an_unchanged_object_wakes_nobody():
    world = world_of("a", claim("x"), user("p", "x"))
    world.run()
    world.add(claim("x", metadata={"resourceVersion": "2"})).run()
    assert world.engine.queue.entries[world.pod("p")].attempts == 1


def low(name, *sources, priority=0):
    return user(name, *sources, node="a", priority=priority)


TWO_SLOTS = [*ONE_SLOT, csi_node("a", {DRIVER: 2}), *bound("z")]
PREEMPTIONS = {
    "the exclusive user": ([*EXCLUSIVE, low("o", "x"), low("idle")], ["x"], ["o"]),
    "the disk's readers": (
        [low("o", gce("d", True)), low("q", gce("d", True)), low("idle")],
        [gce("d")],
        ["o", "q"],
    ),
    "the least important attachment": ([*TWO_SLOTS, low("o", "y", priority=1), low("q", "z")], ["x"], ["q"]),
    "both users of a shared attachment": ([*ONE_SLOT, low("o", "y"), low("q", "y")], ["x"], ["o", "q"]),
    "a lone user before two that share": (
        [*TWO_SLOTS, low("o", "y", priority=1), low("q", "y"), low("r", "z")],
        ["x"],
        ["r"],
    ),
    "a volume comes free with its last user": (
        [*TWO_SLOTS, low("o", "y", priority=2), low("q", "y", "z", priority=1), low("r", "z")],
        ["x"],
        ["q", "r"],
    ),
    "not the user of its own volume": ([*TWO_SLOTS, low("o", "x"), low("q", "y")], ["x", "z"], ["q"]),
    "not one of them in vain": ([*ONE_SLOT, low("o", "y", priority=99), low("q", "y")], ["x"], []),
    "not while the volume stays attached": ([*ONE_SLOT, low("o", "y"), attachment("pv-y", "a")], ["x"], []),
    "not for a volume elsewhere": ([*bound("x", terms=host("gone")), low("o")], ["x"], []),
}


@pytest.mark.parametrize(("objects", "sources", "victims"), PREEMPTIONS.values(), ids=PREEMPTIONS)
def test_preemption_evicts(objects, sources, victims):
    world = world_of("a", *objects, user("p", *sources, priority=10))
    assert world.run() == {}
    assert sorted(world.evicted) == victims
    for name in victims:
        world.remove(name)
    assert world.run() == ({"p": "a"} if victims else {})


def test_a_nomination_holds_the_attachment():
    world = world_of("a", *ONE_SLOT, user("nominee", "x", priority=10, status={"nominatedNodeName": "a"}))
    assert world.feasible(user("p", "y")) == set()
    assert world.feasible(user("urgent", "y", priority=20)) == {"a"}


def nominee(name, *sources):
    return user(name, *sources, priority=10, status={"nominatedNodeName": "a"})


HELD = {
    "two nominees share one attachment": ([*TWO_SLOTS, nominee("m", "y"), nominee("n", "y")], "a"),
    "or take one each": ([*TWO_SLOTS, nominee("m", "y"), nominee("n", "z")], ""),
    "a nominee shares a placed pod's": ([*TWO_SLOTS, low("o", "y"), nominee("n", "y")], "a"),
    "or the pod's own": ([*ONE_SLOT, nominee("n", "x")], "a"),
    "but it may never bring that one": ([*ONE_SLOT, low("o", "y"), nominee("n", "x")], ""),
}


@pytest.mark.parametrize(("objects", "expected"), HELD.values(), ids=HELD)
def test_attachments_beside_nominations(objects, expected):
    assert world_of("a", *objects).feasible(user("p", "x")) == set(expected)


def test_a_node_is_counted_under_what_fails_with_its_nominees_before_what_fails_without():
    world = world_of("a", *ONE_SLOT, low("o", "y"), nominee("n", "x"), claim("unserved"))
    histogram = world.evaluate(user("p", "x", "unserved")).histogram()
    assert histogram == {"node(s) didn't find available persistent volumes to bind": 1}


def test_a_volume_that_a_nominee_needs_is_not_freed_by_evicting_its_user():
    world = world_of("a", *TWO_SLOTS, low("o", "y"), low("q", "z", priority=1), nominee("n", "y"))
    _, *evictions = world.engine.decide_pod(world.add(user("p", "x", priority=10)).pod("p"))
    assert [each.victim.name for each in evictions] == ["q"]


def test_a_gang_takes_volumes_for_all_or_for_none():
    group = {"kind": "PodGroup", "metadata": {"name": "g", "namespace": "default"}, "spec": {"minMember": 3}}
    members = claimants(3, labels={"scheduling.x-k8s.io/pod-group": "g"})
    world = world_of("ab", group, *members, volume("v", terms=host("a")), volume("w", terms=host("b")))
    assert world.run() == {}
    assert world.cluster.allocator(Storage).allocations == {}
    placed = world.add(volume("z", terms=host("b"))).run()
    assert sorted((promised(world, name)[0], node) for name, node in placed.items()) == [
        ("v", "a"),
        ("w", "b"),
        ("z", "b"),
    ]


def test_a_node_is_blamed_on_the_limit_that_a_victim_with_the_same_volume_kept_the_pod_within():
    apart = {"labelSelector": {"matchLabels": {"app": "q"}}, "topologyKey": HOSTNAME}
    affinity = {"podAntiAffinity": {REQUIRED: [apart]}}
    placed = low("o", "x"), user("q", "y", node="a", priority=9, labels={"app": "q"})
    world = world_of("a", *ONE_SLOT, attachment("pv-x", "a"), *placed)
    assert world.add(user("p", "x", priority=5, affinity=affinity)).run() == {}
    assert world.waits["p"].message.endswith("available: 1 node(s) exceed max volume count.")
