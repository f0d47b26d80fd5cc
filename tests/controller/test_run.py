"""`loadline run` against the real API server, as a user meets it."""

import json

from tests.support.objects import HOSTNAME, REQUIRED, namespace, node, pod, priority_class
from tests.support.waiting import holds_for, wait_until


def note_of(cluster, name, reason):
    events = wait_until(lambda: cluster.events(name, reason), f"a {reason} event for {name}")
    return events[-1].get("note") or events[-1]["message"]


def test_a_pod_made_with_kubectl_is_bound_and_described(cluster, loadline):
    cluster.create_all([node("ssd", labels={"disk": "ssd"}), node("plain"), pod("theirs", scheduler="other")])
    running = loadline("--log-format", "json")
    overrides = json.dumps({"spec": {"schedulerName": "loadline", "nodeSelector": {"disk": "ssd"}}})
    cluster.kubectl("run", "nginx", "--image=nginx", f"--overrides={overrides}")
    assert note_of(cluster, "nginx", "Scheduled") == "Successfully assigned default/nginx to ssd"
    assert "Successfully assigned" in cluster.kubectl("describe", "pod", "nginx").stdout
    assert not cluster.node_of("theirs")
    assert running.metric("scheduler_schedule_attempts_total", result="scheduled", profile="loadline") == 1
    assert running.stop() == 0
    assert all(isinstance(json.loads(line), dict) for line in running.log().splitlines())


def test_a_waiting_pod_says_why_once_and_binds_when_room_appears(cluster, loadline):
    cluster.create_all([node("n", 1), pod("other", 1, node="n", scheduler="other"), pod("p", 1)])
    loadline()
    message = (
        "0/1 nodes are available: 1 Insufficient cpu. no new claims to deallocate, "
        "preemption: 0/1 nodes are available: 1 No preemption victims found for incoming pod."
    )
    cluster.wait_unschedulable("p")
    assert (cluster.condition("p")["reason"], cluster.condition("p")["message"]) == ("Unschedulable", message)
    assert note_of(cluster, "p", "FailedScheduling") == message
    version = cluster.get("pod", "p")["metadata"]["resourceVersion"]
    cluster.create(pod("passing", node="n"))
    cluster.delete("pod", "passing", grace=0)
    holds_for(1, lambda: cluster.get("pod", "p")["metadata"]["resourceVersion"] == version)
    cluster.delete("pod", "other", grace=0)
    cluster.wait_bound("p")
    assert cluster.condition("p")["status"] == "True"


def test_gates_odd_pods_and_namespace_labels(cluster, loadline):
    term = {
        "labelSelector": {"matchLabels": {"app": "db"}},
        "namespaceSelector": {"matchLabels": {"tier": "data"}},
        "topologyKey": HOSTNAME,
    }
    vast = pod("vast")
    vast["spec"]["containers"][0]["env"] = [{"name": "FILL", "value": "x" * 1_000_000}]
    cluster.create_all([namespace("data"), node("n", memory="8G")])
    loadline()
    cluster.create_all(
        [
            vast,
            pod("50e", memory="50E"),
            pod("gated", schedulingGates=[{"name": "example.com/gate"}]),
            pod("db", namespace="data", labels={"app": "db"}, node="n"),
            pod("near", affinity={"podAffinity": {REQUIRED: [term]}}),
        ]
    )
    cluster.wait_bound("vast")
    assert "Insufficient memory" in note_of(cluster, "50e", "FailedScheduling")
    assert "pod affinity" in note_of(cluster, "near", "FailedScheduling")
    assert cluster.condition("gated")["reason"] == "SchedulingGated"
    cluster.patch("pod", "gated", {"spec": {"schedulingGates": None}})
    cluster.patch("namespace", "data", {"metadata": {"labels": {"tier": "data"}}})
    cluster.wait_bound("gated")
    cluster.wait_bound("near")


def test_preemption_marks_deletes_and_keeps_the_room_across_a_restart(cluster, loadline):
    cluster.create_all([priority_class("high", 100), node("n", 2), pod("low", 1, node="n")])
    first = loadline()
    preemptor = cluster.create(pod("high", 2, priorityClassName="high"))
    assert (
        note_of(cluster, "low", "Preempted") == f"Preempted by pod {preemptor['metadata']['uid']} on node n"
    )
    victim = cluster.get("pod", "low")
    assert victim["metadata"]["deletionTimestamp"]
    (mark,) = (each for each in victim["status"]["conditions"] if each["type"] == "DisruptionTarget")
    assert (mark["status"], mark["reason"]) == ("True", "PreemptionByScheduler")
    wait_until(lambda: cluster.get("pod", "high")["status"].get("nominatedNodeName") == "n", "the nomination")
    first.kill()
    loadline()
    cluster.create(pod("small", 1))
    cluster.wait_unschedulable("small")
    cluster.delete("pod", "low", grace=0)
    cluster.wait_bound("high")
    assert not cluster.node_of("small")


def test_overcommitment_by_another_scheduler_is_counted(cluster, loadline):
    cluster.create_all([node("a", 1), node("b", 1), pod("fits", 1, node="a"), pod("over", 2, node="b")])
    assert loadline().metric("loadline_overcommitted_nodes") == 1
