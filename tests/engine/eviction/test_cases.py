"""Evictions that depend on more than one node or one decision. Nodes have 4 cores, and pods fill them."""

import pytest

from scheduler.engine.decisions import Evict
from scheduler.engine.eviction.preemption import ALL_WOULD_HELP, STILL_TERMINATING_ELSEWHERE
from scheduler.extender.evictions import Eviction
from tests.extender.desk import Desk, theirs
from tests.support.engine import World
from tests.support.objects import (
    HOSTNAME,
    REQUIRED,
    container,
    disruption_budget,
    gang_labels,
    namespace,
    node,
    pod,
    policy,
)

GPU, LICENCE = "example.com/gpu", "example.com/license"
PORT = [{"containerPort": 1, "hostPort": 80}]
WEB = {"app": "web"}


def six_nodes(allowed=1):
    """The guarded pods have the lower priority, so only their budget speaks for them."""
    guarded = [pod(f"web{i}", 4, node=f"n{i}", labels=WEB) for i in range(3)]
    others = [pod(f"other{i}", 4, node=f"n{i}", priority=1) for i in range(3, 6)]
    return World(
        *(node(f"n{i}") for i in range(6)), *guarded, *others, disruption_budget("web", allowed, WEB)
    )


def guarded(world):
    return sum(name.startswith("web") for name in world.evicted)


@pytest.mark.parametrize("labels", [gang_labels("job", 3), {}], ids=["a gang", "lone pods"])
@pytest.mark.parametrize("allowed", [0, 1, 2])
def test_an_allowance_is_spent_once_over_all_nodes(labels, allowed):
    world = six_nodes(allowed).add(*(pod(f"p{i}", 4, priority=9, labels=labels) for i in range(3)))
    world.run()
    assert (len(world.evicted), guarded(world)) == (3, allowed)
    assert len(world.finish_evictions().run()) == 3


STATUSES = {
    "the victim is gone, and the status is still the old one": ("end", 1),
    "a status that was written before the victim's deletion": ("restate end", 1),
    "the status has counted it, and its replacement": ("end restate", 2),
    "the eviction failed": ("fail", 2),
}


@pytest.mark.parametrize(("steps", "expected"), STATUSES.values(), ids=STATUSES)
def test_an_allowance_comes_back_only_with_a_newer_status(steps, expected):
    world = six_nodes().add(pod("first", 4, priority=9))
    _, eviction = world.decide()
    world.note(eviction)
    actions = {
        "end": lambda: world.finish_evictions().run(),
        "restate": lambda: world.add(disruption_budget("web", 1, WEB)),
        "fail": lambda: (world.engine.not_evicted(eviction), world.remove("first")),
    }
    for step in steps.split():
        actions[step]()
    world.add(pod("second", 4, priority=9)).run()
    assert (len(world.evicted), guarded(world)) == (2, expected)


def test_a_gangs_spare_member_is_taken_once():
    members = [pod(f"m{i}", 4, node=f"n{i}", labels=gang_labels("job", 2)) for i in range(3)]
    world = World(*(node(f"n{i}") for i in range(4)), *members, pod("lone", 4, node="n3", priority=1))
    world.add(pod("p", 4, priority=9), pod("q", 4, priority=9)).run()
    assert sorted(name[0] for name in world.evicted) == ["l", "m"]


def test_a_member_beyond_the_minimum_does_not_evict_its_own_gang():
    labels = gang_labels("job", 1)
    world = World(
        node("n"), pod("worker", 4, node="n", labels=labels), pod("chief", 4, priority=9, labels=labels)
    )
    assert (world.run(), world.evicted) == ({}, [])


def test_victims_are_found_that_keep_an_allowance_where_one_order_of_sparing_misses_them():
    """Sparing the unguarded pod first would cost both guarded ones."""
    placed = [
        pod("web-small", 1, node="n", labels=WEB, priority=1),
        pod("web-large", 2, node="n", labels=WEB),
    ]
    world = World(node("n"), *placed, pod("other", 1, node="n", priority=2), disruption_budget("web", 1, WEB))
    world.add(pod("p", 3, priority=9)).run()
    assert sorted(world.evicted) == ["other", "web-large"]


LIMITS = {
    "a budget": {"budgets": [{"name": "team", "requests": {GPU: 2}}]},
    "a cluster resource": {"clusterResources": {GPU: 2}},
}
UNUSABLE = {
    "open nodes": {},
    "cordoned nodes": {"unschedulable": True},
    "tainted nodes": {"taints": [{"key": "k", "effect": "NoSchedule"}]},
}


