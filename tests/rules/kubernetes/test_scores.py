"""Each score, weighted, on clusters small enough to work out on paper."""

import pytest

from tests.support.engine import World
from tests.support.objects import container, node, pod

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
FIT, BALANCE = "NodeResourcesFit", "NodeResourcesBalancedAllocation"
SMALL = node("a", 1, "1000Mi")
ONE_CPU_IN_ALL = {"requests": {"cpu": "1"}}


def soft(*keys):
    return [{"key": key, "effect": "PreferNoSchedule"} for key in keys]


def prefers(**weights):
    terms = [
        {"weight": weight, "preference": {"matchExpressions": [{"key": key, "operator": "Exists"}]}}
        for key, weight in weights.items()
    ]
    return {"nodeAffinity": {PREFERRED: terms}}


def holding(name, image, mebibytes):
    return node(name, status={"images": [{"names": [image], "sizeBytes": mebibytes * 2**20}]})


CASES = {
    "the emptier node": (
        FIT,
        [node("a"), node("b"), pod("o", 2, "2Gi", node="b")],
        pod("p", 1, "2Gi"),
        {"a": 75, "b": 37},
    ),
    "absent requests count as 100m and 200Mi": (FIT, [SMALL], pod("p"), {"a": 85}),
    "requests of zero stay zero": (FIT, [SMALL], pod("p", 0, 0), {"a": 100}),
    "a resource the node lacks drops out": (FIT, [node("a", 4, None)], pod("p", 1), {"a": 75}),
    "an overcommitted resource scores 0": (FIT, [SMALL, pod("o", 3, 0, node="a")], pod("p", 0, 0), {"a": 50}),
    "the pod's own pod-level request is overlooked": (
        FIT,
        [SMALL],
        pod("p", resources=ONE_CPU_IN_ALL),
        {"a": 85},
    ),
    "a placed pod's is not": (
        FIT,
        [SMALL, pod("o", node="a", resources=ONE_CPU_IN_ALL)],
        pod("p", 0, 0),
        {"a": 40},
    ),
    "equally full": (BALANCE, [node("a"), node("b", 4, "4Gi")], pod("p", 2, "4Gi"), {"a": 100, "b": 75}),
    "balance takes real requests": (BALANCE, [SMALL], pod("p", "500m"), {"a": 75}),
    "balance takes pod-level requests": (BALANCE, [SMALL], pod("p", resources=ONE_CPU_IN_ALL), {"a": 50}),
    "one resource is always in balance": (BALANCE, [node("a", 4, None)], pod("p", 3), {"a": 100}),
    "fewer soft taints": (
        "TaintToleration",
        [node("a"), node("b", taints=soft("x")), node("c", taints=soft("x", "y", "z"))],
        pod("p"),
        {"a": 300, "b": 201, "c": 0},
    ),
    "a tolerated soft taint": (
        "TaintToleration",
        [node("a", taints=soft("x")), node("b", taints=soft("y"))],
        pod("p", tolerations=[{"key": "x", "operator": "Exists"}]),
        {"a": 300, "b": 0},
    ),
    "preferences add up": (
        "NodeAffinity",
        [node("a", labels={"x": "", "y": ""}), node("b", labels={"x": ""}), node("c")],
        pod("p", affinity=prefers(x=10, y=20)),
        {"a": 200, "b": 66, "c": 0},
    ),
    "only feasible nodes set the scale": (
        "NodeAffinity",
        [node("a", labels={"y": ""}, unschedulable=True), node("b", labels={"x": ""}), node("c")],
        pod("p", affinity=prefers(x=10, y=20)),
        {"b": 200, "c": 0},
    ),
    "an image counts by the share of nodes that hold it": (
        "ImageLocality",
        [holding("a", "app:1", 1000), node("b")],
        pod("p"),
        {"a": 48, "b": 0},
    ),
    "no tag means latest": (
        "ImageLocality",
        [holding("a", "host:5000/app:latest", 4000), holding("b", "host:5000/app", 4000)],
        pod("p", image="host:5000/app"),
        {"a": 100, "b": 0},
    ),
    "each container raises the bar": (
        "ImageLocality",
        [holding("a", "app:1", 1000)],
        pod("p", initContainers=[container("init", image="other:1")]),
        {"a": 49},
    ),
}


@pytest.mark.parametrize(("rule", "objects", "incoming", "expected"), CASES.values(), ids=CASES)
def test_score(rule, objects, incoming, expected):
    assert World(*objects).scores(incoming, rule) == expected


def test_a_pod_without_requests_gets_no_balance_score():
    assert BALANCE not in World(SMALL).evaluate(pod("p")).scores()


def test_a_preference_that_cannot_be_parsed_matches_nothing_and_the_others_count():
    affinity = prefers(x=10)
    unreadable = {"matchExpressions": [{"key": "n", "operator": "Gt", "values": ["soon"]}]}
    affinity["nodeAffinity"][PREFERRED].append({"weight": 100, "preference": unreadable})
    world = World(node("a", labels={"x": ""}), node("b", labels={"n": "9"}))
    assert world.scores(pod("p", affinity=affinity), "NodeAffinity") == {"a": 200, "b": 0}
