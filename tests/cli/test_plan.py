"""`plan` on files: what is placed, in what order, and what is said of the rest."""

import json
import random

import pytest
import yaml

from tests.support.objects import HOSTNAME, namespace, node, pod, policy, priority_class
from tests.support.workloads import (
    claim_template,
    gang,
    limit_range,
    named,
    peers,
    runtime_class,
    stored,
    workload,
)

GPU = "example.com/gpu"
TAINT = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}
ONE = node("a", 4)
HIGH = priority_class("high", 10)

# What the files hold, and the whole plan.
PLANS = {
    "each kind of workload": (
        [
            ONE,
            workload("Deployment", "web", replicas=2),
            workload("ReplicaSet", "set"),
            workload("StatefulSet", "db", replicas=2, ordinals={"start": 1}),
            workload("DaemonSet", "agent"),
            workload("Job", "job", parallelism=3, completions=2),
            workload("CronJob", "cron"),
            workload("Deployment", "off", replicas=0),
        ],
        dict.fromkeys(
            ["web-0", "web-1", "set-0", "db-1", "db-2", "agent-a", "job-0", "job-1", "cron-0"], "a"
        ),
    ),
    "made-up names do not collide": (
        [ONE, workload("Deployment", "web"), workload("StatefulSet", "web"), workload("Job", "web")],
        {"web-0-deployment": "a", "web-0": "a", "web-0-job": "a"},
    ),
    "a DaemonSet follows selectors and taints, but not cordons": (
        [
            node("a", labels={"os": "x"}, unschedulable=True),
            node("b"),
            node("c", labels={"os": "x"}, taints=[TAINT]),
            node("d", "100m", labels={"os": "x"}),
            workload("DaemonSet", "agent", pod("", 1, nodeSelector={"os": "x"})),
        ],
        {"agent-a": "a", "agent-d": None},
    ),
    "a limit stands for a missing request": ([ONE, pod("p", limits={"cpu": 5})], {"p": None}),
    "a LimitRange gives defaults in its own namespace": (
        [ONE, limit_range({"defaultRequest": {"cpu": 3}}), pod("p"), pod("q"), pod("r", namespace="other")],
        {"p": "a", "q": None, "r": "a"},
    ),
    "a RuntimeClass adds overhead": (
        [ONE, runtime_class("vm", {"cpu": "1m"}), pod("p", 4, runtimeClassName="vm"), pod("q", 4)],
        {"p": None, "q": "a"},
    ),
    "file order": ([ONE, pod("z", 3), pod("y", 3), pod("x", 1)], {"z": "a", "y": None, "x": "a"}),
    "priority before file order": (
        [ONE, pod("p", 3), pod("q", 3, priorityClassName="high"), HIGH],
        {"p": None, "q": "a"},
    ),
    "the default priority class": (
        [
            ONE,
            HIGH,
            priority_class("usual", 20, globalDefault=True),
            pod("p", 3, priorityClassName="high"),
            pod("q", 3),
        ],
        {"p": None, "q": "a"},
    ),
    "a placed pod takes room, and an ended one none": (
        [
            ONE,
            pod("run", 2, node="a"),
            pod("done", 2, node="a", status={"phase": "Succeeded"}),
            pod("p", 2),
            pod("q", 1),
        ],
        {"p": "a", "q": None},
    ),
    "a template that names its node must fit it": (
        [ONE, node("b"), workload("Deployment", "web", pod("", 3, node="b"), replicas=2)],
        {"web-0": "b", "web-1": None},
    ),
    "a pod waits for the one that it must be near": (
        [
            ONE,
            node("b"),
            pod("p", affinity=peers("podAffinity", "db")),
            pod("db", labels={"app": "db"}, nodeSelector={HOSTNAME: "b"}),
        ],
        {"p": "b", "db": "b"},
    ),
    "a Deployment replaces its pods, and no others": (
        [
            ONE,
            stored(pod("x", 3, node="a", labels={"pod-template-hash": "5d"}), "ReplicaSet/web-5d"),
            stored(pod("y", 1, node="a", labels={"pod-template-hash": "5d"}), "ReplicaSet/web-api-5d"),
            workload("Deployment", "web", pod("", 1), replicas=4),
        ],
        {"web-0": "a", "web-1": "a", "web-2": "a", "web-3": None},
    ),
    "the output of kubectl get all counts each pod once": (
        [
            ONE,
            stored(pod("x", 4, node="a"), "ReplicaSet/web-5d"),
            stored(workload("ReplicaSet", "web-5d", pod("", 4)), "Deployment/web"),
            stored(workload("Deployment", "web", pod("", 4))),
        ],
        {"web-0": "a"},
    ),
    "a preempted pod goes elsewhere": (
        [ONE, node("b", 2), HIGH, pod("low", 2, node="a"), pod("p", 3, priorityClassName="high")],
        {"p": "a", "low": "b"},
    ),
    "another scheduler's pod is not preempted": (
        [ONE, HIGH, pod("low", 2, node="a", scheduler=None), pod("p", 3, priorityClassName="high")],
        {"p": None},
    ),
    "a policy among the files": (
        [ONE, policy(nodePools=[{"name": "all", "reserved": {"cpu": 1}}]), pod("p", 4), pod("q", 3)],
        {"p": None, "q": "a"},
    ),
    "a budget reads the namespace's labels": (
        [
            ONE,
            namespace("shop", {"team": "a"}),
            policy(
                budgets=[
                    {"name": "a", "namespaceSelector": {"matchLabels": {"team": "a"}}, "requests": {"cpu": 1}}
                ]
            ),
            workload("Job", "free", pod("", 2)),
            *(pod(name, 1, namespace="shop") for name in "pq"),
        ],
        {"free-0": "a", "p": "a", "q": None},
    ),
    "a StatefulSet's new claims get volumes": (
        [ONE, workload("StatefulSet", "db", volumeClaimTemplates=[claim_template("data")])],
        {"db-0": "a"},
    ),
    "a gang of 30 and 50 cores on nodes of 53 and 31": (
        [node("a", 53), node("b", 31), pod("p", 30, labels=gang("g", 2)), pod("q", 50, labels=gang("g", 2))],
        {"p": "b", "q": "a"},
    ),
    "a gang that does not fit holds nothing": (
        [ONE, workload("Job", "g", pod("", 2, labels=gang("g", 3)), parallelism=3), pod("lone", 4)],
        {"g-0": None, "g-1": None, "g-2": None, "lone": "a"},
    ),
    "interleaved gangs with room for one": (
        [ONE, *(pod(name, 2, labels=gang(name[0], 2)) for name in ("g1", "h1", "h2", "g2"))],
        {"g1": "a", "h1": None, "h2": None, "g2": "a"},
    ),
    "members beyond the minimum fit one by one": (
        [ONE, pod("big", 5, labels=gang("g", 2)), *(pod(name, 2, labels=gang("g", 2)) for name in "pqr")],
        {"big": None, "p": "a", "q": "a", "r": None},
    ),
    "a gang preempts as a whole": (
        [ONE, HIGH, pod("low", 3, node="a")]
        + [pod(name, 2, labels=gang("g", 2), priorityClassName="high") for name in "pq"],
        {"p": "a", "q": "a", "low": None},
    ),
    "a gang that cannot fit preempts nothing": (
        [ONE, HIGH, pod("low", 3, node="a")]
        + [pod(name, 3, labels=gang("g", 2), priorityClassName="high") for name in "pq"],
        {"p": None, "q": None},
    ),
}


