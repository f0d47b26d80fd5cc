"""Whom a gang evicts, and what it holds meanwhile. Nodes have 4 cores, and pods fill them, unless stated."""

import pytest

from tests.support.engine import World
from tests.support.objects import REQUIRED, ZONE, disruption_budget, gang_labels, node, pod

WEB = {"app": "web"}


def gang(count, cpu=4, **fields):
    return [pod(f"m{i}", cpu, priority=100, labels=gang_labels("job", count), **fields) for i in range(count)]


def full(*names, **labels):
    """Each node's pod is named after it. The earlier the node, the cheaper its pod."""
    pods = [pod(f"on-{name}", 4, node=name, priority=index) for index, name in enumerate(names)]
    return [*(node(name, labels=labels) for name in names), *pods]


CLOSED = {
    "cordoned": node("a", unschedulable=True),
    "tainted": node("a", taints=[{"key": "k", "effect": "NoSchedule"}]),
    "too small": node("a", 2),
}


@pytest.mark.parametrize("closed", CLOSED.values(), ids=CLOSED)
@pytest.mark.parametrize("size", [1, 3])
def test_a_gang_replaces_only_the_nominated_node_that_it_can_no_longer_use(closed, size):
    world = World(*full(*"abcdef"), *gang(size))
    world.run()
    world.terminate(*world.evicted).add(closed).run()
    assert sorted(world.evicted) == [f"on-{name}" for name in "abcdef"[: size + 1]]
    assert sorted(world.nominations().values()) == list("abcdef"[1 : size + 1])
    assert len(world.finish_evictions().run()) == size


@pytest.mark.parametrize("closed", CLOSED.values(), ids=CLOSED)
def test_a_lone_pod_does_the_same(closed):
    world = World(*full(*"ab"), pod("p", 4, priority=100))
    world.run()
    world.terminate("on-a").add(closed).run()
    assert world.nominations() == {"p": "b"}


def test_a_gang_that_awaits_its_victims_takes_no_cheaper_ones_that_come():
    world = World(*full(*"ab"), *gang(2))
    world.run()
    world.terminate("on-a", "on-b").remove("on-a").add(
        node("c"), pod("cheap", 4, node="c", priority=-5)
    ).run()
    assert (sorted(world.evicted), sorted(world.nominations().values())) == (["on-a", "on-b"], ["a", "b"])


@pytest.mark.parametrize("order", [("worker", "chief"), ("chief", "worker")])
def test_members_of_unlike_priority_keep_each_others_nominations(order):
    priorities = {"worker": 10, "chief": 20}
    world = World(node("n"), pod("x", 2, node="n"), pod("y", 2, node="n"))
    world.add(*(pod(name, 2, priority=priorities[name], labels=gang_labels("job", 2)) for name in order))
    for decision in world.decide():
        world.note(decision)
    assert (sorted(world.evicted), world.nominations()) == (["x", "y"], {"worker": "n", "chief": "n"})
    assert world.remove("x").add(pod("lone", 2)).run() == {}
    assert sorted(world.remove("y").run()) == ["chief", "worker"]


def test_a_lesser_member_does_not_evict_by_its_chiefs_priority():
    world = World(*map(node, "ab"), *(pod(name, 4, node=name, priority=15) for name in "ab"))
    world.add(*(pod(f"m{each}", 4, priority=each, labels=gang_labels("job", 2)) for each in (10, 20))).run()
    assert world.evicted == []


def test_an_earlier_members_victim_is_spared_if_a_later_ones_makes_room_for_both():
    world = World(node("a", 2), node("b"), pod("small", 2, node="a"), pod("large", 4, node="b", priority=1))
    world.add(*gang(2, 2)).run()
    assert (world.evicted, world.nominations()) == (["large"], {"m0": "b", "m1": "b"})


def test_a_large_gang_does_not_let_one_member_spend_the_allowance_of_two():
    """One node has two guarded pods, of the lowest priority. Each of the others has one."""
    world = World(*(node(f"n{i}") for i in range(41)), disruption_budget("web", 40, WEB))
    world.add(*(pod(f"half{i}", 2, node="n40", labels=WEB, priority=-1) for i in range(2)))
    world.add(*(pod(f"whole{i}", 4, node=f"n{i}", labels=WEB) for i in range(40)), *gang(40)).run()
    assert sorted(world.evicted) == sorted(f"whole{i}" for i in range(40))


