"""Topology spread: hard, soft and by default."""

import pytest

from tests.support.engine import World
from tests.support.objects import HOSTNAME, ZONE, node, pod

APP = {"app": "web"}
LEAVING = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
SSD = {"disk": "ssd"}
A, B = node("a", labels={ZONE: "a", **SSD}), node("b", labels={ZONE: "b"})
TAINTED_B = node("b", labels={ZONE: "b"}, taints=[{"key": "k", "effect": "NoSchedule"}])


def web(name, on=None, labels=APP, **fields):
    return pod(name, node=on, labels=labels, **fields)


def rule(key=ZONE, **fields):
    written = {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return written | {"labelSelector": {"matchLabels": APP}} | fields


def spreading(*rules, name="p", **fields):
    return web(name, topologySpreadConstraints=list(rules), **fields)


def soft(key=ZONE, **fields):
    return rule(key, whenUnsatisfiable="ScheduleAnyway", **fields)


ONE_ON_A = [A, B, web("w", "a")]
HARD = {
    "the fuller zone is refused": (ONE_ON_A, spreading(rule()), "b"),
    "maxSkew allows it": (ONE_ON_A, spreading(rule(maxSkew=2)), "a b"),
    "a pod outside its own selector adds no skew": (ONE_ON_A, spreading(rule(), labels={}), "a b"),
    "a node without the key is refused": ([A, node("bare")], spreading(rule()), "a"),
    "an empty value is a domain": ([A, node("e", labels={ZONE: ""}), web("w", "a")], spreading(rule()), "e"),
    "a terminating pod does not count": ([A, B, web("w", "a", metadata=LEAVING)], spreading(rule()), "a b"),
    "nor one in another namespace": ([A, B, web("w", "a", namespace="x")], spreading(rule()), "a b"),
    "an empty selector counts nothing": (ONE_ON_A, spreading(rule(labelSelector={})), "a b"),
    "nor does an absent one": (ONE_ON_A, spreading(rule(labelSelector=None)), "a b"),
    "too few domains": ([A, web("w", "a")], spreading(rule(minDomains=2)), ""),
    "enough domains": ([*ONE_ON_A, web("v", "b")], spreading(rule(minDomains=2)), "a b"),
    "matchLabelKeys leaves out the last revision": (
        [A, B, web("w", "a", APP | {"rev": "1"})],
        spreading(rule(matchLabelKeys=["rev"]), labels=APP | {"rev": "2"}),
        "a b",
    ),
    "matchLabelKeys skips a key the pod lacks": (ONE_ON_A, spreading(rule(matchLabelKeys=["rev"])), "b"),
    "node affinity is honoured": (ONE_ON_A, spreading(rule(), nodeSelector=SSD), "a"),
    "or ignored": (ONE_ON_A, spreading(rule(nodeAffinityPolicy="Ignore"), nodeSelector=SSD), ""),
    "taints are ignored": ([A, TAINTED_B, web("w", "a")], spreading(rule()), ""),
    "or honoured": ([A, TAINTED_B, web("w", "a")], spreading(rule(nodeTaintsPolicy="Honor")), "a"),
    "only nodes with every key are counted": (ONE_ON_A, spreading(rule(), rule("disk")), "a"),
}


@pytest.mark.parametrize(("objects", "incoming", "expected"), HARD.values(), ids=HARD)
def test_feasible_nodes(objects, incoming, expected):
    assert World(*objects).feasible(incoming) == set(expected.split())


def selecting(kind, selector, name="web"):
    return {"kind": kind, "metadata": {"name": name, "namespace": "default"}, "spec": {"selector": selector}}


def owned_by(kind, version="apps/v1", **fields):
    owner = {"apiVersion": version, "kind": kind, "name": "web", "controller": True}
    return web("p", metadata={"ownerReferences": [owner]}, **fields)


TWO_ON_A = [*ONE_ON_A, web("v", "a")]
# With maxSkew 3 and 5, a has 2 ln 4 + 2 + 2 ln 4 + 4, which rounds to 12, against b's 6.
BY_DEFAULT = {"a": 100, "b": 200}
SOFT = {
    "the emptier zone": ([*TWO_ON_A, web("u", "b")], spreading(soft()), {"a": 66, "b": 200}),
    "maxSkew softens it": (TWO_ON_A, spreading(soft(maxSkew=4)), {"a": 100, "b": 200}),
    "no peers anywhere": ([A, B], spreading(soft()), {"a": 200, "b": 200}),
    "a node without the key scores 0": ([A, node("bare")], spreading(soft()), {"a": 200, "bare": 0}),
    "hosts are counted one by one, whatever their label says": (
        [node("a"), node("b", labels={HOSTNAME: "a"}), web("w", "a")],
        spreading(soft(HOSTNAME)),
        {"a": 0, "b": 200},
    ),
    "a Service": ([*TWO_ON_A, selecting("Service", APP)], web("p"), BY_DEFAULT),
    "a ReplicaSet": (
        [*TWO_ON_A, selecting("ReplicaSet", {"matchLabels": APP})],
        owned_by("ReplicaSet"),
        BY_DEFAULT,
    ),
    "the controller of a pod without labels": (
        [*TWO_ON_A, selecting("StatefulSet", {"matchLabels": APP})],
        owned_by("StatefulSet", labels=None),
        BY_DEFAULT,
    ),
    "a ReplicationController's value replaces a Service's": (
        [*TWO_ON_A, selecting("Service", {"app": "db"}), selecting("ReplicationController", APP)],
        owned_by("ReplicationController", "v1", labels={"app": "db"}),
        BY_DEFAULT,
    ),
    "by default, a node without a zone is spared that term": (
        [A, node("bare"), selecting("Service", APP)],
        web("p"),
        {"a": 66, "bare": 200},
    ),
}


@pytest.mark.parametrize(("objects", "incoming", "expected"), SOFT.values(), ids=SOFT)
def test_score(objects, incoming, expected):
    assert World(*objects).scores(incoming, "PodTopologySpread") == expected


NO_DEFAULT = {
    "no Service selects it": web("p", labels={"app": "db"}),
    "it has a constraint of its own": spreading(rule(maxSkew=9)),
    "its controller is a Job": owned_by("Job", "batch/v1", labels={"app": "db"}),
}


@pytest.mark.parametrize("incoming", NO_DEFAULT.values(), ids=NO_DEFAULT)
def test_no_default_spread_when(incoming):
    assert "PodTopologySpread" not in World(*TWO_ON_A, selecting("Service", APP)).evaluate(incoming).scores()


FULL_B = node("b", labels={ZONE: "b"}, pods=0)
WAKES = {
    "a peer begins to terminate": lambda world: world.add(web("w", "a", metadata=LEAVING)),
    "a peer is relabelled": lambda world: world.add(web("w", "a", {})),
    "a peer goes": lambda world: world.remove("w"),
    "a peer comes to the emptiest zone": lambda world: world.add(web("v", "b")),
    "the emptiest zone goes": lambda world: world.remove("b", "Node"),
    "it loses its label": lambda world: world.add(node("b", pods=0)),
    "it is tainted": lambda world: world.add(FULL_B | {"spec": TAINTED_B["spec"]}),
}


@pytest.mark.parametrize("change", WAKES.values(), ids=WAKES)
def test_a_waiting_pod_wakes_when(change):
    world = World(A, FULL_B, web("w", "a"), spreading(rule(nodeTaintsPolicy="Honor")))
    assert world.run() == {}
    assert change(world).run() == {"p": "a"}


def test_replicas_count_each_other_before_they_are_bound():
    zones = [
        node(f"{zone}{i}", labels={ZONE: zone})
        for zone, size in zip("abc", (1, 2, 5), strict=True)
        for i in range(size)
    ]
    placed = World(*zones, *(spreading(rule(), name=f"p{i}") for i in range(12))).run()
    assert sorted(name[0] for name in placed.values()) == sorted("abc" * 4)


def test_a_pod_that_its_own_spread_does_not_select_is_not_refused_with_one_that_it_does():
    selected = {"app": "web"}
    constraints = [{"maxSkew": 1, "topologyKey": HOSTNAME, "labelSelector": {"matchLabels": selected}}]
    world = World(node("a"), node("b", pods=0), pod("placed", node="a", labels=selected))
    world.add(
        *(pod(name, labels={"app": name}, topologySpreadConstraints=constraints) for name in ("web", "db"))
    )
    assert world.run() == {"db": "a"}