@pytest.mark.parametrize("objects, expected", PLANS.values(), ids=PLANS)
def test_plans(plan, objects, expected):
    assert list(plan(objects).nodes.items()) == list(expected.items())


IN_GROUP = {"scheduling.x-k8s.io/pod-group": "g"}
GROUP = named("scheduling.x-k8s.io/v1alpha1", "PodGroup", "g", spec={"minMember": 3})
MESSAGES = {
    "no room": ([pod("p", 5)], "Unschedulable", "0/1 nodes are available: 1 Insufficient cpu."),
    "gated": ([pod("p", schedulingGates=[{"name": "a.b/quota"}])], "SchedulingGated", "a.b/quota"),
    "a short gang": (
        [GROUP, *(pod(name, 2, labels=IN_GROUP) for name in "pqr")],
        "Unschedulable",
        "2 of its minimum of 3 would",
    ),
    "a partial gang": (
        [GROUP, *(pod(name, labels=IN_GROUP) for name in "pq")],
        "WaitingForGangMembers",
        "of 3",
    ),
    "no PodGroup": ([pod("p", labels=IN_GROUP)], "InvalidGang", "PodGroup default/g was not found"),
}


@pytest.mark.parametrize("objects, reason, message", MESSAGES.values(), ids=MESSAGES)
def test_each_waiting_pod_says_why(plan, objects, reason, message):
    pods = plan([ONE, *objects]).pods.values()
    assert {(each["reason"], message in each["message"]) for each in pods} == {(reason, True)}


def test_a_preempted_pod_names_its_node_and_its_preemptor(plan):
    low = plan(PLANS["a preempted pod goes elsewhere"][0]).pods["low"]
    assert (low["movedFrom"], low["preemptedBy"]) == ("a", "default/p")


def test_least_fragmentation_sees_the_pods_still_to_come(plan):
    """Nothing but the last pod tells the first to leave the large node whole."""
    nodes = [node("a", 64, resources={GPU: 8}, labels={"model": "x"}), node("b", 64, resources={GPU: 12})]
    first, last = (
        pod("first", 1, requests={GPU: 4}),
        pod("last", 1, requests={GPU: 8}, nodeSelector={"model": "x"}),
    )
    packing = policy(strategy="LeastFragmentation")
    assert plan([*nodes, packing, first]).nodes == {"first": "a"}
    assert plan([*nodes, packing, first, last]).nodes == {"first": "b", "last": "a"}


