"""Who is evicted, and what a nomination holds. Nodes have 2 CPUs, and the preemptor has priority 100."""

import pytest

from scheduler.engine.eviction import preemption
from scheduler.engine.waiting.queue import BACKSTOP_SECONDS
from tests.support.engine import World
from tests.support.objects import HOSTNAME, REQUIRED, ZONE, node, pod, policy

APP = {"app": "web"}
TERM = {"labelSelector": {"matchLabels": APP}, "topologyKey": HOSTNAME}
SPREAD = TERM | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
PORT = [{"containerPort": 1, "hostPort": 80}]
LEAVING = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
A, B = node("a", 2, labels={ZONE: "z"}), node("b", 2, labels={ZONE: "z"})


def running(name, on, cpu=1, priority=0, year=2020, **fields):
    return pod(
        name, cpu, node=on, priority=priority, status={"startTime": f"{year}-01-01T00:00:00Z"}, **fields
    )


def urgent(cpu=1, name="p", priority=100, **fields):
    return pod(name, cpu, priority=priority, **fields)


def budget(allowed, selector=TERM["labelSelector"], namespace="default", **status):
    return {
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "budget", "namespace": namespace},
        "spec": {"selector": selector},
        "status": {"disruptionsAllowed": allowed, **status},
    }


GUARDED_OR_HIGHER = [A, running("web", "a", labels=APP), running("higher", "a", priority=5)]
VICTIMS = {
    "the lowest priority": (GUARDED_OR_HIGHER, urgent(), "web"),
    "then the youngest": ([A, running("new", "a", year=2024), running("old", "a")], urgent(), "new"),
    "one that has not started is the youngest": (
        [A, pod("new", 1, node="a"), running("old", "a")],
        urgent(),
        "new",
    ),
    "a small pod that still fits is spared": (
        [A, running("large", "a", "1500m", 5), running("small", "a", "500m")],
        urgent(),
        "large",
    ),
    "never an equal": ([A, running("equal", "a", 2, 100)], urgent(), ""),
    "nobody, if it would not be enough": (
        [A, running("low", "a"), running("high", "a", 1, 200)],
        urgent(2),
        "",
    ),
    "nobody, if a later filter would refuse": (
        [A, running("low", "a", 2)],
        urgent(affinity={"podAffinity": {REQUIRED: [TERM]}}),
        "",
    ),
    "nobody, if the victim is the peer it needs": (
        [A, running("web", "a", 2, labels=APP)],
        urgent(affinity={"podAffinity": {REQUIRED: [TERM]}}),
        "",
    ),
    "nobody, if the policy would refuse": (
        [A, running("low", "a", 2), policy(nodePools=[{"name": "all", "reserved": {"cpu": "500m"}}])],
        urgent(2),
        "",
    ),
    "a pod that never preempts can be a victim": (
        [A, running("meek", "a", 2, preemptionPolicy="Never")],
        urgent(),
        "meek",
    ),
    "the holder of a port": (
        [A, running("o", "a", 0, ports=PORT), running("x", "a")],
        urgent(ports=PORT),
        "o",
    ),
    "a pod that it must avoid": (
        GUARDED_OR_HIGHER,
        urgent(0, affinity={"podAntiAffinity": {REQUIRED: [TERM]}}),
        "web",
    ),
    "but not one on another node of the zone": (
        [
            A,
            node("b", labels={ZONE: "z"}, unschedulable=True),
            running("x", "a"),
            running("web", "b", labels=APP),
        ],
        urgent(affinity={"podAntiAffinity": {REQUIRED: [TERM | {"topologyKey": ZONE}]}}),
        "",
    ),
    "a peer that skews the spread": (
        [A, node("b", pods=0), running("web", "a", labels=APP)],
        urgent(labels=APP, topologySpreadConstraints=[SPREAD]),
        "web",
    ),
    "not a terminating peer, which the spread does not count": (
        [
            A,
            node("b", pods=0),
            running("high", "a", 0, 200, labels=APP),
            running("web", "a", labels=APP, metadata=LEAVING),
        ],
        urgent(labels=APP, topologySpreadConstraints=[SPREAD]),
        "",
    ),
    "a budget spares a pod": ([*GUARDED_OR_HIGHER, budget(0)], urgent(), "higher"),
    "unless it allows a disruption": ([*GUARDED_OR_HIGHER, budget(1)], urgent(), "web"),
    "or has counted that pod already": (
        [*GUARDED_OR_HIGHER, budget(0, disruptedPods={"web": ""})],
        urgent(),
        "web",
    ),
    "or has an empty selector": ([*GUARDED_OR_HIGHER, budget(0, {})], urgent(), "web"),
    "or is in another namespace": ([*GUARDED_OR_HIGHER, budget(0, namespace="x")], urgent(), "web"),
    "or there is no other way": ([*GUARDED_OR_HIGHER, budget(0)], urgent(2), "higher web"),
    "the node that breaks no budget": (
        [A, B, running("web", "a", 2, labels=APP), running("higher", "b", 2, 5), budget(0)],
        urgent(),
        "higher",
    ),
    "then the one whose top victim is lowest": (
        [A, B, running("x", "a"), running("y", "a"), running("z", "b", 2, 1)],
        urgent(2),
        "x y",
    ),
    "then the lowest sum of priorities": (
        [
            A,
            B,
            running("w", "a", 1, 5),
            running("x", "a", 1, 4),
            running("y", "b", 1, 5),
            running("z", "b", 1, 1),
        ],
        urgent(2),
        "y z",
    ),
    "in which a negative priority is no discount": (
        [A, B, running("x", "a"), running("y", "a", 1, -9), running("z", "b", 2)],
        urgent(2),
        "z",
    ),
    "then the latest start": (
        [A, B, running("old", "a", 2), running("new", "b", 2, year=2024)],
        urgent(),
        "new",
    ),
}


