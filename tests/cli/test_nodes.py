"""`loadline nodes`, on files and on a real API server."""

import json
import random

import pytest
import yaml

from scheduler.analysis.overview.loads import node_views, slots_by_name
from scheduler.analysis.overview.objections import refused_pods
from tests.support.accounts import account, edited_kubeconfig, rule
from tests.support.engine import World
from tests.support.objects import node, pod, policy
from tests.support.workloads import workload

GI, MI = 2**30, 2**20
GPU, LICENCE = "nvidia.com/gpu", "example.com/license"
NO_HARDCAP = {"conditions": [{"type": "Ready", "status": "True", "message": "CPU hardcapping unsupported"}]}


def owned_by(kind, name):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "u-1", "controller": True}
    return {"ownerReferences": [owner]}


def started(minute):
    return {"phase": "Running", "startTime": f"2026-01-01T00:{minute:02}:00Z"}


SCENE = [
    node("a", "4", "8Gi", pods=10),
    node("b", "8", "16Gi", resources={GPU: 4}, unschedulable=True),
    pod("logs", "400m", "512Mi", limits={"memory": "1Gi"}, node="a", metadata=owned_by("DaemonSet", "logs")),
    pod("web", "1600m", "3584Mi", limits={"cpu": "2600m", "memory": "9Gi"}, node="a"),
    pod("train", "2", "4Gi", requests={GPU: 3}, node="b", scheduler="default-scheduler"),
    pod("done", "4", "4Gi", node="b", status={"phase": "Succeeded"}),
    pod("waiting", "1", "1Gi"),
]


def load(allocatable, requests, limits, add_ons=0, unbounded=0):
    fields = ("allocatable", "requests", "limits", "addOns", "unboundedPods")
    return dict(zip(fields, (allocatable, requests, limits, add_ons, unbounded), strict=True))


