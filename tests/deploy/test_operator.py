"""The operator against a real API server. test_cluster_policy.py has it inside `loadline run`."""

import itertools
import time

import pytest

from scheduler.controller.operator.group_status import phase
from scheduler.model.policy import PolicyUsage
from tests.deploy.installation import PODGROUP_CRD, POLICY_CRD, pod_group, policy_condition, policy_status
from tests.deploy.running_operator import Gang, Source, running_operator, server_metric
from tests.support.objects import policy
from tests.support.waiting import holds_for, wait_until

PHASES = {
    "members missing": (Gang(waiting=2), "Pending"),
    "no room": (Gang(waiting=3), "Pending"),
    "a part placed": (Gang(waiting=1, bound=2), "Unknown"),
    "starting": (Gang(bound=3, running=2), "Scheduling"),
    "running": (Gang(waiting=5, bound=3, running=3), "Running"),
    "one done": (Gang(bound=2, running=2, succeeded=1), "Running"),
    "one failed": (Gang(bound=2, running=2, failed=1), "Failed"),
    "one failed and was replaced": (Gang(bound=3, running=3, failed=1), "Running"),
    "done": (Gang(succeeded=3, failed=1), "Finished"),
    "no minimum": (Gang(min_member=0, waiting=1), "Pending"),
}


@pytest.fixture
def cluster(cluster):
    cluster.install_crd(POLICY_CRD)
    cluster.install_crd(PODGROUP_CRD)
    return cluster


def status_writes(cluster, resource):
    return server_metric(cluster, "apiserver_request_total", resource=resource, subresource="status")


@pytest.mark.parametrize(("gang", "expected"), PHASES.values(), ids=PHASES)
def test_phase(gang, expected):
    assert phase(gang) == expected


def test_policy_status_is_written_on_change_alone_and_at_a_bounded_rate(cluster):
    spec = {
        "nodePools": [{"name": "general"}],
        "budgets": [{"name": "team", "requests": {"memory": "10G", "cpu": 4}}],
        "clusterResources": {"example.com/license": 5},
    }
    resource = policy(**spec)
    resource["metadata"]["finalizers"] = ["kopf.zalando.org/KopfFinalizerMarker"]
    cluster.create(resource)
    cluster.create(policy("another-scheduler"))
    source = Source()
    source.usage = PolicyUsage({"general": 3}, {"team": {"memory": 2 * 10**9}}, {"example.com/license": 4})
    with running_operator(cluster.kubeconfig, source):
        status = wait_until(lambda: policy_status(cluster))
        assert [(each["type"], each["status"]) for each in status.pop("conditions")] == [
            ("Accepted", "True"),
            ("InForce", "True"),
        ]
        assert status == {
            "observedGeneration": 1,
            "acceptedSpec": spec,
            "nodePools": [{"name": "general", "nodes": 3}],
            "budgets": [
                {"name": "team", "used": {"memory": "2G", "cpu": "0"}, "total": {"memory": "10G", "cpu": "4"}}
            ],
            "clusterResources": [{"name": "example.com/license", "used": 4, "total": 5}],
        }
        writes = status_writes(cluster, "schedulingpolicies")
        holds_for(3.5, lambda: status_writes(cluster, "schedulingpolicies") <= writes + 1, interval=1)

        writes, started, numbers = (
            status_writes(cluster, "schedulingpolicies"),
            time.monotonic(),
            itertools.count(4),
        )

        def churn():
            source.usage = PolicyUsage({"general": next(numbers)}, {}, {})
            return status_writes(cluster, "schedulingpolicies") >= writes + 2

        wait_until(churn, "two more writes", interval=0.2)
        assert time.monotonic() - started >= 3

        source.usage = None
        wait_until(lambda: policy_condition(cluster, "InForce")["reason"] == "Overridden")
        assert "nodePools" not in policy_status(cluster)
    metadata = cluster.get("SchedulingPolicy", "loadline")["metadata"]
    assert metadata["finalizers"] == resource["metadata"]["finalizers"]
    assert "annotations" not in metadata
    assert "status" not in cluster.get("SchedulingPolicy", "another-scheduler")
    assert source.asked_on == {"main loop"}


def test_the_accepted_spec_follows_valid_specs_only(cluster):
    def verdict():
        wait_until(lambda: policy_condition(cluster, "Accepted"), "a verdict on this generation")
        reasons = [policy_condition(cluster, name)["reason"] for name in ("Accepted", "InForce")]
        return *reasons, policy_status(cluster).get("acceptedSpec")

    with running_operator(cluster.kubeconfig):
        cluster.apply(policy(strategy="Pack", limitRiskWeight=1))
        assert verdict() == ("Valid", "CurrentSpec", {"strategy": "Pack", "limitRiskWeight": 1})

        cluster.apply(policy(limitRiskWeight=2))
        cluster.apply(policy(stratgy="Pack"))
        assert verdict() == ("Invalid", "LastAcceptedSpec", {"limitRiskWeight": 2})
        assert "did you mean strategy?" in policy_condition(cluster, "Accepted")["message"]

        cluster.delete("SchedulingPolicy", "loadline")
        cluster.apply(policy(stratgy="Pack"))
        assert verdict() == ("Invalid", "NoAcceptedSpec", None)


def test_only_loadlines_groups_get_a_status(cluster):
    def status(name):
        found = cluster.get("PodGroup", name).get("status", {})
        return tuple(found.get(field) for field in ("phase", "running", "succeeded", "failed"))

    for name in ("ending", "evicted"):
        cluster.create(pod_group(name, 3) | {"status": {"occupiedBy": "a-job"}})
    theirs = cluster.create(pod_group("theirs", 3) | {"status": {"phase": "Running", "running": 3}})
    with running_operator(cluster.kubeconfig) as source:
        source.gangs = {"default/ending": Gang(succeeded=3), "default/evicted": Gang(bound=3, running=3)}
        wait_until(
            lambda: (status("ending"), status("evicted")) == (("Finished", 0, 3, 0), ("Running", 3, 0, 0))
        )
    # While no replica leads, pods are removed.
    with running_operator(cluster.kubeconfig) as source:
        source.gangs = {"default/ending": Gang(succeeded=1)}
        wait_until(lambda: status("evicted") == ("Pending", 0, 0, 0))
    assert status("ending") == ("Finished", 0, 3, 0)
    assert cluster.get("PodGroup", "ending")["status"].keys() >= {"occupiedBy", "scheduleStartTime"}
    assert cluster.get("PodGroup", "theirs") == theirs