@pytest.mark.parametrize(("objects", "incoming", "expected"), VICTIMS.values(), ids=VICTIMS)
def test_victims(objects, incoming, expected):
    world = World(*objects, incoming)
    assert world.run() == {}
    assert sorted(world.evicted) == expected.split()
    assert bool(world.waits["p"].nominated_to) == bool(expected)


def pinned_to(name):
    field = {"key": "metadata.name", "operator": "In", "values": [name]}
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchFields": [field]}]}}}


FULL = [A, running("low", "a", 2)]
NO_HELP = "no new claims to deallocate, preemption:"
MESSAGES = {
    "it never preempts": (
        FULL,
        urgent(preemptionPolicy="Never"),
        f"1 Insufficient cpu. {NO_HELP} not eligible due to preemptionPolicy=Never.",
    ),
    "it is larger than one node, and outranked on the other": (
        [node("a", 1), B, running("high", "b", 2, 200)],
        urgent(2),
        f"2 Insufficient cpu. {NO_HELP} 0/2 nodes are available: "
        "1 No preemption victims found for incoming pod, 1 Preemption is not helpful for scheduling.",
    ),
    "evicting another scheduler's pod would not help either": (
        [A, running("low", "a", scheduler="x"), running("high", "a", 1, 200)],
        urgent(2),
        f"1 Insufficient cpu. {NO_HELP} 0/1 nodes are available: "
        "1 No preemption victims found for incoming pod.",
    ),
    "its nominated node is not the one it names": (
        [A, B, node("c")],
        urgent(3, affinity=pinned_to("a"), status={"nominatedNodeName": "b"}),
        "1 Insufficient cpu, 1 node(s) didn't match Pod's node affinity/selector, "
        f"1 node(s) didn't satisfy plugin(s) [NodeAffinity]. {NO_HELP} 0/3 nodes are available: "
        "3 Preemption is not helpful for scheduling.",
    ),
}


@pytest.mark.parametrize(("objects", "incoming", "expected"), MESSAGES.values(), ids=MESSAGES)
def test_the_message_when(objects, incoming, expected):
    world = World(*objects, incoming)
    world.run()
    assert world.waits["p"].message.partition("available: ")[2] == expected
    assert world.evicted == []


