"""/filter, /prioritize, /preempt and /bind as the pure engine answers them."""

import pytest

from scheduler.extender.answers import UNKNOWN_NODE, BindError
from scheduler.extender.evictions import Eviction
from tests.extender.desk import LIMITS, Desk, limited, theirs
from tests.support.objects import node, pod, policy

RATIO = "node(s) would exceed the memory limit ratio of pool general"
NO_HARDCAP = {"conditions": [{"type": "Ready", "status": "True", "message": "CPU hardcapping unsupported"}]}
BUDGET = policy(budgets=[{"name": "all", "requests": {"cpu": "2"}}])
OVER_BUDGET = "node(s) would exceed the cpu of budget all"


REFUSALS = {
    "a full node": ([node("n"), theirs("old", "3", node="n")], theirs("p", "2"), "Insufficient cpu", True),
    "a small node": ([node("n")], theirs("p", "5"), "Insufficient cpu", False),
    "a cordon": ([node("n", unschedulable=True)], theirs("p"), "node(s) were unschedulable", False),
    "limits in use": ([node("n"), LIMITS, limited("old", "6Gi", node="n")], limited("p", "6Gi"), RATIO, True),
    "a limit above the node's": ([node("n"), LIMITS], limited("p", "118G"), RATIO, False),
    "a budget in use": (
        [node("n"), BUDGET, theirs("old", "2", node="n")],
        theirs("p", "1"),
        OVER_BUDGET,
        True,
    ),
    "more than the whole budget": ([node("n"), BUDGET], theirs("p", "3"), OVER_BUDGET, False),
    "a later rule that no eviction meets": (
        [node("n", status=NO_HARDCAP), policy(requireCPUHardcap=True), theirs("old", "4", node="n")],
        theirs("p", limits={"cpu": "1"}),
        "node(s) cannot enforce the pod's CPU limit",
        False,
    ),
    "no such node": ([node("other")], theirs("p"), UNKNOWN_NODE, False),
    "no node at all": ([], theirs("p"), UNKNOWN_NODE, False),
    "a node that is gone, with pods left": ([theirs("old", node="n")], theirs("p"), UNKNOWN_NODE, False),
}


@pytest.mark.parametrize(("objects", "wanted", "reason", "evictable"), REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_says_whether_eviction_could_help(objects, wanted, reason, evictable):
    answer = Desk(*objects).filter(wanted, "n")
    assert answer == (([], {"n": reason}, {}) if evictable else ([], {}, {"n": reason}))


def test_each_node_is_judged_alone_and_order_is_kept():
    desk = Desk(node("a"), node("b"), node("small", cpu="1"), node("unasked"))
    answer = desk.filter(theirs("p", "2"), "b", "ghost", "small", "a")
    assert answer == ([0, 3], {}, {"ghost": UNKNOWN_NODE, "small": "Insufficient cpu"})


NEWER_TERM = {"matchExpressions": [{"key": "k", "operator": "Matches", "values": ["v"]}]}
LEFT_TO_KUBE_SCHEDULER = {
    "a volume": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "missing"}}]},
    "a device claim": {"resourceClaims": [{"name": "gpu"}]},
    "a native gang": {"schedulingGroup": {"podGroupName": "g"}},
    "a PodGroup": {"labels": {"scheduling.x-k8s.io/pod-group": "missing"}},
    "an unlisted resource": {"requests": {"example.com/gpu": 1}},
    "a newer toleration": {"tolerations": [{"key": "age", "operator": "Gt", "value": "1"}]},
    "a newer selector": {
        "affinity": {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [NEWER_TERM]}
            }
        }
    },
}


@pytest.mark.parametrize("fields", LEFT_TO_KUBE_SCHEDULER.values(), ids=LEFT_TO_KUBE_SCHEDULER)
def test_what_kube_scheduler_judges_passes_and_binds(fields):
    taints = [{"key": "age", "value": "5", "effect": "NoSchedule"}] if "tolerations" in fields else []
    desk = Desk(node("n", taints=taints), LIMITS)
    assert desk.passing(theirs("p", **fields), "n") == ["n"]
    assert desk.bind("p", "n").assumed


def test_a_cluster_resource_is_not_left_to_kube_scheduler():
    desk = Desk(node("n"), policy(clusterResources={"example.com/license": 1}))
    assert desk.passing(theirs("p", requests={"example.com/license": 2}), "n") == []


def test_a_pod_that_is_being_bound_does_not_stand_in_its_own_way():
    desk = Desk(node("n"), theirs("p", "3"))
    desk.bind("p", "n")
    assert desk.passing(theirs("p", "3"), "n") == ["n"]
    assert desk.passing(theirs("q", "3"), "n") == []


