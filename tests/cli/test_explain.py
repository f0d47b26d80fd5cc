"""`loadline explain` on files."""

import json

import pytest
import yaml

from tests.support.objects import (
    HOSTNAME,
    REQUIRED,
    ZONE,
    container,
    gang_labels,
    node,
    pod,
    policy,
    priority_class,
)
from tests.support.workloads import stored, workload

GANG, MINIMUM = "pod-group.scheduling.sigs.k8s.io/name", "pod-group.scheduling.sigs.k8s.io/min-available"
GPU = "example.com/gpu"


def tainted(name, key, value="", **fields):
    return node(name, taints=[{"key": key, "value": value, "effect": "NoSchedule"}], **fields)


def members(count, minimum, cpu="3", **spec):
    return [
        pod(f"w{index}", cpu, labels={GANG: "train", MINIMUM: str(minimum)}, **spec) for index in range(count)
    ]


BUSY = [
    node("a"),
    node("b"),
    tainted("gpu", "dedicated", "ml", memory="1Gi"),
    pod("on-a", "2600m", node="a"),
    pod("on-b", "3", node="b"),
]


@pytest.fixture
def explained(cli):
    def run(objects, *arguments, status):
        result = cli("explain", objects, *arguments, "-o", "json")
        assert result.exit_code == status, result.output
        return json.loads(result.stdout)

    return run


def test_the_text_for_a_pod_that_does_not_fit(cli):
    result = cli("explain", [*BUSY, pod("report", "2", "2Gi")])
    assert result.exit_code == 1
    assert result.stdout == (
        "Pod default/report fits none of the 3 nodes.\n"
        "It requests 2 CPU, 2Gi memory.\n"
        "\n"
        "Why no node takes it:\n"
        "  2 nodes: a, b (figures for a)\n"
        "    - needs 2 CPU, 1.4 free\n"
        "  1 node: gpu\n"
        "    - has taint dedicated=ml:NoSchedule\n"
        "    - needs 2Gi memory, 1Gi free\n"
        "\n"
        "Nearest misses:\n"
        "  NODE   WHY NOT\n"
        "  a      needs 2 CPU, 1.4 free\n"
        "  b      needs 2 CPU, 1 free\n"
        "  gpu    has taint dedicated=ml:NoSchedule; needs 2Gi memory, 1Gi free\n"
        "\n"
        "Any one of these would make it fit:\n"
        "  - Lower the CPU request from 2 to 1.4. It then fits a.\n"
        "  - Tolerate the taint dedicated=ml:NoSchedule, and lower the memory request from 2Gi to 1Gi. "
        "It then fits gpu.\n"
    )


def test_the_data_has_every_reason_or_every_score(explained, cli):
    objects = [*BUSY, pod("web", "1200m", "2Gi")]
    told = explained(objects, status=0)
    assert (told["outcome"], told["node"], told["requests"]) == ("Fits", "a", {"cpu": 1200, "memory": 2**31})
    fits, _, refused = told["nodes"]
    # 5% of the CPU and 72% of the memory stay free, counting 200Mi for the pod that requests none.
    assert (fits["name"], fits["feasible"], fits["reasons"]) == ("a", True, [])
    assert (fits["scores"]["NodeResourcesFit"], fits["scores"]["TaintToleration"]) == (38, 300)
    assert fits["total"] == sum(fits["scores"].values())
    assert refused == {
        "name": "gpu",
        "feasible": False,
        "reasons": ["node(s) had untolerated taint(s)", "Insufficient memory"],
        "details": ["has taint dedicated=ml:NoSchedule", "needs 2Gi memory, 1Gi free"],
        "scores": {},
        "total": None,
    }
    assert yaml.safe_load(cli("explain", objects, "-o", "yaml").stdout) == told


