"""The shared control plane, its client and its helpers, on which the other tests rest."""

import pytest

from scheduler.sandbox.api import Api, ApiError
from tests.support.objects import namespace, node, pod, priority_class
from tests.support.waiting import wait_until


def test_a_wipe_removes_objects_of_any_kind_despite_finalizers(cluster, wiper):
    cluster.create_all([namespace("team"), node("n1"), priority_class("high", 10)])
    cluster.create(pod("held", namespace="team", node="n1", metadata={"finalizers": ["example.com/hold"]}))
    cluster.patch("Namespace", "default", {"metadata": {"labels": {"team": "a"}}})

    wiper.wipe()

    assert cluster.list("pods") == cluster.list("nodes") == []
    assert cluster.find("namespace", "team") is None
    assert cluster.find("PriorityClass", "high") is None
    assert cluster.find("PriorityClass", "system-node-critical")
    assert "team" not in cluster.get("namespace", "default")["metadata"]["labels"]


def test_the_kubelet_starts_bound_pods_and_finishes_deletions(cluster, kubelet):
    cluster.create_all([node("n1"), pod("bound"), pod("waiting")])
    cluster.bind("bound", "n1")
    wait_until(lambda: cluster.get("pod", "bound")["status"]["phase"] == "Running")
    assert cluster.condition("bound")["status"] == "True"
    assert cluster.get("pod", "waiting")["status"]["phase"] == "Pending"

    cluster.delete("pod", "bound", grace=None)
    wait_until(lambda: cluster.find("pod", "bound") is None)


def test_kube_scheduler_binds_the_pods_that_a_controller_makes(cluster, kube_scheduler, controller_manager):
    kube_scheduler()
    controller_manager("replicaset-controller")
    cluster.create_all([node("n1"), pod("huge", cpu=100, scheduler="default-scheduler")])
    cluster.apply(
        {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "metadata": {"name": "web"},
            "spec": {
                "replicas": 2,
                "selector": {"matchLabels": {"app": "web"}},
                "template": {
                    "metadata": {"labels": {"app": "web"}},
                    "spec": pod("web", scheduler="default-scheduler")["spec"],
                },
            },
        }
    )
    wait_until(lambda: len(cluster.events(reason="Scheduled")) == 2)
    assert "Insufficient cpu" in cluster.wait_unschedulable("huge")


def test_a_service_account_token_is_recognised_and_held_to_rbac(cluster):
    cluster.kubectl("create", "serviceaccount", "reader")
    reader = Api(cluster.plane.url, cluster.service_account_token("reader"), cluster.plane.ca_file)
    with pytest.raises(ApiError, match=r"403.*system:serviceaccount:default:reader"):
        reader.list("pods")