@pytest.mark.parametrize(
    ("strategy", "best", "worst"), [("Spread", "empty", "busy"), ("Pack", "busy", "empty")]
)
def test_scores_follow_the_strategy_from_1_to_10(strategy, best, worst):
    nodes = [node(name) for name in ("empty", "half", "busy", "unasked")]
    loads = [theirs(name, cpu, f"{2 * cpu}Gi", node=name) for name, cpu in (("half", 1), ("busy", 2))]
    desk = Desk(*nodes, node("small", cpu="500m"), *loads, policy(strategy=strategy))
    scores = desk.scores(theirs("p", "1", "2Gi"), "empty", "half", "busy", "small", "ghost")
    assert scores == {best: 10, "half": 5, worst: 1, "small": 0, "ghost": 0}


def test_equal_nodes_all_score_10():
    assert Desk(node("a"), node("b")).scores(theirs("p"), "a", "b") == {"a": 10, "b": 10}


def crowded(preemption="OwnPods", **second):
    rules = policy(**LIMITS["spec"], preemption=preemption)
    return Desk(
        node("n"), rules, limited("first", "3Gi", node="n"), limited("second", "4Gi", node="n", **second)
    )


PREEMPTIONS = {
    "enough as proposed": ({}, "4Gi", ["first"]),
    "passes with no eviction": ({}, "1Gi", ["first"]),
    "one more victim, the most important first": ({"priority": 5}, "8Gi", ["second", "first"]),
    "too large for the empty node": ({}, "9Gi", None),
    "the other pod is as important": ({"priority": 10}, "8Gi", None),
    "the other pod is another scheduler's": ({"schedulerName": "volcano"}, "8Gi", None),
    "which All may evict": ({"schedulerName": "volcano", "preemption": "All"}, "8Gi", ["first", "second"]),
    "Never adds no victim": ({"preemption": "Never"}, "8Gi", None),
    "Never leaves kube-scheduler its own": ({"preemption": "Never"}, "4Gi", ["first"]),
}


@pytest.mark.parametrize(("options", "limit", "victims"), PREEMPTIONS.values(), ids=PREEMPTIONS)
def test_preemption_keeps_a_node_only_if_the_policy_would_hold(options, limit, victims):
    proposed = {"n": Eviction(["uid-first"], 1), "ghost": Eviction(["uid-other"])}
    kept = crowded(**options).preempt(limited("p", limit, priority=10), proposed)
    assert kept == ({"n": Eviction([f"uid-{name}" for name in victims], 1)} if victims else {})


def test_preemption_never_names_an_assumed_pod_or_no_victim():
    desk = Desk(node("n"), node("free"), LIMITS, limited("first", "3Gi", node="n"), limited("second", "4Gi"))
    desk.bind("second", "n")
    proposed = {"n": Eviction(["uid-first"]), "free": Eviction([])}
    assert desk.preempt(limited("p", "8Gi", priority=10), proposed) == {}


UNBINDABLE = {
    "no such pod": (theirs("other"), "n", "pod default/p was not found"),
    "remade": (pod("p", metadata={"uid": "new"}), "n", 'does not have the UID "uid-p"'),
    "bound": (theirs("p", node="n"), "n", "is already bound to n"),
    "ended": (theirs("p", status={"phase": "Failed"}), "n", "has ended"),
    "gated": (theirs("p", schedulingGates=[{"name": "g"}]), "n", "scheduling gates"),
    "Loadline's own": (theirs("p", schedulerName="loadline"), "n", "binds it itself"),
    "no such node": (theirs("p"), "ghost", 'node "ghost" is not known'),
    "over the cap": (limited("p", "9Gi"), "n", "limit ratio of pool general"),
}


@pytest.mark.parametrize(("present", "target", "message"), UNBINDABLE.values(), ids=UNBINDABLE)
def test_bind_refuses(present, target, message):
    desk = Desk(node("n"), LIMITS, present)
    with pytest.raises(BindError, match=message):
        desk.bind("p", target)
    assert not any(each.assumed for each in desk.cluster.pods.values())


def test_bind_counts_the_pod_at_once_and_only_once():
    desk = Desk(node("n"), node("m"), LIMITS, limited("p", "5Gi"), limited("q", "5Gi"))
    desk.bind("p", "n")
    with pytest.raises(BindError, match="limit ratio"):
        desk.bind("q", "n")
    with pytest.raises(BindError, match="already being bound to n"):
        desk.bind("p", "m")
