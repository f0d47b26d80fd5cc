"""`loadline explain` on a real API server, as a user who can only read."""

import json

import pytest

from scheduler.analysis.caveats import GIVEN_POLICY, HIDDEN_POLICY
from tests.deploy.installation import POLICY_CRD, policy_condition
from tests.support.accounts import account, edited_kubeconfig, rule
from tests.support.objects import namespace, node, pod, policy
from tests.support.waiting import wait_until

GANG = {
    "pod-group.scheduling.sigs.k8s.io/name": "train",
    "pod-group.scheduling.sigs.k8s.io/min-available": "3",
}


@pytest.fixture
def explain(cluster, cli):
    cluster.create_all(
        [node("a"), node("b"), node("ml", taints=[{"key": "ml", "value": "only", "effect": "NoSchedule"}])]
    )
    cluster.create_all([pod("on-a", "2600m", node="a"), pod("on-b", "3", node="b")])
    token = account(cluster, "reader", rule("get list"))
    kubeconfig = edited_kubeconfig(cluster.kubeconfig, user={"token": token})

    def run(*arguments, status, text=False):
        result = cli("explain", *arguments, "--kubeconfig", kubeconfig, *([] if text else ["-o", "json"]))
        assert (result.exit_code, result.stderr) == (status, ""), result.output
        return result.stdout if text else json.loads(result.stdout)

    return run


def test_a_pod_that_kube_scheduler_left_pending_binds_once_the_advice_is_taken(
    cluster, explain, kube_scheduler
):
    cluster.create(namespace("shop"))
    theirs = {"namespace": "shop", "scheduler": "default-scheduler"}
    cluster.create(pod("report", "2", **theirs))
    kube_scheduler()
    said = cluster.wait_unschedulable("report", "shop", containing="0/3 nodes")

    told = explain("report", "-n", "shop", status=1)
    assert told["reported"] == said
    assert (
        told["message"].split(".")[0].startswith("0/3 nodes are available: 1 node(s) had untolerated taint")
    )
    assert "2 Insufficient cpu" in said
    assert "2 Insufficient cpu" in told["message"]
    assert [(each["text"], each["node"]) for each in told["suggestions"]] == [
        ("Lower the CPU request from 2 to 1.4", "a"),
        ("Tolerate the taint ml=only:NoSchedule", "ml"),
    ]
    assert f"What default-scheduler last reported:\n  {said}" in explain("shop/report", status=1, text=True)

    cluster.create(pod("a-little-less", "1410m", **theirs))
    cluster.wait_unschedulable("a-little-less", "shop")
    cluster.create(pod("smaller", "1400m", **theirs))
    cluster.create(pod("tolerant", "2", tolerations=[{"key": "ml", "value": "only"}], **theirs))
    assert [cluster.wait_bound(name, "shop") for name in ("smaller", "tolerant")] == ["a", "ml"]
    bound = explain("pod/smaller", "-n", "shop", status=0)
    assert (bound["outcome"], bound["node"]) == ("Bound", "a")
    assert "pending on its kubelet" in bound["notes"][0]


def test_it_says_what_run_then_does(cluster, explain, loadline):
    cluster.create_all([pod("large", "2"), *(pod(f"w{index}", "1", labels=GANG) for index in range(3))])
    told = {name: explain(name, status=1) for name in ("large", "w0")}
    assert "Check that one named loadline is running" in told["large"]["notes"][0]
    # With no nodes in the file, the cluster's are used.
    new = explain([pod("new", "1200m")], status=0)

    loadline()
    for name, each in told.items():
        cluster.wait_unschedulable(name, containing=each["message"])
        assert cluster.condition(name)["reason"] == each["reason"]
    cluster.create(pod("new", "1200m"))
    assert cluster.wait_bound("new") == new["node"]


def test_an_answer_says_when_its_policy_may_not_be_the_schedulers(cluster, cli, loadline, tmp_path):
    def caveats(*flags):
        """Of the three commands, which must show each in their text too."""
        found = []
        for command in (["explain", "greedy"], ["plan", "--from-cluster"], ["nodes"]):
            arguments = [*command, *flags, "--kubeconfig", cluster.kubeconfig]
            found.append(" ".join(each := json.loads(cli(*arguments, "-o", "json").stdout)["caveats"]))
            assert set(each) <= set(cli(*arguments).stdout.splitlines())
        return found

    strict = policy(nodePools=[{"maxLimitRatio": {"memory": 1}}])
    (tmp_path / "policy.json").write_text(json.dumps(strict))
    cluster.install_crd(POLICY_CRD)
    cluster.create_all([node("a"), pod("greedy", memory="1G", limits={"memory": "118G"})])
    with_file = loadline("--policy", tmp_path / "policy.json")
    cluster.wait_unschedulable("greedy", containing="limit ratio")
    found = caveats()
    assert ["the cluster has none named loadline" in each for each in found] == [True, True, False]
    assert ["could not place default/greedy" in each for each in found] == [True, True, False]
    assert set(caveats("--policy", tmp_path / "policy.json")) == {GIVEN_POLICY}

    cluster.create(policy(strategy="Pack"))
    wait_until(lambda: policy_condition(cluster, "InForce"))
    assert all("reads another from a file" in each for each in caveats())
    with_file.kill()
    cluster.apply(strict)
    loadline()
    wait_until(lambda: policy_condition(cluster, "InForce").get("status") == "True")
    assert caveats() == ["", "", ""]
    account(cluster, "nodes-and-pods", rule("get list", "nodes pods"))
    assert all(HIDDEN_POLICY in each for each in caveats("--as=system:serviceaccount:default:nodes-and-pods"))