@pytest.fixture
def nodes(cli):
    def run(*arguments):
        result = cli("nodes", *arguments, "-o", "json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run


@pytest.fixture
def policy_flag(tmp_path):
    def write(**spec):
        file = tmp_path / "policy.yaml"
        file.write_text(yaml.safe_dump(policy(**spec)))
        return f"--policy={file}"

    return write


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_figures(nodes):
    report = nodes(SCENE)
    assert report["nodes"] == [
        {
            "name": "a",
            "pool": None,
            "cordoned": False,
            "notReady": False,
            "memoryAtRisk": True,
            "resources": {
                "cpu": load(4000, 2000, 3000, add_ons=400, unbounded=1),
                "memory": load(8 * GI, 4 * GI, 10 * GI, add_ons=512 * MI),
                "pods": load(10, 2, 2, add_ons=1),
            },
        },
        {
            "name": "b",
            "pool": None,
            "cordoned": True,
            "notReady": False,
            "memoryAtRisk": False,
            "resources": {
                "cpu": load(8000, 2000, 2000, unbounded=1),
                "memory": load(16 * GI, 4 * GI, 4 * GI, unbounded=1),
                "pods": load(110, 1, 1),
                GPU: load(4, 3, 3),
            },
        },
    ]
    assert report["total"]["memory"] == load(24 * GI, 8 * GI, 14 * GI, add_ons=512 * MI, unbounded=1)
    assert report["total"][GPU] == load(4, 3, 3)
    assert report["sharedLimits"] == report["refusedPods"] == []


def test_text(cli):
    result = cli("nodes", SCENE)
    assert rows(result.stdout)[:4] == [
        "NODE RESOURCE LOAD REQUESTS LIMITS ALLOCATABLE ADD-ONS NOTES",
        "a cpu [@@########=====.....] 2 (50%) 3 (75%) 4 0.4 (10%) 1 unbounded",
        "a memory [@#########==========> 4Gi (50%) 10Gi (125%) 8Gi 512Mi (6%) at risk",
        "a pods [@@##................] 2 (20%) - 10 1 (10%)",
    ]
    assert "b pods [#...................] 1 (0%) - 110 0 (0%) cordoned" in rows(result.stdout)
    assert rows(result.stdout)[-3:] == [
        "1 node at risk of running out of memory:",
        "a: limits 10Gi (125%), allocatable 8Gi",
        "1 pod without a memory limit can use more than is shown.",
    ]
    assert result.stdout.isascii() and result.stderr == ""


def test_yaml_says_what_json_does(cli, nodes):
    assert yaml.safe_load(cli("nodes", SCENE, "-o", "yaml").stdout) == nodes(SCENE)


@pytest.mark.parametrize(
    ("limit", "shown", "at_risk"),
    [
        (8 * GI - 1, "[###################.] 8Gi (99%)", False),
        (8 * GI, "[####################] 8Gi (100%)", False),
        (8 * GI + 1, "[####################> 8Gi (101%)", True),
    ],
)
def test_only_a_full_node_looks_full(cli, nodes, limit, shown, at_risk):
    objects = [node("a"), pod("p", limits={"memory": limit}, node="a")]
    assert rows(cli("nodes", objects).stdout)[2].startswith(f"a memory {shown}")
    assert nodes(objects)["nodes"][0]["memoryAtRisk"] is at_risk


def test_a_device_that_the_node_lost_is_shown(cli):
    text = cli("nodes", [node("a"), pod("p", requests={GPU: 1}, node="a")]).stdout
    assert f"a {GPU} [####################> 1 1 0 0 overcommitted" in rows(text)


def test_sums_do_not_wrap(nodes):
    pods = [pod(f"p{i}", memory="1", limits={"memory": "5E"}, node="a") for i in range(3)]
    (only,) = nodes([node("a"), *pods])["nodes"]
    assert only["resources"]["memory"]["limits"] == 15 * 10**18 and only["memoryAtRisk"]


@pytest.mark.parametrize(
    ("arguments", "shown"), [(["b"], ["b"]), (["node/b", "a", "b"], ["b", "a"]), (["--at-risk"], ["a"])]
)
def test_choosing_nodes(nodes, arguments, shown):
    assert [each["name"] for each in nodes(SCENE, *arguments)["nodes"]] == shown


def test_nothing_to_show(cli):
    result = cli("nodes", SCENE, "b", "--at-risk")
    assert (result.exit_code, result.stdout) == (0, "")
    assert result.stderr == "No node is at risk of running out of memory\n"


def test_long_lists_are_cut_worst_first(cli):
    objects = [node(f"n{i}") for i in range(23)]
    objects += [pod(f"p{i}", memory="1Gi", limits={"memory": f"{9 + i}Gi"}, node=f"n{i}") for i in range(23)]
    tail = rows(cli("nodes", objects).stdout)[-21:]
    assert tail[0].startswith("n22: limits 31Gi") and tail[-1] == "and 3 more, which --at-risk lists"


def test_a_dump_with_its_workloads_keeps_its_pods(cli, nodes):
    running = pod("logs-x", "1", node="a", labels={"app": "logs"}, metadata=owned_by("DaemonSet", "logs"))
    objects = [node("a"), workload("DaemonSet", "logs"), workload("Deployment", "web", replicas=9), running]
    assert nodes(objects)["total"]["cpu"] == load(4000, 1000, 1000, add_ons=1000, unbounded=1)
    assert "Making no pods for 2 workloads" in cli("nodes", objects).stderr


def test_a_pod_on_an_unknown_node_draws_a_warning(cli):
    result = cli("nodes", [node("a"), pod("p", "1", node="gone")])
    assert "leaving out 1 pod on 'gone'" in result.stderr and "gone" not in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([[node("worker-1")], "worker1"], "there is no node 'worker1'. Did you mean worker-1?"),
        ([[pod("p")]], "the files hold no Node"),
        ([[node("a", cpu="lots")]], "'lots' is not a quantity"),
        ([], "no-kubeconfig"),
    ],
)
def test_bad_input(cli, arguments, message):
    result = cli("nodes", *arguments)
    assert result.exit_code == 2 and message in result.stderr and result.stdout == ""


def test_text_cannot_steer_the_terminal(cli):
    result = cli("nodes", [node("a", resources={"x/\x1b[2J": 1})])
    assert "\x1b" not in result.output and "x/\\x1b[2J" in result.output


def pool(**rules):
    return {"nodePools": [{"name": "all", **rules}]}


def alike(*names, **spec):
    """On node `a`, started in this order."""
    return [pod(name, node="a", status=started(minute), **spec) for minute, name in enumerate(names)]


LOGS = pod("logs", "1", "1Gi", node="a", status=started(59), metadata=owned_by("DaemonSet", "logs"))
POLICY_CASES = {
    "no rule": ({}, alike("x", "y", cpu="2"), {}),
    "the latest to start goes over the ratio": (
        pool(maxLimitRatio={"memory": 1}),
        alike("z", "y", "x", memory="1Gi", limits={"memory": "4Gi"}),
        {"x": "MaxLimitRatio"},
    ),
    "a refused pod takes no room": (
        pool(maxLimitRatio={"cpu": 1}),
        [*alike("big", cpu="1", limits={"cpu": 5}), pod("small", "1", limits={"cpu": 4}, node="a")],
        {"big": "MaxLimitRatio"},
    ),
    "a missing limit": (
        pool(maxLimitRatio={"memory": 2}, missingLimits="Refuse"),
        [*alike("x", memory="1Gi"), LOGS],
        {"x": "MaxLimitRatio"},
    ),
    "add-ons go first": (pool(podsPerCore=1), [*alike(*"wxyz"), LOGS], {"z": "PodsPerCore"}),
    "priority goes before age": (
        pool(reserved={"cpu": "1"}),
        [*alike("old", cpu="2"), pod("urgent", "2", node="a", priority=9, metadata={"uid": "1"})],
        {"old": "Reserved"},
    ),
    "room for a DaemonSet in the files": (
        {"reserveForDaemonSets": True},
        [*alike("x", "y", cpu="2"), workload("DaemonSet", "logs", pod("logs", limits={"cpu": 1}))],
        {"y": "ReserveForDaemonSets"},
    ),
    "no hardcap": (
        {"requireCPUHardcap": True},
        [node("soft", status=NO_HARDCAP), pod("x", limits={"cpu": 1}, node="soft"), pod("y", node="soft")],
        {"x": "RequireCPUHardcap"},
    ),
    "a budget spans nodes": (
        {"budgets": [{"name": "all", "requests": {"cpu": 3}}]},
        [node("b"), *alike("x", cpu="2"), pod("y", "2", node="b")],
        {"y": "Budgets"},
    ),
    "a cluster resource": (
        {"clusterResources": {LICENCE: 5}},
        alike("x", "y", "z", requests={LICENCE: 2}),
        {"z": "ClusterResources"},
    ),
    "a waiting pod that only the policy keeps out": (
        pool(reserved={"cpu": "1"}),
        [pod("held", "4"), pod("too-large", "5"), pod("fits", "3")],
        {"held": "Reserved"},
    ),
}