def together(key="rack"):
    term = {
        "labelSelector": {"matchLabels": dict([next(iter(gang_labels("job", 0).items()))])},
        "topologyKey": key,
    }
    return {"podAffinity": {REQUIRED: [term]}}


@pytest.mark.parametrize("idle_racks", [1, 100])
def test_a_rack_with_no_free_node_is_cleared(idle_racks):
    idle = [node(f"x{i}", labels={"rack": f"x{i}"}) for i in range(idle_racks)]
    world = World(*idle, *full("y1", "y2", rack="y"), *gang(2, affinity=together()))
    assert (world.run(), sorted(world.evicted)) == ({}, ["on-y1", "on-y2"])
    assert sorted(world.finish_evictions().run().values()) == ["y1", "y2"]


def test_the_one_full_rack_among_many_that_can_hold_the_gang_is_found():
    world = World(
        *(each for i in range(100) for each in full(f"x{i}", rack=f"x{i}")), *full("y1", "y2", rack="y")
    )
    world.add(pod("on-y1", 4, node="y1", priority=5), *gang(2, affinity=together())).run()
    assert sorted(world.evicted) == ["on-y1", "on-y2"]


def test_a_member_that_fits_elsewhere_does_not_draw_the_others_from_their_rack():
    world = World(node("x", 5, labels={"rack": "x"}), *full("y1", "y2", "y3", rack="y"))
    labels = gang_labels("job", 3)
    world.add(pod("chief", 4, priority=101, labels=labels))
    world.add(*(pod(f"w{i}", 4, priority=100, labels=labels, affinity=together()) for i in range(2))).run()
    assert sorted(world.finish_evictions().run().values()) == ["x", "y1", "y2"]


def test_a_member_that_the_others_must_be_near_goes_to_the_rack_that_can_be_cleared():
    near_chief = {"podAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": WEB}, "topologyKey": "rack"}]}}
    world = World(node("x", labels={"rack": "x"}), *full("y1", "y2", "y3", rack="y"))
    labels = gang_labels("job", 3)
    world.add(pod("chief", 4, priority=101, labels=labels | WEB))
    world.add(*(pod(f"w{i}", 4, priority=100, labels=labels, affinity=near_chief) for i in range(2))).run()
    assert sorted(world.finish_evictions().run().values()) == ["y1", "y2", "y3"]


DEARER = {"a higher priority": {"priority": 9}, "a running gang": {"labels": gang_labels("other", 2)}}


@pytest.mark.parametrize("dearer", DEARER.values(), ids=DEARER)
@pytest.mark.parametrize("cheap", "yz")
def test_the_rack_is_cleared_where_that_does_least_harm(dearer, cheap):
    world = World(node("x", labels={"rack": "x"}))
    for name in ("y1", "y2", "z1", "z2"):
        world.add(
            node(name, labels={"rack": name[0]}),
            pod(name, 4, node=name, **({} if name[0] == cheap else dearer)),
        )
    world.add(*gang(2, affinity=together())).run()
    assert sorted(world.evicted) == [f"{cheap}1", f"{cheap}2"]


def test_the_cheapest_of_many_racks_is_among_those_tried():
    world = World(node("x", labels={"rack": "x"}))
    for name in (f"{rack}-{index}" for rack in range(50) for index in range(2)):
        world.add(
            node(name, labels={"rack": name[:-2]}), pod(name, 4, node=name, priority=int(name[:-2] != "45"))
        )
    world.add(*gang(2, affinity=together())).run()
    assert sorted(world.evicted) == ["45-0", "45-1"]


def test_the_rack_is_chosen_whose_disruption_budgets_allow_it():
    world = World(*full("x1", "x2", rack="x"), *full("y1", "y2", rack="y"), disruption_budget("web", 0, WEB))
    world.add(pod("on-x1", 4, node="x1", priority=-1), pod("on-x2", 4, node="x2", labels=WEB))
    world.add(*gang(2, affinity=together())).run()
    assert sorted(world.evicted) == ["on-y1", "on-y2"]


def test_a_spread_gang_starts_on_the_nodes_that_were_cleared_for_it():
    spread = together(ZONE)["podAffinity"][REQUIRED][0] | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    world = World(
        *(each for zone in "abc" for each in full(*(f"{zone}{i}" for i in range(4)), **{ZONE: zone}))
    )
    world.add(*gang(7, topologySpreadConstraints=[spread])).run()
    held = world.nominations()
    assert world.finish_evictions().run() == held
    assert len(world.evicted) == 7
