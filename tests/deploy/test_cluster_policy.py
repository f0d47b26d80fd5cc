"""`loadline run` with a SchedulingPolicy and PodGroups in the cluster."""

import json
import subprocess
import sys

from tests.deploy.installation import PODGROUP_CRD, POLICY_CRD, pod_group, policy_condition, policy_status
from tests.support.loadline import LOADLINE
from tests.support.objects import node, pod, policy
from tests.support.proxy import BINDINGS, Calls
from tests.support.waiting import holds_for, wait_until


def budget(cpu, **more):
    return policy(budgets=[{"name": "everyone", "requests": {"cpu": cpu}, **more}])


def bound(cluster):
    return sorted(name for name, where in cluster.placements().items() if where)


def test_without_the_crd_there_is_no_policy_and_no_kopf_until_it_comes(cluster, wiper, loadline):
    wiper.wipe()
    cluster.create_all([node("a"), pod("early", "1")])
    instance = loadline(command=(sys.executable, "-X", "importtime", "-m", "scheduler"))
    cluster.wait_bound("early")
    assert "| kopf" not in instance.log()

    cluster.install_crd(POLICY_CRD)
    cluster.create(budget(1))
    used = [{"name": "everyone", "used": {"cpu": "1"}, "total": {"cpu": "1"}}]
    wait_until(lambda: policy_status(cluster).get("budgets") == used, lambda: policy_status(cluster))
    assert "| kopf" in instance.log()
    cluster.create(pod("late", "1"))
    cluster.wait_unschedulable("late", containing="everyone")


def test_the_policy_is_read_first_and_a_change_or_deletion_wakes_pods(cluster, proxy, loadline):
    cluster.install_crd(POLICY_CRD)
    cluster.create_all([node("a"), budget(0), pod("one", "1"), pod("two", "2")])
    with proxy.hold(Calls(path="/schedulingpolicies$")) as slow_policy:
        instance = loadline(kubeconfig=proxy.kubeconfig, ready=False)
        slow_policy.wait()
        holds_for(2, lambda: not proxy.calls(BINDINGS) and instance.status("/readyz") != 200)
    for name in ("one", "two"):
        cluster.wait_unschedulable(name, containing="everyone")
        assert cluster.condition(name)["reason"] == "SharedLimitReached"
    cluster.apply(budget(1))
    cluster.wait_bound("one", timeout=20)
    assert bound(cluster) == ["one"]
    cluster.delete("SchedulingPolicy", "loadline")
    cluster.wait_bound("two", timeout=20)


def test_a_broken_policy_never_means_no_policy(cluster, loadline):
    def apply_unchecked(document):
        cluster.kubectl("apply", "--validate=false", "-f", "-", stdin=json.dumps(document))
        return wait_until(lambda: policy_condition(cluster, "Accepted"), "a verdict")["status"]

    cluster.install_crd(POLICY_CRD)
    cluster.create(node("a"))
    first = loadline()
    assert apply_unchecked(budget(9, namespaceSelecter={})) == "False"
    cluster.create(pod("one", "1"))
    cluster.wait_unschedulable("one", containing="did you mean namespaceSelector?")

    assert apply_unchecked(budget(1)) == "True"
    cluster.wait_bound("one")
    assert apply_unchecked(budget(9, namespaceSelecter={})) == "False"
    table = cluster.kubectl("get", "schedulingpolicies").stdout
    assert all(text in table for text in ("False", "LastAcceptedSpec", "did you mean namespaceSelector?"))

    first.kill()
    cluster.create_all([pod("two", "1"), pod("free")])
    loadline()
    cluster.wait_unschedulable("two", containing="everyone")
    cluster.wait_bound("free")