def test_scores_are_shown_for_the_leaders_or_for_all(cli):
    objects = [*(node(f"ip-10-0-0-{index}.internal") for index in range(7)), pod("web", "1", "2Gi")]
    text = cli("explain", objects).stdout
    assert ["NodeResourcesFit", *["75"] * 5] in [line.split() for line in text.splitlines()]
    assert "(5) ip-10-0-0-" in text
    assert "7 nodes tie for the lead" in text
    everything = cli("explain", objects, "--all-nodes").stdout
    assert sum(line.startswith("  ip-10") for line in everything.splitlines()) == 7


def test_many_kinds_of_refusal_are_cut_short_unless_all_are_asked_for(cli):
    objects = [*(tainted(f"n{index}", f"team{index}") for index in range(10)), pod("web")]
    assert "2 more nodes for other reasons" in cli("explain", objects).stdout
    assert cli("explain", objects, "--all-nodes").stdout.count("has taint team") == 10


RATIO = {"name": "all", "maxLimitRatio": {"memory": 1.5}}
NO_HARDCAP = {"conditions": [{"type": "Ready", "status": "True", "message": "CPU hardcapping unsupported"}]}
APART = {"podAntiAffinity": {REQUIRED: [{"labelSelector": {}, "topologyKey": HOSTNAME}]}}
SUGGESTIONS = {
    "the largest container gives way": (
        [node("a"), pod("p", containers=[container("app", "6"), container("proxy", "500m")])],
        ["Lower the CPU request from 6 to 3.5 in container app"],
    ),
    "an init container sets the total": (
        [node("a"), pod("p", "1", initContainers=[container("load", "5")])],
        ["Lower the CPU request from 5 to 4 in container load"],
    ),
    "a pod-level request": (
        [node("a"), pod("p", "1", resources={"requests": {"cpu": "6"}})],
        ["Lower the CPU request from 6 to 4 in the pod"],
    ),
    "a counted resource keeps its limit equal": (
        [node("a", resources={GPU: 2}), pod("p", requests={GPU: 4})],
        [f"Lower the {GPU} request and limit from 4 to 2"],
    ),
    "huge pages stay whole": (
        [node("a", resources={"hugepages-1Gi": "2560Mi"}), pod("p", "1", requests={"hugepages-1Gi": "4Gi"})],
        ["Lower the hugepages-1Gi request and limit from 4Gi to 2Gi"],
    ),
    "a request beyond any sum": (
        [node("a"), pod("p", memory="50E")],
        ["Lower the memory request from 43.4Ei to 8Gi"],
    ),
    "never down to nothing": ([node("a"), pod("p", requests={GPU: 1})], []),
    "a label on either side": (
        [node("a"), pod("p", nodeSelector={"disk": "ssd"})],
        ["Remove disk=ssd from the nodeSelector", "Label node a with disk=ssd"],
    ),
    "a zone is not a label to hand out": (
        [node("a"), pod("p", nodeSelector={ZONE: "x"})],
        [f"Remove {ZONE}=x from the nodeSelector"],
    ),
    "a label that the node has is left alone": (
        [node("a", labels={"disk": "hdd"}), pod("p", nodeSelector={"disk": "ssd"})],
        ["Change the nodeSelector disk from ssd to hdd"],
    ),
    "a broken node is not to be tolerated": ([tainted("a", "node.kubernetes.io/not-ready"), pod("p")], []),
    "the control plane is a last resort": (
        [tainted("a", "node-role.kubernetes.io/control-plane"), tainted("b", "batch"), pod("p")],
        ["Tolerate the taint batch:NoSchedule"],
    ),
    "a cordon and its taint": (
        [tainted("a", "node.kubernetes.io/unschedulable", unschedulable=True), pod("p")],
        ["Uncordon node a"],
    ),
    "anti-affinity": (
        [node("a"), pod("other", node="a"), pod("p", affinity=APART)],
        ["Make the required podAntiAffinity a preferred one"],
    ),
    "a limit and not the request": (
        [node("a"), policy(nodePools=[RATIO]), pod("p", memory="1Gi", limits={"memory": "16Gi"})],
        ["Lower the memory limit from 16Gi to 12Gi"],
    ),
    "a missing limit": (
        [node("a"), policy(nodePools=[RATIO | {"missingLimits": "Refuse"}]), pod("p", "1")],
        ["Give every container a memory limit (its request, or else 128Mi)"],
    ),
    "a limit that cannot be enforced": (
        [node("a", status=NO_HARDCAP), policy(requireCPUHardcap=True), pod("p", limits={"cpu": "1"})],
        ["Remove the CPU limit"],
    ),
    "a budget": (
        [node("a"), policy(budgets=[{"name": "team", "requests": {"cpu": "1500m"}}]), pod("p", "2")],
        ["Lower the CPU request from 2 to 1.5", "Raise the cpu of budget team from 1.5 to 2"],
    ),
    "a budget and a supply, for a gang": (
        [
            node("a", "8"),
            policy(budgets=[{"name": "team", "requests": {"pods": 1}}], clusterResources={GPU: 1}),
            *(pod(f"m{i}", requests={GPU: 1}, labels=gang_labels("g", 2)) for i in range(2)),
        ],
        [
            f"Raise the cluster's supply of {GPU} from 1 to 2, and raise the pods of budget team from 1 to 2",
            "Lower the gang's minimum to 1",
        ],
    ),
    "the taint of the node that it asks for": (
        [
            node("compute"),
            tainted("gpu", "gpu", labels={"pool": "gpu"}),
            pod("p", nodeSelector={"pool": "gpu"}),
        ],
        [
            "Tolerate the taint gpu:NoSchedule",
            "Remove pool=gpu from the nodeSelector",
            "Label node compute with pool=gpu",
        ],
    ),
    "two taints of the node that it asks for": (
        [
            node("compute", labels={"pool": "cpu"}),
            node(
                "gpu",
                labels={"pool": "gpu"},
                taints=[{"key": "gpu", "effect": each} for each in ("NoSchedule", "NoExecute")],
            ),
            pod("p", nodeSelector={"pool": "gpu"}),
        ],
        [
            "Tolerate the taint gpu:NoSchedule, and tolerate the taint gpu:NoExecute",
            "Change the nodeSelector pool from gpu to cpu",
        ],
    ),
    "a size in the units of the rest": (
        [node("a", memory="64G"), pod("p", memory="118G")],
        ["Lower the memory request from 109.9Gi to 59.5Gi"],
    ),
    "a gang": (
        [node("a"), tainted("b", "batch"), *members(2, 2)],
        [
            "In every waiting member, lower the CPU request from 3 to 2",
            "In every waiting member, tolerate the taint batch:NoSchedule",
            "Lower the gang's minimum to 1",
        ],
    ),
}


