import gc
import weakref

import pytest

from tests.support.engine import World
from tests.support.objects import HOSTNAME, REQUIRED, namespace, node, pod, policy

TERM = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": HOSTNAME}
TAINTED = node("n", taints=[{"key": "k", "effect": "NoSchedule"}])


def db(name="db", **fields):
    return pod(name, labels={"app": "db"}, **fields)


def near(**fields):
    return {"podAffinity": {REQUIRED: [TERM | fields]}}


def test_own_pods_go_by_priority_and_then_by_arrival():
    world = World(
        node("n"), pod("first"), pod("theirs", scheduler="x"), pod("second"), pod("high", priority=1)
    )
    assert list(world.run()) == ["high", "first", "second"]


def test_a_gated_pod_is_left_alone_until_its_gates_go():
    world = World(node("n"), pod("p", schedulingGates=[{"name": "g"}]))
    assert (world.run(999), world.waits) == ({}, {})
    assert world.add(pod("p")).run() == {"p": "n"}


# What there is, and the change that lets "p" bind: an object to add or update, or a pod's name to delete.
WAKES = {
    "a node comes": ([pod("p")], node("n")),
    "a node grows": ([node("n", 1), pod("p", 2)], node("n", 2)),
    "a pod goes": ([node("n", 1), pod("o", 1, node="n"), pod("p", 1)], "o"),
    "a pod shrinks": ([node("n", 2), pod("o", 2, node="n"), pod("p", 1)], pod("o", 1, node="n")),
    "a pod ends": (
        [node("n", 1), pod("o", 1, node="n"), pod("p", 1)],
        pod("o", 1, node="n", status={"phase": "Succeeded"}),
    ),
    "a taint goes": ([TAINTED, pod("p")], node("n")),
    "it gains a toleration": ([TAINTED, pod("p")], pod("p", tolerations=[{"operator": "Exists"}])),
    "a cordon goes": ([node("n", unschedulable=True), pod("p")], node("n")),
    "a label comes": ([node("n"), pod("p", nodeSelector={"a": "b"})], node("n", labels={"a": "b"})),
    "a peer comes": ([node("n"), pod("p", affinity=near())], db(node="n")),
    "a peer is labelled": ([node("n"), pod("db", node="n"), pod("p", affinity=near())], db(node="n")),
    "a namespace is labelled": (
        [node("n"), db(node="n"), pod("p", affinity=near(namespaceSelector={"matchLabels": {"a": "b"}}))],
        namespace("default", {"a": "b"}),
    ),
    "the last peer that pinned it goes": (
        [node("n"), node("small", 1), db(node="small"), db("p", cpu=2, affinity=near())],
        "db",
    ),
}


@pytest.mark.parametrize(("objects", "change"), WAKES.values(), ids=WAKES)
def test_a_waiting_pod_wakes_when(objects, change):
    world = World(*objects)
    assert world.run() == {}
    (world.remove if isinstance(change, str) else world.add)(change)
    assert world.run(0) == {"p": "n"}


def test_only_the_backstop_retries_a_pod_that_nothing_can_help():
    world = World(node("n"), pod("o", node="n"), pod("p", 99))
    world.run()
    world.waits.clear()
    world.add(node("n", status={"conditions": [{"type": "Ready", "message": "heartbeat"}]})).remove("o").run(
        299
    )
    assert not world.waits
    world.run(1)
    assert list(world.waits) == ["p"]


def test_a_refusal_frees_the_room_once_and_the_pod_backs_off():
    world = World(node("n", 1), pod("p", 1))
    for delay in (1, 2, 4, 8, 10, 10):
        assert world.run(0.2) == {"p": "n"}
        for _ in range(2):
            world.engine.not_bound(world.pod("p"), refused=True)
        assert world.cluster.requested.amounts(0) == {}
        assert world.run(delay - 0.1) == {}


def test_an_assumption_outlasts_updates_and_time_but_not_a_new_uid():
    world = World(node("n", 1), pod("p", 1))
    world.run()
    assert world.add(pod("p", 1, labels={"a": "b"}), pod("q", 1)).run(9999) == {}
    assert world.add(pod("p", 1, metadata={"uid": "new"})).run() == {"q": "n"}


def full(**spec):
    return World(
        policy(**spec),
        node("n", 2),
        pod("theirs", 1, node="n", scheduler="x"),
        pod("own", 1, node="n", priority=1),
    )


@pytest.mark.parametrize(
    ("mode", "cpu", "victims", "says"),
    [
        ("OwnPods", 1, ["own"], ""),
        ("OwnPods", 2, [], "preemption=All"),
        ("All", 1, ["theirs"], ""),
        ("All", 2, ["own", "theirs"], ""),
        ("Never", 1, [], "preemption=Never"),
    ],
)
def test_the_policy_chooses_who_may_be_evicted(mode, cpu, victims, says):
    world = full(preemption=mode)
    world.add(pod("p", cpu, priority=5)).run()
    assert world.evicted == victims
    assert says in world.waits["p"].message
    assert world.waits["p"].nominated_to == ("n" if victims else "")


def test_a_nomination_holds_the_room_and_evicts_once():
    world = full(preemption="All")
    world.add(pod("p", 2, priority=5)).run()
    assert world.remove("own").add(pod("small", 1)).run() == {}
    assert world.evicted == ["own", "theirs"]
    assert world.remove("p").run() == {"small": "n"}


def test_a_nomination_ends_with_its_node():
    world = full()
    world.add(pod("p", 1, priority=5)).run()
    world.remove("n", "Node").run()
    assert (world.waits["p"].nominated_to, world.cluster.holds) == ("", {})


def test_a_shape_is_shared_by_replicas_and_goes_with_the_last():
    world = World(node("n"), pod("a", "123m"), pod("b", "123m"))
    world.run()
    shape = weakref.ref(world.pod("a").shape)
    assert world.pod("b").shape is shape()
    world.remove("a").remove("b").add(pod("other")).run()
    gc.collect()
    assert shape() is None
