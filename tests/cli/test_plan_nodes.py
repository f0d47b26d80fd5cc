"""`plan` with fewer nodes, or more."""

import pytest

from tests.support.objects import ZONE, node, pod
from tests.support.workloads import gang, limit_range, named, peers, stored, workload


def running(name, cpu, on, owner="ReplicaSet/web", **fields):
    return stored(pod(name, cpu, node=on, **fields), owner)


NODES = [node("a", labels={ZONE: "z1"}), node("b", labels={ZONE: "z1"}), node("c", labels={ZONE: "z2"})]
SPREAD = {
    "labels": {"app": "web"},
    "topologySpreadConstraints": [
        {
            "maxSkew": 1,
            "topologyKey": ZONE,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": "web"}},
        }
    ],
}
FULL_B = running("full", 4, "b")
DRAIN_A = ["--drain", "a"]
LOSSES = {
    "pods move where there is room": ([running("p", 3, "a"), FULL_B], DRAIN_A, {"p": "c"}),
    "or find none": ([running("p", 3, "a"), FULL_B, running("q", 2, "c")], DRAIN_A, {"p": None}),
    "two nodes": (
        [running("p", 3, "a"), running("q", 3, "b")],
        [*DRAIN_A, "--drain", "b"],
        {"p": "c", "q": None},
    ),
    "what belongs to the node, or has ended, stays": (
        [
            running("agent", 1, "a", "DaemonSet/agent"),
            running("static", 1, "a", "Node/a"),
            running("done", 1, "a", status={"phase": "Succeeded"}),
        ],
        DRAIN_A,
        {},
    ),
    "tolerating everything is no way back": (
        [running("p", 1, "a", tolerations=[{"operator": "Exists"}]), FULL_B, running("q", 4, "c")],
        DRAIN_A,
        {"p": None},
    ),
    "moved pods go before new ones": (
        [pod("new", 3), running("p", 3, "a"), FULL_B],
        DRAIN_A,
        {"p": "c", "new": None},
    ),
    "a new DaemonSet skips the node": ([workload("DaemonSet", "d")], DRAIN_A, {"d-b": "b", "d-c": "c"}),
    "a zone": ([running("p", 2, "a"), running("q", 2, "b")], ["--lose-zone", "z1"], {"p": "c", "q": "c"}),
    "a hard spread still counts the dead zone": (
        [running("p", 1, "a", **SPREAD), running("q", 1, "c", **SPREAD)],
        ["--lose-zone", "z2"],
        {"q": None},
    ),
    "a gang's member needs only its own place": (
        [running("p", 3, "a", labels=gang("g", 2)), running("q", 3, "b", labels=gang("g", 2))],
        DRAIN_A,
        {"p": "c"},
    ),
}


@pytest.mark.parametrize("objects, flags, expected", LOSSES.values(), ids=LOSSES)
def test_losing_nodes(plan, objects, flags, expected):
    assert plan(NODES + objects, *flags).nodes == expected


def test_a_drain_warns_of_what_would_stop_it(plan):
    budget = named(
        "policy/v1", "PodDisruptionBudget", "web", spec={"selector": {"matchLabels": {"app": "web"}}}
    )
    objects = [*NODES, running("p", 1, "a", None, labels={"app": "web"})]

    def warnings(budget):
        planned = plan([*objects, budget], *DRAIN_A)
        assert planned.pods["p"]["movedFrom"] == "a"
        assert "no controller would create default/p again" in planned.stderr
        return planned.stderr

    blocked = "PodDisruptionBudget default/web allows no disruption"
    assert blocked in warnings(stored(budget) | {"status": {"disruptionsAllowed": 0}})
    assert blocked not in warnings(stored(budget) | {"status": {"disruptionsAllowed": 1}})
    assert blocked not in warnings(budget)