def test_the_policy_flag_wins_over_the_files(plan, tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps(policy()))
    objects = PLANS["a policy among the files"][0]
    assert plan(objects, "--policy", tmp_path / "policy.json").nodes == {"p": "a", "q": None}


def test_the_same_input_gives_the_same_plan_however_it_is_saved(cli, tmp_path):
    nodes = [node(f"n{index}") for index in range(20)]
    apps = [workload("Deployment", "web", pod("", 1), replicas=25), pod("p", 2), pod("q", 9)]
    expected = cli("plan", nodes + apps, "-o", "json").stdout
    assert len({each["node"] for each in json.loads(expected)["pods"]}) == 21

    random.Random(0).shuffle(nodes)
    secret = named("v1", "Secret", "s")
    text = "---\n# Source: chart/empty.yaml\n---\n" + yaml.safe_dump_all([*apps, secret])
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved/app.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    result = cli("plan", "-f", tmp_path / "saved", "-f", "-", "-o", "json", stdin=yaml.safe_dump(nodes))
    assert result.stdout == expected
    assert result.stderr == "Skipped 1 object of other kinds: 1 Secret\n"


def test_text_lists_few_pods_and_sums_up_many(cli):
    few = cli("plan", [ONE, pod("p", 3), pod("q\x1b[2J", 3)], "-n", "shop").stdout
    assert [line.split() for line in few.splitlines()[:3]] == [
        ["NAMESPACE", "POD", "NODE"],
        ["default", "p", "a"],
        ["default", "q\\x1b[2J", "<none>"],
    ]
    assert few.endswith("  0/1 nodes are available: 1 Insufficient cpu.\n\n1 of 2 pods does not fit.\n")

    objects = [ONE, workload("Deployment", "web", pod("", "100m"), replicas=50)]
    many = cli("plan", objects, "-n", "shop").stdout
    assert many.splitlines()[1].split() == ["shop", "Deployment/web", "40/50", "a", "(40)"]
    assert "shop/web-40 and 9 more of Deployment/web:" in many
    assert "web-49" in cli("plan", objects, "--show-pods").stdout


REFUSALS = {
    "no input": ([], "pass -f FILE, --from-cluster, or both"),
    "no node": ([[pod("p")]], "the files hold no Node"),
    "no cluster": (["--from-cluster"], "cannot use the kubeconfig"),
    "a misspelt field": (
        [[ONE, pod("p", nodeSelecter={"a": "b"})]],
        "input-0.json:1, item 2: Pod p: spec.nodeSelecter: unknown field. Did you mean nodeSelector?",
    ),
    "a bad quantity": (
        [[ONE, pod("p", memory="1GB")]],
        "Pod p: spec.containers[0].resources.requests.memory",
    ),
    "an unknown class": ([[ONE, pod("p", priorityClassName="x")]], "no PriorityClass named 'x'"),
    "out of a LimitRange": (
        [[ONE, limit_range({"max": {"cpu": 1}}), pod("p", limits={"cpu": 2})]],
        "at most 1",
    ),
    "on an unknown node": ([[ONE, pod("p", node="b")]], "there is no node 'b'"),
    "too many replicas": ([[ONE, workload("Deployment", "web", replicas=2**31 - 1)]], "limit of 150,000"),
    "a bad policy": ([[ONE, policy(strategy="Tight")]], "strategy"),
    "draining an unknown node": ([[node("worker-1")], "--drain", "worker1"], "Did you mean worker-1?"),
    "losing an unknown zone": ([[ONE], "--lose-zone", "z"], "there is no zone 'z'"),
    "copying an unknown node": ([[ONE, pod("p")], "--add-nodes-like", ""], "there is no node ''"),
}


@pytest.mark.parametrize("arguments, message", REFUSALS.values(), ids=REFUSALS)
def test_bad_input_is_exit_status_2(cli, arguments, message):
    result = cli("plan", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


WARNINGS = {
    "thousandths of a byte": ([ONE, pod("p", memory="100m")], "Did you mean 100Mi?"),
    "no pod slots": ([node("a", pods=None), pod("p")], "for want of status.allocatable.pods"),
    "no pods": ([ONE], "the files hold no pod"),
    "another's policy": ([ONE, pod("p"), policy("other")], "ignored, since the scheduler's name is loadline"),
}


@pytest.mark.parametrize("objects, warning", WARNINGS.values(), ids=WARNINGS)
def test_warnings(plan, objects, warning):
    assert warning in plan(objects).stderr


def test_one_flag_takes_several_files_in_their_order(plan, tmp_path):
    files = {"nodes": ONE, "first": pod("first", 3), "second": pod("second", 3)}
    for name, obj in files.items():
        (tmp_path / name).write_text(json.dumps(obj))
    planned = plan("-f", *(tmp_path / name for name in files), "-n", "shop", [pod("third", 3)])
    assert list(planned.nodes.items()) == [("first", "a"), ("second", None), ("third", None)]
