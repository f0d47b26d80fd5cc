"""Pod affinity and anti-affinity."""

import pytest

from tests.support.engine import World
from tests.support.objects import HOSTNAME, REQUIRED, ZONE, namespace, node, pod

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
DB, FAST = {"app": "db"}, {"speed": "fast"}
CLUSTER = [
    node("a", labels={ZONE: "a"}),
    node("a2", labels={ZONE: "a"}),
    node("b", labels={ZONE: "b"}),
    node("bare"),
    namespace("shop", {"team": "x"}),
]
TEAM_X = {"matchLabels": {"team": "x"}}
NOT_TEAM_X = {"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["x"]}]}
EVERYWHERE = "a a2 b bare"


def term(labels=DB, key=ZONE, **fields):
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": key} | fields


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def apart(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def rather(side, weight, **fields):
    return {side: {PREFERRED: [{"weight": weight, "podAffinityTerm": term(**fields)}]}}


def db(on="a", name="db", labels=DB, **fields):
    return pod(name, node=on, labels=labels, **fields)


def expected_on(on, **fields):
    return pod("nominee", status={"nominatedNodeName": on}, **fields)


IN_SHOP = [db(namespace="shop")]
FILTERED = {
    "no peer, and it is not its own": ([], pod("p", affinity=near(term())), ""),
    "a peer on a node without the key starts no group": (
        [db("bare")],
        db(None, "p", affinity=near(term())),
        "a a2 b",
    ),
    "the second of a group follows the first": ([db("b")], db(None, "p", affinity=near(term())), "b"),
    "one peer must match every term": (
        [db(), db("a", "cache", FAST), db("b", "both", DB | FAST)],
        pod("p", affinity=near(term(), term(FAST))),
        "b",
    ),
    "under every key": ([db()], pod("p", affinity=near(term(), term(key=HOSTNAME))), "a"),
    "any anti-affinity term is enough": (
        [db(), db("b", "cache", FAST)],
        pod("p", affinity=apart(term(), term(FAST))),
        "bare",
    ),
    "a terminating peer counts": (
        [db(metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"})],
        pod("p", affinity=apart(term())),
        "b bare",
    ),
    "an absent selector matches nothing": (
        [db()],
        pod("p", affinity=apart(term(labelSelector=None))),
        EVERYWHERE,
    ),
    "an empty one everything": ([db()], pod("p", affinity=apart(term(labelSelector={}))), "b bare"),
    "its own namespace by default": (IN_SHOP, pod("p", affinity=apart(term())), EVERYWHERE),
    "a listed namespace": (IN_SHOP, pod("p", affinity=near(term(namespaces=["shop"]))), "a a2"),
    "a selected namespace": (IN_SHOP, pod("p", affinity=near(term(namespaceSelector=TEAM_X))), "a a2"),
    "which replaces its own": ([db()], pod("p", affinity=near(term(namespaceSelector=TEAM_X))), ""),
    "the list and the selector add up": (
        [*IN_SHOP, db("b")],
        pod("p", affinity=near(term(namespaces=["default"], namespaceSelector=TEAM_X))),
        "a a2 b",
    ),
    "a negative namespace selector covers every namespace": (
        IN_SHOP,
        pod("p", affinity=apart(term(namespaceSelector=NOT_TEAM_X))),
        "b bare",
    ),
    "but not in a placed pod's term": (
        [pod("o", node="a", affinity=apart(term(namespaceSelector=NOT_TEAM_X)))],
        db(None, "p", namespace="shop"),
        EVERYWHERE,
    ),
    "a placed pod's term defaults to its own namespace": (
        [pod("o", node="a", namespace="shop", affinity=apart(term()))],
        db(None, "p"),
        EVERYWHERE,
    ),
    "a placed pod's affinity binds nobody": (
        [pod("o", node="a", affinity=near(term()))],
        db(None, "p"),
        EVERYWHERE,
    ),
    "a nominated peer is no company": ([expected_on("a", labels=DB)], pod("p", affinity=near(term())), ""),
    "a nominated peer repels, on its node only": (
        [expected_on("a", labels=DB)],
        pod("p", affinity=apart(term())),
        "a2 b bare",
    ),
    "a nominated pod's anti-affinity holds": (
        [expected_on("a", affinity=apart(term()))],
        db(None, "p"),
        "a2 b bare",
    ),
}


@pytest.mark.parametrize(("pods", "incoming", "expected"), FILTERED.values(), ids=FILTERED)
def test_feasible_nodes(pods, incoming, expected):
    assert World(*CLUSTER, *pods).feasible(incoming) == set(expected.split())


SCORED = {
    "each peer adds the weight": (
        [db(), db("a2", "db2"), db("b", "db3")],
        pod("p", affinity=rather("podAffinity", 10)),
        (200, 200, 100, 0),
    ),
    "or takes it away": (
        [db()],
        pod("p", affinity=rather("podAntiAffinity", 10, key=HOSTNAME)),
        (0, 200, 200, 200),
    ),
    "a placed pod's preference counts": (
        [pod("o", node="b", affinity=rather("podAntiAffinity", 5))],
        db(None, "p"),
        (200, 200, 0, 200),
    ),
    "its required affinity weighs 1": (
        [pod("o", node="a", affinity=near(term())), pod("q", node="b", affinity=rather("podAffinity", 4))],
        db(None, "p"),
        (50, 50, 200, 0),
    ),
    "no peers": ([], pod("p", affinity=rather("podAffinity", 10)), (0, 0, 0, 0)),
}


@pytest.mark.parametrize(("pods", "incoming", "expected"), SCORED.values(), ids=SCORED)
def test_score(pods, incoming, expected):
    scores = World(*CLUSTER, *pods).scores(incoming, "InterPodAffinity")
    assert scores == dict(zip(EVERYWHERE.split(), expected, strict=True))


def test_a_node_is_counted_under_what_it_fails_with_its_nominated_pods_there():
    world = World(CLUSTER[0], expected_on("a", labels=DB, affinity=apart(term(FAST))))
    evaluation = world.evaluate(pod("p", labels=FAST, affinity=near(term())))
    assert evaluation.histogram() == {"node(s) didn't satisfy existing pods anti-affinity rules": 1}


def test_a_reason_is_given_once_though_it_is_checked_with_and_without_nominated_pods():
    world = World(CLUSTER[0], expected_on("a"))
    reasons = world.evaluate(pod("p", affinity=near(term()))).reasons(world.cluster.nodes.slot_of("a"))
    assert [each.reason for each in reasons] == ["node(s) didn't match pod affinity rules"]


WAKES = {
    "the pod it avoids goes": ([db()], pod("p", affinity=apart(term())), lambda world: world.remove("db")),
    "or is relabelled": ([db()], pod("p", affinity=apart(term())), lambda world: world.add(db(labels={}))),
    "or its namespace is": (
        IN_SHOP,
        pod("p", affinity=apart(term(namespaceSelector=TEAM_X))),
        lambda world: world.add(namespace("shop")),
    ),
    "its own namespace leaves a placed pod's selector": (
        [pod("o", node="a", affinity=apart(term(namespaceSelector=TEAM_X)))],
        db(None, "p", namespace="shop"),
        lambda world: world.add(namespace("shop")),
    ),
}


@pytest.mark.parametrize(("pods", "incoming", "change"), WAKES.values(), ids=WAKES)
def test_a_repelled_pod_wakes_when(pods, incoming, change):
    world = World(CLUSTER[0], CLUSTER[-1], *pods, incoming)
    assert world.run() == {}
    assert change(world).run() == {"p": "a"}
