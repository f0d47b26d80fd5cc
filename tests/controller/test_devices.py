"""`loadline run` writes device claims to a real API server, beside the real claim controller."""

import re
from contextlib import closing

import pytest

from scheduler.sandbox.control_plane import ControlPlane
from tests.support.cluster import Cluster
from tests.support.devices import (
    APISERVER_FLAGS,
    FINALIZER,
    GATES,
    allocated,
    asking,
    claim,
    claim_template,
    device,
    device_class,
    devices_of,
    option,
    resource_slice,
    taint_rule,
    using,
)
from tests.support.objects import gang_labels, node, pod, priority_class
from tests.support.proxy import WRITES, proxy  # noqa: F401
from tests.support.waiting import holds_for, wait_until
from tests.support.wipe import Wiper

ATTACHED = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}


@pytest.fixture(scope="module")
def gated():
    with ControlPlane(apiserver_flags=APISERVER_FLAGS) as plane, closing(Cluster(plane)) as cluster:
        wiper = Wiper(plane)
        plane.start_controller_manager("resourceclaim-controller", flags=[GATES])
        yield cluster, wiper


@pytest.fixture
def cluster(gated):
    cluster, wiper = gated
    wiper.wipe()
    cluster.create_all([node("a"), node("b"), device_class()])
    return cluster


def claim_of(cluster, name):
    return cluster.get("resourceclaims", name, "default")


def report(cluster, name, condition):
    """As the driver of the claim's device would."""
    (result,) = wait_until(
        lambda: claim_of(cluster, name)["status"].get("allocation", {}).get("devices", {}).get("results")
    )
    told = {
        "type": condition,
        "status": "True",
        "reason": "Test",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }
    status = {key: result[key] for key in ("driver", "pool", "device")} | {
        "conditions": [told | {"message": ""}]
    }
    cluster.patch("resourceclaims", f"{name}/status", {"status": {"devices": [status]}}, "default")


def test_a_template_claim_is_written_before_the_binding_and_freed_after_the_pod(cluster, proxy, loadline):  # noqa: F811
    cluster.create_all([resource_slice("a", 2), taint_rule("t", device="gpu-0"), claim_template("t")])
    loadline(kubeconfig=proxy.kubeconfig)
    uid = cluster.create(pod("first", **using(templates=["t"])))["metadata"]["uid"]
    assert cluster.wait_bound("first") == "a"
    (made,) = cluster.list("resourceclaims")
    assert devices_of(made) == ["a/gpu-1"] and made["metadata"]["finalizers"] == [FINALIZER]
    assert made["status"]["reservedFor"] == [{"resource": "pods", "name": "first", "uid": uid}]
    paths = [each.path for each in proxy.calls(WRITES) if re.search("resourceclaims|/pods/", each.path)]
    assert [each.rpartition("/")[2] for each in paths] == [made["metadata"]["name"], "status", "binding"]

    cluster.create(pod("second", **using(templates=["t"])))
    cluster.wait_unschedulable("second", containing="2 cannot allocate all claims. still not schedulable")
    cluster.patch("pods", "first/status", {"status": {"phase": "Succeeded"}}, "default")
    assert cluster.wait_bound("second") == "a"


def test_shares_shared_claims_and_a_claim_that_strands_its_pod(cluster, loadline):
    halved = [device("gpu", capacity={"memory": "40Gi"}, allowMultipleAllocations=True)]
    half = option(capacity={"memory": "20Gi"})
    members = [pod(f"g{index}", labels=gang_labels("g", 20), **using("common")) for index in range(20)]
    cluster.create_all([resource_slice("a", halved), claim("common", half), *members, claim("moved", half)])
    elsewhere = allocated(claim("moved"), "gone", "gpu")
    cluster.patch("resourceclaims", "moved/status", {"status": elsewhere["status"]}, "default")
    cluster.create(pod("moved", **using("moved")))
    instance = loadline()
    wait_until(lambda: set(cluster.placements().values()) == {"a"}, cluster.placements)
    assert len(claim_of(cluster, "common")["status"]["reservedFor"]) == 20
    assert devices_of(claim_of(cluster, "moved")) == ["a/gpu"]
    assert instance.metric("loadline_claims_cleared_total") == 1
    cluster.create_all(asking("third", option(capacity={"memory": "1Gi"})))
    cluster.wait_unschedulable("third", containing="cannot allocate all claims")


def test_no_member_is_bound_until_each_device_is_attached(cluster, loadline):
    members = [each for name in "pq" for each in asking(name, labels=gang_labels("g", 2))]
    cluster.create_all([*(resource_slice(each, [device("gpu", **ATTACHED)]) for each in "ab"), *members])
    instance = loadline()
    report(cluster, "p", "Attached")
    holds_for(0.5, lambda: not any(cluster.placements().values()))
    report(cluster, "q", "Failed")
    wait_until(lambda: instance.metric("loadline_claims_cleared_total") == 2, "both claims to be cleared")
    assert not any(cluster.placements().values())
    assert "cannot start without pod default/q" in instance.log()
    for name in "pq":
        report(cluster, name, "Attached")
    assert {cluster.wait_bound(name) for name in "pq"} == {"a", "b"}


def test_an_extended_resource_gets_a_claim_where_no_node_lists_it(cluster, loadline):
    cluster.apply(device_class(extendedResourceName="example.com/gpu"))
    cluster.create_all([resource_slice("b", 2), pod("p", "1", requests={"example.com/gpu": 2})])
    loadline()
    assert cluster.wait_bound("p") == "b"
    status = cluster.get("pods", "p", "default")["status"]["extendedResourceClaimStatus"]
    mapping = {
        "containerName": "main",
        "resourceName": "example.com/gpu",
        "requestName": "container-0-request-1",
    }
    assert status["requestMappings"] == [mapping]
    assert devices_of(claim_of(cluster, status["resourceClaimName"])) == ["b/gpu-0", "b/gpu-1"]


def test_an_urgent_pod_evicts_one_pod_for_one_device(cluster, kubelet, loadline):
    low = [each for index in range(3) for each in asking(f"low-{index}")]
    cluster.create_all([priority_class("high", 100), resource_slice("a", 3), *low])
    loadline()
    wait_until(lambda: all(cluster.placements().values()), cluster.placements)
    cluster.create_all(asking("urgent", priorityClassName="high"))
    assert cluster.wait_bound("urgent") == "a"
    assert len(cluster.placements()) == 3
    assert sorted(each for one in cluster.list("resourceclaims") for each in devices_of(one)) == [
        f"a/gpu-{each}" for each in range(3)
    ]