def gpu_node(name, **fields):
    return node(name, resources={GPU: 8}, **fields)


def gpu_pod(name, count=1, **fields):
    return pod(name, requests={GPU: count}, **fields)


def spent(limit=LIMITS["a budget"], **hosts):
    nodes = [gpu_node("a", **hosts), gpu_node("b", **hosts), *([gpu_node("c")] if hosts else [])]
    return World(policy(**limit), *nodes, gpu_pod("x", node="a"), gpu_pod("y", node="b"))


@pytest.mark.parametrize("limit", LIMITS.values(), ids=LIMITS)
@pytest.mark.parametrize("hosts", UNUSABLE.values(), ids=UNUSABLE)
@pytest.mark.parametrize("sizes", [[2], [1, 1]], ids=["a lone pod", "a gang"])
def test_a_shared_counter_is_freed_wherever_it_is_used(limit, hosts, sizes):
    labels = gang_labels("job", 2) if sizes[1:] else {}
    world = spent(limit, **hosts).add(
        *(gpu_pod(f"p{i}", n, priority=9, labels=labels) for i, n in enumerate(sizes))
    )
    assert (world.run(), sorted(world.evicted)) == ({}, ["x", "y"])
    # The first victim's replacement must not take back its share.
    assert world.terminate("x", "y").remove("x").add(gpu_pod("x2")).run() == {}
    assert len(world.remove("y").run()) == len(sizes)
    assert "x2" in world.waits and len(world.evicted) == 2


def test_an_eviction_names_the_victims_own_node():
    world = spent(unschedulable=True).add(gpu_pod("p", 2, priority=9))
    evictions = [each for each in world.decide() if isinstance(each, Evict)]
    assert [(each.victim.name, each.node, each.nominated_to) for each in evictions] == [
        ("x", "a", "c"),
        ("y", "b", "c"),
    ]
    assert all(map(world.engine.still_wants, evictions))
    world.remove("p")
    assert not any(map(world.engine.still_wants, evictions))


def test_only_the_pods_of_the_budget_go_and_only_as_many_as_it_needs():
    team = {"namespaceSelector": {"matchLabels": {"team": "a"}}, "requests": {GPU: 3}}
    world = World(
        policy(budgets=[team]), namespace("default", {"team": "a"}), namespace("other"), *map(gpu_node, "abc")
    )
    world.add(*(gpu_pod(f"own{i}", node=name, priority=i) for i, name in enumerate("abc")))
    world.add(gpu_pod("foreign", node="a", namespace="other", priority=-1), gpu_pod("p", 2, priority=9)).run()
    assert sorted(world.evicted) == ["own0", "own1"]


NO_EVICTION = {
    "one share is held by an equal": ([gpu_pod("y", node="b", priority=9)], {}),
    "no node would take it": ([], {"nodeSelector": {"disk": "ssd"}}),
    "no kubelet would end one victim": (
        [gpu_node("b", taints=[{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}])],
        {},
    ),
    "one victim is the peer that it must be near": (
        [
            gpu_node("a", labels={"rack": "1"}),
            gpu_node("b", labels={"rack": "1"}, unschedulable=True),
            gpu_pod("y", node="b", labels=WEB),
        ],
        {
            "affinity": {
                "podAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": WEB}, "topologyKey": "rack"}]}
            }
        },
    ),
}


@pytest.mark.parametrize(("changes", "fields"), NO_EVICTION.values(), ids=NO_EVICTION)
@pytest.mark.parametrize("labels", [{}, gang_labels("job", 1)], ids=["a lone pod", "a gang"])
def test_nobody_is_evicted_for_a_counter_when(changes, fields, labels):
    world = spent().add(*changes, gpu_pod("p", 2, priority=9, labels=labels, **fields))
    assert (world.run(), world.evicted, world.nominations()) == ({}, [], {})


def test_another_schedulers_share_is_pointed_out():
    world = spent().add(gpu_pod("y", node="b", scheduler="other"), gpu_pod("p", 2, priority=9))
    assert (world.run(), world.evicted) == ({}, [])
    assert world.waits["p"].message.endswith(ALL_WOULD_HELP)