@pytest.mark.parametrize(("spec", "objects", "expected"), POLICY_CASES.values(), ids=POLICY_CASES)
def test_what_a_policy_would_refuse(nodes, policy_flag, spec, objects, expected):
    refused = nodes([node("a"), *objects], policy_flag(**spec))["refusedPods"]
    assert {each["name"]: each["reasons"][0]["rule"] for each in refused} == expected


def test_a_policy_in_text_and_in_data(cli, nodes, policy_flag):
    budgets = [{"name": "team", "requests": {"cpu": 10}}]
    flag = policy_flag(**pool(maxLimitRatio={"memory": 1}), budgets=budgets, clusterResources={LICENCE: 5})
    message = (
        "would exceed the memory limit ratio of pool all: memory limits would total 10Gi, and 8Gi is allowed"
    )
    report = nodes(SCENE, flag)
    reasons = [{"rule": "MaxLimitRatio", "message": message}]
    assert report["refusedPods"][0] == {
        "namespace": "default",
        "name": "web",
        "node": "a",
        "reasons": reasons,
    }
    assert report["sharedLimits"] == [
        {"budget": "team", "resource": "cpu", "requests": 4000, "limit": 10000},
        {"budget": None, "resource": LICENCE, "requests": 0, "limit": 5},
    ]
    assert report["nodes"] == [each | {"pool": "all"} for each in nodes(SCENE)["nodes"]]
    assert nodes(SCENE, flag, "b")["refusedPods"] == []
    text = rows(cli("nodes", SCENE, flag).stdout)
    assert "team cpu [########............] 4 (40%) 10" in text
    assert text[-4] == "The policy would refuse 2 pods (MaxLimitRatio 2). It evicts none."
    assert text[-2] == f"default/web a {message}" and text[-1].startswith("default/waiting (waiting) ")


@pytest.mark.parametrize("seed", range(10))
def test_a_policy_refuses_nothing_that_was_placed_under_it(seed):
    rng = random.Random(seed)
    rules = pool(maxLimitRatio={"cpu": 1.5}, podsPerCore=1, reserved={"cpu": "500m"})
    world = World(*(node(f"n{i}", rng.randint(2, 8)) for i in range(6)))
    world.add(policy(**rules, budgets=[{"name": "all", "requests": {"cpu": 14}}]))
    world.add(
        *(pod(f"p{i}", f"{rng.randint(1, 9)}00m", limits={"cpu": rng.randint(1, 3)}) for i in range(40))
    )
    assert world.run()
    cluster = world.cluster
    before = node_views(cluster, slots_by_name(cluster))
    refused = refused_pods(world.engine)
    assert refused and all(each.node is None and each.name in world.waits for each in refused)
    world.add(policy(**pool(maxLimitRatio={"cpu": 1}, reserved={"cpu": "1500m"})))
    assert any(each.node for each in refused_pods(world.engine))
    assert node_views(cluster, slots_by_name(cluster)) == before


def test_a_live_cluster_reads_as_its_files_do(cli, nodes, cluster, tmp_path):
    cluster.create_all(SCENE)
    token = account(cluster, "reader", rule("list"))
    flag = f"--kubeconfig={edited_kubeconfig(cluster.kubeconfig, user={'token': token})}"
    dump = tmp_path / "dump.yaml"
    dump.write_text(cluster.kubectl("get", "nodes,pods", "-A", "-o", "yaml").stdout)
    assert nodes(flag) == nodes("-f", dump) == nodes(SCENE)
    both = nodes([node("new")], "--from-cluster", flag)
    assert [each["name"] for each in both["nodes"]] == ["a", "b", "new"]