def test_a_rejected_edit_is_heard_everywhere(cluster, loadline):
    def command(*arguments):
        done = subprocess.run(
            [*LOADLINE, *arguments, f"--kubeconfig={cluster.kubeconfig}"], capture_output=True, text=True
        )
        return done.stderr

    def edit(**ratio):
        cluster.apply(policy(nodePools=[{"maxLimitRatio": ratio}]))
        wait_until(lambda: policy_condition(cluster, "Accepted"), "a verdict")

    def events():
        return cluster.kubectl(
            "get", "events", "--field-selector=reason=PolicyRejected", "-o=jsonpath={..message}"
        ).stdout

    cluster.install_crd(POLICY_CRD)
    cluster.create_all([node("a"), pod("web")])
    instance = loadline()
    edit(memory=1)
    assert "loadline_policy_rejected 0.0" in instance.request("GET", "/metrics").data.decode()
    edit(memroy=0.5)
    field = "spec.nodePools[0].maxLimitRatio.memroy"
    wait_until(lambda: field in events(), events)
    assert "PolicyRejected" in cluster.kubectl("describe", "schedulingpolicy", "loadline").stdout
    assert (instance.metric("loadline_policy_rejected"), instance.metric("loadline_policy_broken")) == (1, 0)
    for arguments in (["explain", "web"], ["plan", "--from-cluster"], ["nodes"]):
        assert f"the last accepted spec applies: {field}" in command(*arguments)

    edit(memory=2)
    wait_until(lambda: "Generation 3 of" in instance.log())
    assert (instance.metric("loadline_policy_rejected"), command("nodes")) == (0, "")
    assert [instance.log().count(each) for each in ("Generation 1 of", field, "is in force")] == [1, 1, 2]
    assert events().count(field) == 1


def test_a_typo_does_not_bring_back_the_spec_before_last(cluster, proxy, loadline):
    cluster.install_crd(POLICY_CRD)
    cluster.create_all([node("a"), budget(1)])
    loadline(kubeconfig=proxy.kubeconfig)
    wait_until(lambda: policy_condition(cluster, "Accepted"))
    with proxy.fail(Calls("PATCH", "/schedulingpolicies/"), 500):
        cluster.apply(budget(0))
        cluster.create(pod("one", "1"))
        cluster.wait_unschedulable("one", containing="everyone")
        cluster.apply(budget(0, namespaceSelecter={}))
        holds_for(2, lambda: not bound(cluster))


def test_a_policy_file_overrides_the_clusters_and_the_status_says_so(cluster, loadline, tmp_path):
    cluster.install_crd(POLICY_CRD)
    cluster.create_all([node("a"), budget(0), pod("one", "1")])
    (tmp_path / "policy.json").write_text(json.dumps(budget(1)))
    loadline("--policy", tmp_path / "policy.json")
    cluster.wait_bound("one")
    condition = wait_until(lambda: policy_condition(cluster, "InForce"))
    assert (condition["status"], condition["reason"]) == ("False", "Overridden")


def test_a_pod_groups_status_follows_its_pods(cluster, loadline):
    def wait_for(phase, **counts):
        def status():
            return cluster.get("PodGroup", "ours").get("status", {})

        wait_until(lambda: {"phase": phase, **counts}.items() <= status().items(), status)

    def set_phase(phase):
        for name in ("ours-0", "ours-1"):
            cluster.patch("pods", f"{name}/status", {"status": {"phase": phase}})

    cluster.install_crd(PODGROUP_CRD)
    for group, scheduler in {"ours": "loadline", "theirs": "another"}.items():
        cluster.create(pod_group(group, 2))
        labels = {"scheduling.x-k8s.io/pod-group": group}
        cluster.create_all([pod(f"{group}-{i}", "1", labels=labels, scheduler=scheduler) for i in range(2)])
    loadline()
    wait_for("Pending")
    cluster.create(node("a"))
    wait_for("Scheduling")
    set_phase("Running")
    wait_for("Running", running=2)
    set_phase("Succeeded")
    wait_for("Finished", running=0, succeeded=2)
    assert "status" not in cluster.get("PodGroup", "theirs")