DUMP = [
    node("a"),
    node("b"),
    running("web-5d-x", 1, "a", "ReplicaSet/web-5d"),
    running("web-5d-y", 1, "b", "ReplicaSet/web-5d"),
    stored(workload("ReplicaSet", "web-5d", pod("", 1), replicas=2), "Deployment/web"),
    stored(workload("Deployment", "web", pod("", 1), replicas=2)),
]


def test_the_output_of_kubectl_get_all_is_the_cluster_as_it_runs(cli, plan):
    assert plan(DUMP, *DRAIN_A).nodes == {"web-5d-x": "b"}
    assert plan(DUMP, "--add-nodes-like", "a").nodes == {}
    assert "is already bound to node b" in cli("explain", "web-5d-y", DUMP).stdout
    assert "first of 2 pods" in cli("explain", "deployment/web", DUMP).stdout


def test_a_workload_saved_apart_from_its_pods_replaces_them_in_a_drain(plan):
    assert plan(DUMP[:-1], DUMP[-1:], *DRAIN_A).nodes == {"web-0": "b", "web-1": "b"}


def web(replicas, cpu=1, **fields):
    return workload("Deployment", "web", pod("", cpu, **fields), replicas=replicas)


# With one node of 4 CPUs: how many more, and which pods wait even so.
ADDITIONS = {
    "none": ([web(4)], 0, []),
    "one": ([web(5)], 1, []),
    "many": ([web(101)], 25, []),
    "by whole pods, not by sums": ([web(4, 3)], 3, []),
    "one for each pod that shuns its peers": ([web(6, affinity=peers("podAntiAffinity", "web"))], 5, []),
    "a new DaemonSet comes first on a new node": (
        [web(4, 2), workload("DaemonSet", "d", pod("", 1))],
        2,
        ["d-a"],
    ),
    "a DaemonSet known only by its pod": ([running("d-x", 2, "a", "DaemonSet/d"), web(8)], 3, []),
    "a static pod": ([running("proxy-a", 2, "a", "Node/a"), web(8)], 3, []),
    "a gang, which no fewer would help": ([web(10, 4, labels=gang("g", 10))], 9, []),
    "none would help": ([pod("huge", 5)], 0, ["huge"]),
    "some would help": ([pod("huge", 5), web(8)], 1, ["huge"]),
}


@pytest.mark.parametrize("objects, count, waiting", ADDITIONS.values(), ids=ADDITIONS)
def test_how_many_more_nodes(plan, objects, count, waiting):
    planned = plan([node("a"), *objects], "--add-nodes-like", "a")
    assert (planned.added, planned.waiting) == (count, waiting)


def test_a_new_nodes_daemon_takes_what_a_limit_range_gives_it(plan, cluster):
    cluster.create_all(
        [node("a"), limit_range({"defaultRequest": {"cpu": "1"}}), workload("DaemonSet", "logs", pod(""))]
    )
    cluster.create_all([pod("busy", 4, node="a"), *(pod(f"p{i}", 2) for i in range(2))])
    assert plan("--from-cluster", "--kubeconfig", cluster.kubeconfig, "--add-nodes-like", "a").added == 2


def test_a_copy_keeps_a_nodes_own_taints_but_not_its_state(plan):
    taints = [{"key": key, "effect": "NoSchedule"} for key in ("gpu", "node.kubernetes.io/disk-pressure")]
    objects = [node("a", unschedulable=True, taints=taints), pod("p", tolerations=taints[:1]), pod("q")]
    assert plan(objects, "--add-nodes-like", "a").nodes == {"p": "a-new-1", "q": None}


def test_replacing_a_node_with_smaller_ones(cli):
    objects = [node("old", 16), node("small", 4), *(running(f"p{index}", 2, "old") for index in range(7))]
    result = cli("plan", objects, "--drain", "old", "--add-nodes-like", "small")
    assert result.stdout.endswith("Add 3 nodes like small.\nAll 7 pods fit.\n")