@pytest.mark.parametrize(("objects", "expected"), SUGGESTIONS.values(), ids=SUGGESTIONS)
def test_suggestions(explained, objects, expected):
    assert [each["text"] for each in explained(objects, status=1)["suggestions"]] == expected


HELD = {
    "a gang's spare member": ((4, 4, 4), 2, 9, "is held only by", ["from 9 to 12"]),
    "a gang that its smallest members can start": ((8, 4, 4), 2, 7, "which is held only by", ["from 7 to 8"]),
    "a gang that lacks members": ((4,), 2, 3, "1 of its 2 members, and is also held by", []),
}


@pytest.mark.parametrize(("sizes", "minimum", "limit", "words", "raises"), HELD.values(), ids=HELD)
def test_a_budget_that_holds_a_gangs_member_is_in_the_headline(
    explained, sizes, minimum, limit, words, raises
):
    pods = [pod(f"w{i}", cpu, labels=gang_labels("g", minimum)) for i, cpu in enumerate(sizes)]
    budget = policy(budgets=[{"name": "team", "requests": {"cpu": limit}}])
    told = explained([node("a", "16"), budget, *pods], f"w{len(sizes) - 1}", status=1)
    assert f"{words} the cpu of budget team" in told["summary"]
    assert [
        each["text"].partition("team ")[2] for each in told["suggestions"] if "Raise" in each["text"]
    ] == raises


