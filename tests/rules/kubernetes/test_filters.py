import pytest

from scheduler.extender.profile import as_extender
from tests.support.engine import World
from tests.support.objects import HOSTNAME, REQUIRED, ZONE, container, node, pod

TAINT = {"key": "gpu", "value": "5", "effect": "NoSchedule"}
APP = {"app": "web"}
WEB = {"labelSelector": {"matchLabels": APP}, "topologyKey": ZONE}
ZONES = [
    node("a", labels={ZONE: "a"}),
    node("a2", labels={ZONE: "a"}),
    node("b", labels={ZONE: "b"}),
    node("bare"),
]
WEB_ON_A = [*ZONES, pod("web", node="a", labels=APP)]


def needs(key, operator, *values, **term):
    expression = {"key": key, "operator": operator, "values": list(values)}
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [expression], **term}]}}}


def port(number, **fields):
    return [{"containerPort": 1, "hostPort": number, **fields}]


def spread(**fields):
    return [WEB | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"} | fields]


RESTARTS_ALL = [container(restartPolicyRules=[{"action": "RestartAllContainers"}])]
CASES = {
    "exact fit": ([node("a", 2), node("b", "1999m")], pod("p", 2), "a"),
    "50E fits no 8G node": ([node("a", memory="8G")], pod("p", memory="50E"), ""),
    "sums do not wrap": (
        [node("a"), *(pod(f"v{i}", memory="7Ei", node="a") for i in range(5))],
        pod("p", memory=1),
        "",
    ),
    "another scheduler's pod counts": (
        [pod("o", 3, node="a", scheduler="x"), node("a"), node("b")],
        pod("p", 2),
        "b",
    ),
    "a finished pod does not": (
        [node("a"), pod("o", 4, node="a", status={"phase": "Failed"})],
        pod("p", 2),
        "a",
    ),
    "a zero request passes a full node": ([node("a"), pod("o", 9, node="a")], pod("p", memory=1), "a"),
    "pod slots": ([node("a", pods=1), node("b", pods=1), pod("o", node="a")], pod("p"), "b"),
    "opaque counter": (
        [node("a", resources={"x.io/id": 2}), node("b")],
        pod("p", requests={"x.io/id": 2}),
        "a",
    ),
    "an unreadable pod fills its node": (
        [node("a"), node("b"), pod("o", "9" * 200, node="a")],
        pod("p"),
        "b",
    ),
    "cordon": ([node("a", unschedulable=True), node("b")], pod("p"), "b"),
    "taint": ([node("a", taints=[TAINT]), node("b")], pod("p"), "b"),
    "toleration": (
        [node("a", taints=[TAINT])],
        pod("p", tolerations=[{"key": "gpu", "operator": "Exists"}]),
        "a",
    ),
    "a Gt toleration tolerates nothing": (
        [node("a", taints=[TAINT]), node("b")],
        pod("p", tolerations=[{"key": "gpu", "operator": "Gt", "value": "1"}]),
        "b",
    ),
    "nodeSelector": (ZONES, pod("p", nodeSelector={ZONE: "b"}), "b"),
    "NotIn matches an absent label": (ZONES, pod("p", affinity=needs(ZONE, "NotIn", "a")), "b bare"),
    "Gt": (
        [node(n, labels={"n": n}) for n in ("3", "12", "x")],
        pod("p", affinity=needs("n", "Gt", "4")),
        "12",
    ),
    "host port": ([node("a"), node("b"), pod("o", node="a", ports=port(80))], pod("p", ports=port(80)), "b"),
    "another protocol": (
        [node("a"), pod("o", node="a", ports=port(80))],
        pod("p", ports=port(80, protocol="UDP")),
        "a",
    ),
    "spread": (WEB_ON_A, pod("p", labels=APP, topologySpreadConstraints=spread()), "b"),
    "minDomains": (
        [*WEB_ON_A, pod("web2", node="b", labels=APP)],
        pod("p", labels=APP, topologySpreadConstraints=spread(minDomains=3)),
        "",
    ),
    "affinity": (WEB_ON_A, pod("p", affinity={"podAffinity": {REQUIRED: [WEB]}}), "a a2"),
    "the first of a group": (
        ZONES,
        pod("p", labels=APP, affinity={"podAffinity": {REQUIRED: [WEB]}}),
        "a a2 b",
    ),
    "anti-affinity": (WEB_ON_A, pod("p", affinity={"podAntiAffinity": {REQUIRED: [WEB]}}), "b bare"),
    "a placed pod's anti-affinity": (
        [
            *ZONES,
            pod("o", node="a", affinity={"podAntiAffinity": {REQUIRED: [WEB | {"topologyKey": HOSTNAME}]}}),
        ],
        pod("p", labels=APP),
        "a2 b bare",
    ),
    "declared features": (
        [node("a"), node("b", status={"declaredFeatures": ["RestartAllContainersOnContainerExits"]})],
        pod("p", containers=RESTARTS_ALL),
        "b",
    ),
    "a new key in a preference is harmless": (
        [node("a")],
        pod("p", topologySpreadConstraints=spread(whenUnsatisfiable="ScheduleAnyway", novel=1)),
        "a",
    ),
}


@pytest.mark.parametrize(("objects", "incoming", "expected"), CASES.values(), ids=CASES)
def test_feasible_nodes(objects, incoming, expected):
    assert World(*objects).feasible(incoming) == set(expected.split())


def test_a_port_that_two_pods_hold_stays_taken_when_one_goes():
    world = World(node("a"), *(pod(name, node="a", ports=port(80)) for name in "xy")).remove("x")
    assert world.feasible(pod("p", ports=port(80))) == set()


UNKNOWN = {
    "operator": ({"affinity": needs("v", "SemverGt", "1.2")}, "operator: SemverGt"),
    "key in a term": ({"affinity": needs(ZONE, "Exists", matchCELExpressions=["x"])}, "matchCELExpressions"),
    "kind of affinity": ({"affinity": {"rackAffinity": {}}}, "spec.affinity.rackAffinity"),
    "key in a spread": ({"topologySpreadConstraints": spread(maxDomains=2)}, "[0].maxDomains"),
    "whenUnsatisfiable": ({"topologySpreadConstraints": spread(whenUnsatisfiable="Later")}, "Later"),
    "workloadRef": ({"workloadRef": {"name": "w"}}, "native gangs"),
    "schedulingGroup": ({"schedulingGroup": {"podGroupName": "w"}}, "native gangs"),
}


@pytest.mark.parametrize(("spec", "named"), UNKNOWN.values(), ids=UNKNOWN)
def test_what_cannot_be_evaluated_waits_but_passes_the_extender(spec, named):
    world = World(*ZONES, pod("p", **spec), pod("plain"))
    assert list(world.run()) == ["plain"]
    assert world.waits["p"].reason == "UnsupportedConstraint"
    assert named in world.waits["p"].message
    assert len(world.feasible(pod("p", **spec), as_extender(world.engine.profile))) == len(ZONES)
