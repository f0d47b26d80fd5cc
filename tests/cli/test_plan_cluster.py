"""`plan --from-cluster` against the real API server, as a user who may only read."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support import devices
from tests.support.accounts import account, edited_kubeconfig, rule
from tests.support.objects import ZONE, namespace, node, pod, policy, priority_class
from tests.support.waiting import wait_until
from tests.support.workloads import (
    autoscaler,
    claim_template,
    gang,
    limit_range,
    named,
    peers,
    runtime_class,
    workload,
)

POLICY_CRD = Path(__file__).parents[2] / "manifests/base/policy-crd.yaml"


def flags_of(cluster, name, *rules):
    token = account(cluster, name, *rules)
    return ["--from-cluster", "--kubeconfig", edited_kubeconfig(cluster.kubeconfig, user={"token": token})]


@pytest.fixture
def reader(cluster):
    return flags_of(cluster, "reader", rule("list get"))


def test_the_clusters_defaults_and_classes_apply_to_the_files(cluster, reader, plan):
    around = [limit_range({"defaultRequest": {"cpu": 1}}), runtime_class("vm", {"cpu": 1})]
    cluster.create_all([node("a", 6), pod("old", 2, node="a"), priority_class("high", 10), *around])
    late = pod("late", runtimeClassName="vm", priorityClassName="high")
    planned = plan([workload("Deployment", "web", replicas=3), late], *reader)
    assert planned.nodes == {"web-0": "a", "web-1": "a", "web-2": None, "late": "a"}
    assert planned.stderr == ""
    assert cluster.placements() == {"old": "a"}


def test_running_workloads_are_replaced_drained_and_added_to(cluster, reader, cli, plan, controller_manager):
    web = workload("Deployment", "web", pod("", 1), replicas=3)
    cluster.create_all([node("a"), web, workload("DaemonSet", "agent", pod("", 1))])
    controller_manager("deployment-controller", "replicaset-controller", "daemonset-controller")
    wait_until(lambda: len(cluster.placements()) == 4, "the controllers' pods")
    for name in cluster.placements():
        cluster.bind(name, "a")

    del web["spec"]["replicas"]
    planned = plan([web], *reader)
    assert planned.nodes == {"web-0": "a", "web-1": "a", "web-2": "a"}
    assert "replace 3 pods" in planned.stderr
    web["spec"]["replicas"] = 10
    assert len(plan([web], *reader).waiting) == 7
    assert plan([web], *reader, "--add-nodes-like", "a").added == 3

    cluster.create(autoscaler("web", 2, 5))
    assert len(plan([web], *reader).nodes) == 5
    assert plan(*reader, "--autoscale", "max").nodes == {"web-3": None, "web-4": None}
    assert plan([pod("p", 1)], *reader, "--autoscale", "min").nodes == {"p": "a"}
    told = json.loads(cli("explain", "deploy/web", *reader, "-o", "json").stdout)
    assert (told["outcome"], told["notes"][-1]) == ("Bound", "Deployment/web has 3 pods, with 0 waiting.")

    cluster.create(node("b", 2))
    drained = plan(*reader, "--drain", "a")
    assert list(drained.nodes.values()) == ["b", "b", None]
    assert {each["movedFrom"] for each in drained.pods.values()} == {"a"}


def test_a_claim_holds_a_replaced_pod_to_its_volumes_zone(cluster, reader, plan):
    in_zone = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["z1"]}]}
    disk = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": "disk.example.com", "volumeHandle": "1"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}},
    }
    claim = named(
        "v1", "PersistentVolumeClaim", "data-db-0", spec=claim_template("", volumeName="disk")["spec"]
    )
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    nodes = [node("a", 2, labels={ZONE: "z1"}), node("b", 64, labels={ZONE: "z2"})]
    cluster.create_all([*nodes, named("v1", "PersistentVolume", "disk", spec=disk), claim])
    db = [workload("StatefulSet", "db", pod("", 1), volumeClaimTemplates=[claim_template("data")])]
    assert plan(db, *reader).nodes == {"db-0": "a"}
    assert "node affinity" in plan(db, *reader, "--lose-zone", "z1").pods["db-0"]["message"]


def test_files_complete_a_gang_that_waits_in_the_cluster(cluster, reader, plan):
    cluster.create_all([node("a"), pod("first", 1, labels=gang("g", 2)), pod("other", 3)])
    second = [pod("second", 1, labels=gang("g", 2))]
    assert plan(second, *reader).nodes == {"second": "a", "first": "a"}
    assert plan([pod("new", 2)], *reader, "--pending").nodes == {"first": None, "other": "a", "new": None}


def test_a_namespace_in_the_files_keeps_its_labels_and_so_its_budget(cluster, reader, plan):
    cluster.create_all([node("a"), namespace("shop", {"team": "a"})])
    budget = {"name": "a", "namespaceSelector": {"matchLabels": {"team": "a"}}, "requests": {"cpu": 1}}
    planned = plan([namespace("shop"), policy(budgets=[budget]), pod("p", 2, namespace="shop")], *reader)
    assert planned.pods["p"]["reason"] == "SharedLimitReached"


def test_the_clusters_policy_applies(cluster, reader, plan):
    cluster.install_crd(yaml.safe_load(POLICY_CRD.read_text()))
    cluster.create_all([node("a"), policy(nodePools=[{"name": "all", "reserved": {"cpu": "1"}}])])
    assert plan([pod("p", 4)], *reader).nodes == {"p": None}
    assert plan([pod("p", 4)], *reader, "--scheduler-name", "other").nodes == {"p": "a"}


def test_missing_permissions_are_named(cluster, cli, plan):
    cluster.create(node("a"))
    planned = plan([pod("p")], *flags_of(cluster, "narrow", rule("list", "nodes pods")))
    assert planned.nodes == {"p": "a"}
    assert "no permission to list" in planned.stderr and "limitranges" in planned.stderr
    assert {"LimitRange/", "ResourceQuota/"} <= set(planned.not_counted)

    result = cli("plan", [pod("p")], *flags_of(cluster, "blind", rule("list", "pods")))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "nodes" in result.stderr


def test_the_clusters_devices_are_read_and_missed_only_by_pods_with_claims(cluster, reader, plan):
    offered = [devices.device_class(), devices.resource_slice("a", 2), devices.claim_template("one")]
    claiming = devices.using(templates=["one"])
    cluster.create_all([node("a"), *offered])
    narrow = flags_of(cluster, "narrow", rule("list", "nodes pods"))
    kinds = {"DeviceClass/", "ResourceSlice/", "ResourceClaim/", "ResourceClaimTemplate/"}
    planned = plan([pod("p")], *narrow)
    assert kinds.isdisjoint(planned.not_counted) and "resourceslices" not in planned.stderr

    cluster.create(pod("waiting", **claiming))
    planned = plan([workload("Deployment", "web", pod("", **claiming), replicas=2)], *reader, "--pending")
    assert planned.nodes == {"waiting": "a", "web-0": "a", "web-1": None}
    assert (planned.not_counted, planned.stderr) == ([], "")
    # This server does not serve DeviceTaintRules, so it has none to hide.
    assert {
        each
        for each in plan([pod("p")], *narrow).not_counted
        if each.startswith(("Dev", "ResourceS", "ResourceC"))
    } == kinds


def test_run_does_what_plan_said(cluster, reader, plan, loadline, tmp_path):
    """The nodes differ enough for no two to tie, since a tie is settled by chance."""
    (tmp_path / "policy.json").write_text(
        json.dumps(policy(nodePools=[{"name": "all", "maxLimitRatio": {"memory": 1}}]))
    )
    apart = {"labels": {"app": "web"}, "affinity": peers("podAntiAffinity", "web")}
    cluster.create_all([node("s", 4, "8Gi"), node("m", 16, "32Gi"), node("l", 64, "128Gi")])
    cluster.create(priority_class("high", 10))
    for each in [
        *(pod(f"a-web-{index}", 2, "4Gi", **apart) for index in range(4)),
        *(pod(f"b-gang-{cpu}", cpu, "1Gi", labels=gang("g", 2)) for cpu in (12, 30)),
        pod("c-greedy", "100m", "1Gi", limits={"memory": "127Gi"}),
        pod("d-large", 40),
        pod("e-urgent", 24, "48Gi", priorityClassName="high"),
    ]:
        cluster.create(each)
    planned = plan(*reader, "--policy", tmp_path / "policy.json")
    assert planned.waiting == ["a-web-3", "c-greedy", "d-large"]

    loadline("--policy", tmp_path / "policy.json")
    for name, each in planned.pods.items():
        if each["node"]:
            assert cluster.wait_bound(name) == each["node"], name
        else:
            cluster.wait_unschedulable(name, containing=each["message"])