HIGH = priority_class("high", 10)
GATE = {"schedulingGates": [{"name": "example.com/quota"}]}
FULL = [node("a"), pod("low", "3", node="a")]
ANSWERS = {
    "preempts": (
        [*FULL, HIGH, pod("p", "2", priorityClassName="high")],
        ("Preempts", 0),
        ["only by evicting", "1 pod would be evicted:\n  default/low", "fit with no eviction"],
    ),
    "may not evict another scheduler's pod": (
        [node("a"), pod("low", "3", node="a", scheduler=None), HIGH, pod("p", "2", priorityClassName="high")],
        ("Waits", 1),
        ["preemption=All allows that"],
    ),
    "preemption is off": (
        [*FULL, HIGH, policy(preemption="Never"), pod("p", "2", priorityClassName="high")],
        ("Waits", 1),
        ["the policy says preemption: Never"],
    ),
    "gated, and would fit": (
        [node("a"), pod("p", **GATE)],
        ("Gated", 1),
        ["scheduling gates: example.com/quota", "Without them, it fits the only node"],
    ),
    "gated, and would not": (
        [node("a"), pod("p", "5", **GATE)],
        ("Gated", 1),
        ["Without them, it does not fit", "none has more than 4 CPU", "from 5 to 4"],
    ),
    "a gated gang": ([node("a"), *members(2, 2, "1", **GATE)], ("Gated", 1), ["it fits with its gang"]),
    "a gang that fits": (
        [node("a"), node("b"), *members(2, 2)],
        ("Fits", 0),
        ["with its gang default/train"],
    ),
    "a gang that falls short": (
        [node("a"), node("b"), *members(3, 3)],
        ("Waits", 1),
        ["3 members must start together, and 2 would fit", "With 2 members placed, why no node takes w2"],
    ),
    "a gang with a gated member": (
        [node("a"), members(2, 2, "1")[0], members(2, 2, "1", **GATE)[1]],
        ("Waits", 1),
        ["has 1 of its 2 members", "scheduling gates do not count yet"],
    ),
    "a gang that preempts": (
        [*FULL, node("b"), HIGH, *members(2, 2, priorityClassName="high")],
        ("Preempts", 0),
        ["default/low"],
    ),
    "a missing PodGroup": (
        [node("a"), pod("p", labels={"scheduling.x-k8s.io/pod-group": "g"})],
        ("Waits", 1),
        ["PodGroup default/g was not found"],
    ),
    "an unknown resource": (
        [node("a"), pod("p", requests={GPU: 1})],
        ("Waits", 1),
        [f"No node offers any {GPU}"],
    ),
    "a claim that is missing": (
        [node("a"), pod("p", resourceClaims=[{"name": "x", "resourceClaimName": "x"}])],
        ("Waits", 1),
        ['cannot be placed: resourceclaim.resource.k8s.io "x" not found'],
    ),
    "the policy, for another scheduler's pod": (
        [
            node("a"),
            policy(nodePools=[RATIO]),
            pod("p", memory="1Gi", limits={"memory": "16Gi"}, scheduler=None),
        ],
        ("Waits", 1),
        [
            "only if Loadline is its extender",
            "policy: would exceed the memory limit ratio of pool all",
            "autoscaler",
        ],
    ),
    "a Deployment": (
        [node("a"), workload("Deployment", "web", replicas=3)],
        ("Fits", 0),
        ["the first of 3 pods of Deployment/web"],
    ),
}


@pytest.mark.parametrize(("objects", "ending", "phrases"), ANSWERS.values(), ids=ANSWERS)
def test_answers(cli, explained, objects, ending, phrases):
    outcome, status = ending
    assert explained(objects, status=status)["outcome"] == outcome
    text = cli("explain", objects).stdout
    assert [each for each in phrases if each not in text] == [], text