def awaiting_a_victim_elsewhere():
    world = World(policy(clusterResources={LICENCE: 2}), node("a", unschedulable=True), node("b"), node("c"))
    world.add(*(pod(name, requests={LICENCE: 1}, node="a", priority=1) for name in "xy"))
    world.add(pod("p", requests={LICENCE: 1}, priority=9)).run()
    (victim,) = world.evicted
    # The pod that was spared is now the cheaper one.
    return world.terminate(victim).add(pod("xy".replace(victim, ""), requests={LICENCE: 1}, node="a"))


def test_a_new_leader_awaits_the_victim_on_another_node():
    world = awaiting_a_victim_elsewhere()
    world.pod("p").nominated_to = world.nominations()["p"]
    world.engine.take_over()
    assert (world.run(), len(world.evicted)) == ({}, 1)
    assert world.waits["p"].message.endswith(STILL_TERMINATING_ELSEWHERE)


@pytest.mark.parametrize("labels", [{}, gang_labels("job", 1)], ids=["a lone pod", "a gang"])
def test_a_victim_whose_node_dies_is_awaited_no_longer(labels):
    world = spent().add(gpu_pod("y", node="b", priority=1))
    world.add(gpu_pod("p", priority=9, labels=labels, nodeSelector={HOSTNAME: "b"})).run()
    unreachable = [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]
    world.terminate("x").add(gpu_node("a", taints=unreachable)).run()
    assert (world.evicted, world.remove("y").run()) == (["x", "y"], {"p": "b"})


def test_a_change_of_node_costs_no_second_victim_elsewhere():
    world = awaiting_a_victim_elsewhere()
    first = world.nominations()["p"]
    world.add(node(first, unschedulable=True)).run(301)
    assert len(world.evicted) == 1
    assert world.finish_evictions().run() == {"p": "bc".replace(first, "")}


def test_a_change_of_node_does_not_trade_a_leaving_victim_for_a_cheaper_one_there():
    world = awaiting_a_victim_elsewhere()
    first = world.nominations()["p"]
    other, spared = "bc".replace(first, ""), "xy".replace(world.evicted[0], "")
    world.add(pod(spared, requests={LICENCE: 1}, node=other), pod("ported", node=other, ports=PORT))
    world.add(node(first, unschedulable=True), pod("p", requests={LICENCE: 1}, priority=9, ports=PORT)).run()
    assert world.evicted[1:] == ["ported"]


def proxied(count):
    """On some nodes a DaemonSet's pod has the port, and on as many a pod of higher priority."""
    template = {"spec": {"containers": [container(ports=PORT)], "nodeSelector": {"proxy": "yes"}}}
    yield {
        "kind": "DaemonSet",
        "metadata": {"name": "proxy", "namespace": "default"},
        "spec": {"template": template},
    }
    yield policy(reserveForDaemonSets=True, preemption="All")
    owner = {"ownerReferences": [{"kind": "DaemonSet", "name": "proxy", "controller": True}]}
    for i in range(count):
        yield from (node(f"a{i}", labels={"proxy": "yes"}), node(f"b{i}"))
        yield pod(f"proxy{i}", node=f"a{i}", ports=PORT, metadata=owner)
        yield pod(f"higher{i}", node=f"b{i}", ports=PORT, priority=1)


@pytest.mark.parametrize(
    ("count", "labels"),
    [(1, {}), (1, gang_labels("job", 1)), (20, gang_labels("job", 20))],
    ids=["a lone pod", "a gang", "a large gang"],
)
def test_a_daemon_is_not_evicted_for_a_port_that_would_be_kept_for_it(count, labels):
    world = World(*proxied(count))
    world.add(*(pod(f"p{i}", ports=PORT, priority=9, labels=labels) for i in range(count))).run()
    assert set(world.evicted) == {f"higher{i}" for i in range(count)}


def test_nor_by_kube_scheduler():
    desk = Desk(*proxied(1))
    proposed = {node: Eviction([desk.pod(name).uid]) for node, name in (("a0", "proxy0"), ("b0", "higher0"))}
    assert list(desk.preempt(theirs("p", ports=PORT, priority=9), proposed)) == ["b0"]


def test_a_preemptor_that_took_over_a_victim_evicts_it_if_the_first_eviction_is_called_off():
    world = World(node("n"), pod("low", 4, node="n"), pod("first", 4, priority=1))
    _, eviction = world.decide()
    world.add(pod("second", 4, priority=9)).run()
    assert world.evicted == [] and not world.engine.still_wants(eviction)
    world.cluster.set_evicting(eviction.victim, False)
    world.run()
    assert world.evicted == ["low"]
