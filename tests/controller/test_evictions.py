"""Evictions by `loadline run`, with the real controllers counting disruptions and remaking the victims."""

import json

from tests.support.objects import disruption_budget, gang_labels, node, pod, policy, priority_class
from tests.support.waiting import wait_until
from tests.support.workloads import workload

GPU = "example.com/gpu"
# Or the replacements of middling victims would go on to evict the rest.
CLASSES = [priority_class("middling", 1, preemptionPolicy="Never"), priority_class("urgent", 9)]


def evictions(cluster):
    """By victim, what its event says."""
    events = (each for each in cluster.list("events") if each["reason"] == "Preempted")
    return {each["involvedObject"]["name"]: each["message"] for each in events}


def running(cluster, count):
    def counted():
        return len(cluster.list("pods", fieldSelector="status.phase=Running")) == count

    wait_until(counted, f"{count} running pods")


def test_a_budget_is_freed_on_nodes_that_the_preemptor_cannot_use(
    cluster, kubelet, controller_manager, loadline, tmp_path
):
    controller_manager("replicaset")
    cluster.create_all([*CLASSES, *(node(name, resources={GPU: 8}) for name in "ab")])
    (tmp_path / "policy.json").write_text(
        json.dumps(policy(budgets=[{"name": "team", "requests": {GPU: 2}}]))
    )
    loadline("--policy", tmp_path / "policy.json")
    cluster.create(workload("ReplicaSet", "lesser", pod("", 3, requests={GPU: 1}), replicas=2))
    running(cluster, 2)
    homes = {each["metadata"]["name"]: each["spec"]["nodeName"] for each in cluster.list("pods")}

    cluster.create(node("c", resources={GPU: 8}, labels={"fast": "yes"}))
    cluster.create(pod("p", requests={GPU: 2}, priorityClassName="urgent", nodeSelector={"fast": "yes"}))
    assert cluster.wait_bound("p") == "c"
    wait_until(lambda: len(evictions(cluster)) == 2, "both events")
    assert {name: note.split()[-1] for name, note in evictions(cluster).items()} == homes

    def replacements_wait():
        conditions = [each["status"].get("conditions", []) for each in cluster.list("pods")]
        return sum(each.get("reason") == "SharedLimitReached" for own in conditions for each in own) == 2

    wait_until(replacements_wait, "both replacements to wait")


def test_a_gang_keeps_to_the_allowance_that_the_controller_works_out(
    cluster, kubelet, controller_manager, loadline
):
    controller_manager("replicaset", "disruption")
    cluster.create_all([*CLASSES, *(node(f"n{i}") for i in range(6))])
    loadline()
    cluster.create(workload("ReplicaSet", "web", pod("", 4), replicas=3))
    cluster.create(workload("ReplicaSet", "other", pod("", 4, priorityClassName="middling"), replicas=3))
    running(cluster, 6)
    budget = disruption_budget("web", 1, {"app": "web"})
    del budget["status"]
    cluster.create(budget)
    wait_until(
        lambda: cluster.get("poddisruptionbudgets", "web")["status"]["disruptionsAllowed"], "an allowance"
    )

    cluster.create_all(
        pod(f"m{i}", 4, priorityClassName="urgent", labels=gang_labels("job", 3)) for i in range(3)
    )
    for index in range(3):
        cluster.wait_bound(f"m{index}")
    wait_until(lambda: len(evictions(cluster)) >= 3, "three events")
    assert sum(name.startswith("web") for name in evictions(cluster)) == 1