def test_a_member_beyond_the_minimum_is_judged_beside_the_others(explained):
    told = explained([node("a"), node("b"), *members(3, 2)], "w2", status=1)
    assert told["summary"] == "does not fit beside the 2 that would start gang default/train"
    assert [each["details"] for each in told["nodes"]] == [["needs 3 CPU, 1 free"]] * 2


def test_a_bound_pod_is_not_counted_against_itself(explained):
    told = explained(BUSY, "on-b", status=0)
    assert (told["outcome"], told["node"], told["suggestions"]) == ("Bound", "b", [])
    assert [each["name"] for each in told["nodes"] if each["feasible"]] == ["b"]


def test_a_bound_pod_that_would_now_be_refused(explained):
    told = explained([tainted("a", "batch"), pod("p", node="a")], "p", status=0)
    assert told["notes"] == ["It would not be placed there now: has taint batch:NoSchedule."]


def test_a_finished_pod_needs_no_node(explained):
    told = explained([node("a"), pod("p", node="a", status={"phase": "Succeeded"})], "p", status=0)
    assert (told["outcome"], told["summary"]) == ("Ended", "has succeeded, and needs no node")


def test_the_policy_flag_is_applied(cli, explained, tmp_path):
    file = tmp_path / "policy.json"
    file.write_text(json.dumps(policy(clusterResources={GPU: 1})))
    objects = [node("a"), pod("p", requests={GPU: 1})]
    explained(objects, status=1)
    assert explained(objects, "--policy", file, status=0)["node"] == "a"


def test_each_workload_is_explained_or_the_one_named(cli, explained):
    objects = [node("a"), workload("Deployment", "web"), workload("Job", "big", pod("big", "9"))]
    result = cli("explain", objects)
    assert result.exit_code == 1
    assert [line.split()[2] for line in result.stdout.splitlines() if line.startswith("Pod ")] == [
        "fits",
        "does",
    ]
    assert explained(objects, "deployment/web", status=0)["node"] == "a"


ERRORS = {
    "nothing to explain": ([], "name a pod, or pass -f FILE"),
    "no pod in the files": ([[node("a")]], "no pod that awaits a node"),
    "no nodes and no cluster": ([[pod("p")]], "kubeconfig"),
    "the wrong namespace": ([[node("a"), pod("p", namespace="shop")], "p"], "Did you mean shop/p?"),
    "several pods as data": (
        [[node("a"), pod("p"), pod("q")], "-o", "json"],
        "Name one of: default/p, default/q",
    ),
    "a misspelt field": ([[node("a"), pod("p", nodeSelecter={"a": "b"})]], "nodeSelecter"),
}


@pytest.mark.parametrize(("arguments", "message"), ERRORS.values(), ids=ERRORS)
def test_bad_input(cli, arguments, message):
    result = cli("explain", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("flags", [(), ("--all-nodes",)])
def test_text_from_the_cluster_cannot_steer_the_terminal(cli, flags):
    said = "\x1b]0;title\x07\n[red]forged line"
    condition = {"type": "PodScheduled", "status": "False", "message": said}
    waiting = pod("p", "9", status={"conditions": [condition]}, metadata={"uid": "1", "resourceVersion": "1"})
    text = cli("explain", [node("a"), waiting], *flags).stdout
    assert r"\x1b]0;title\x07\n[red]forged line" in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("on, reasons", [("a", 1), ("elsewhere", 2)])
def test_room_for_a_daemon_set_is_blamed_only_while_it_is_kept(cli, on, reasons):
    logs = [
        stored(pod("logs-x", 1, node=on), "DaemonSet/logs"),
        stored(workload("DaemonSet", "logs", pod("", 1))),
    ]
    scene = [node("a"), policy(reserveForDaemonSets=True), *logs, pod("p", 5)]
    (verdict,) = json.loads(cli("explain", "p", scene, "-o", "json").stdout)["nodes"]
    assert verdict["reasons"][0] == "Insufficient cpu" and len(verdict["reasons"]) == reasons