def nominated():
    """p has evicted one of the two pods on a, which has yet to go."""
    world = World(A, running("low", "a"), running("high", "a", 1, 200), urgent())
    world.run()
    assert (world.evicted, world.waits["p"].nominated_to) == (["low"], "a")
    return world


@pytest.mark.parametrize(("priority", "takes_it"), [(99, False), (100, False), (101, True)])
def test_only_a_higher_priority_may_take_the_room(priority, takes_it):
    world = nominated().remove("low")
    assert world.feasible(urgent(name="rival", priority=priority)) == ({"a"} if takes_it else set())


def deleting():
    return nominated().add(running("low", "a", metadata=LEAVING))


def test_a_preemptor_is_not_tried_again_until_its_victim_is_deleted():
    world = nominated().add(B)
    assert world.run() == {}
    assert world.add(running("low", "a", metadata=LEAVING)).run() == {"p": "b"}


def test_a_preemptor_evicts_no_more_while_its_victim_terminates():
    world = deleting().add(B, running("other", "b", 2, -5))
    assert (world.run(BACKSTOP_SECONDS), world.evicted) == ({}, ["low"])
    assert "terminating pod on the nominated node" in world.waits["p"].message


def test_a_preemptor_takes_its_node_though_another_scores_higher():
    assert nominated().remove("low").add(node("b", 64)).run() == {"p": "a"}


def test_a_preemptor_that_goes_elsewhere_frees_the_room():
    world = deleting().add(B)
    assert world.run() == {"p": "b"}
    assert "a" in world.remove("low").feasible(pod("rival", 1))


def test_a_higher_preemptor_takes_over_the_nomination_and_the_victim():
    world = nominated()
    world.add(urgent(name="rival", priority=150)).run()
    assert (world.waits["rival"].nominated_to, world.waits["p"].nominated_to) == ("a", "")
    assert world.evicted == ["low"]


def test_a_nomination_ends_when_its_pod_begins_to_terminate():
    world = nominated().remove("low").add(urgent(metadata=LEAVING), pod("rival", 1))
    assert world.run() == {"rival": "a"}


def test_a_pod_that_never_preempts_says_so_beside_a_terminating_victim():
    world = nominated().add(
        urgent(name="polite", preemptionPolicy="Never", status={"nominatedNodeName": "a"})
    )
    world.run()
    assert world.waits["polite"].message.endswith("not eligible due to preemptionPolicy=Never.")


def test_a_nomination_does_not_upset_a_spread_over_one_domain():
    world = World(A, running("high", "a", 0, 200), urgent(status={"nominatedNodeName": "a"}))
    spread = [SPREAD | {"maxSkew": 4}]
    assert world.feasible(pod("rival", 1, labels=APP, topologySpreadConstraints=spread)) == {"a"}


def test_a_pod_that_cannot_use_its_nomination_loses_it():
    stuck = urgent(2, preemptionPolicy="Never", status={"nominatedNodeName": "a"})
    world = World(A, running("low", "a"), stuck, pod("rival", 1))
    assert world.run() == {"rival": "a"}
    assert world.waits["p"].nominated_to == ""


def test_long_searches_that_find_no_victim_starve_nobody(monkeypatch):
    hopeless = [urgent(2, f"p{i}") for i in range(20)]
    world = World(A, running("low", "a", 0), running("high", "a", 1, 200), *hopeless, pod("small"))
    search = preemption.preempt

    def slow_search(*arguments):
        world.now += 0.1
        return search(*arguments)

    monkeypatch.setattr(preemption, "preempt", slow_search)
    for _ in range(3 * len(hopeless)):
        world.add(pod("passing", node="a")).remove("passing").decide()
    assert world.pod("small").placed
    assert list(world.remove("high").run(5).values()) == ["a"]


def test_a_preemptor_whose_binding_is_always_denied_evicts_ever_more_rarely():
    world = World(A, urgent(2))
    for _ in range(600):
        if "p" in world.run(1):
            world.engine.not_bound(world.pod("p"), refused=True)
        if world.cluster.holds:
            world.remove("low")
        else:
            world.add(running("low", "a"))
    assert 5 <= len(world.evicted) <= 10
