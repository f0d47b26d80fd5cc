"""The policy and gangs, with many pods arriving at once."""

import json
from collections import Counter

from scheduler.cache.gangs import MINIMUM_LABEL, NAME_LABEL
from tests.support.objects import container, namespace, node, pod, policy
from tests.support.waiting import wait_until

LICENCE = "example.com/license"


def outcomes(cluster):
    """Once every pod has an answer: how many of each name's prefix are bound, or wait for each reason."""

    def answered():
        pods = cluster.list("pod")
        conditions = [each["status"].get("conditions") for each in pods]
        return all(conditions) and Counter(
            (each["metadata"]["name"].split("-")[0], condition[0].get("reason", "bound"))
            for each, condition in zip(pods, conditions, strict=True)
        )

    return wait_until(answered, "an answer for every pod")


def test_every_rule_holds_under_a_burst(cluster, loadline, tmp_path):
    pools = {
        "density": {"podsPerCore": 3},
        "reserved": {"reserved": {"cpu": "1500m"}},
        "ratio": {"maxLimitRatio": {"cpu": 1.5}},
        "refuse": {"maxLimitRatio": {"memory": 1}, "missingLimits": "Refuse"},
    }
    document = policy(
        reserveForDaemonSets=True,
        requireCPUHardcap=True,
        nodePools=[
            {"name": name, "nodeSelector": {"matchLabels": {"for": name}}} | rules
            for name, rules in pools.items()
        ],
        clusterResources={LICENCE: 5},
        budgets=[
            {"name": "a", "namespaceSelector": {"matchLabels": {"team": "a"}}, "requests": {"cpu": "700m"}}
        ],
    )
    (tmp_path / "policy.yaml").write_text(json.dumps(document))
    bound = {
        "density": 6,
        "reserved": 5,
        "ratio": 3,
        "refuse": 0,
        "daemon": 4,
        "hardcap": 0,
        "licence": 2,
        "budget": 7,
    }
    template = {
        "metadata": {"labels": {"a": "b"}},
        "spec": {"nodeSelector": {"for": "daemon"}, "containers": [container(cpu="1600m")]},
    }
    daemon_set = {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    no_hardcap = {
        "conditions": [{"type": "Ready", "status": "True", "message": "CPU hardcapping unsupported"}]
    }
    cluster.create(namespace("team", {"team": "a"}))
    cluster.create(
        {
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": {"name": "d", "namespace": "default"},
            "spec": daemon_set,
        }
    )
    cluster.create_all(
        [
            node(name, 2, labels={"for": name}, status=no_hardcap if name == "hardcap" else None)
            for name in bound
        ]
    )
    running = loadline("--policy", str(tmp_path / "policy.yaml"))
    extra = {"licence": {"requests": {LICENCE: 2}}, "budget": {"namespace": "team"}}
    cluster.create_all(
        [
            pod(
                f"{name}-{index}",
                "100m",
                limits={"cpu": 1},
                nodeSelector={"for": name},
                **extra.get(name, {}),
            )
            for index in range(15)
            for name in bound
        ]
    )
    expected = Counter({(name, "bound"): count for name, count in bound.items()})
    expected.update(
        {
            (name, "SharedLimitReached" if name in extra else "Unschedulable"): 15 - count
            for name, count in bound.items()
        }
    )
    assert outcomes(cluster) == expected
    assert running.metric("loadline_policy_refused_pods") == sum(
        15 - n for name, n in bound.items() if name not in extra
    )
    assert running.metric("loadline_budget_used", budget="a", resource="cpu") == 0.7
    assert running.metric("loadline_pool_max_limit_ratio", pool="ratio", resource="cpu") == 1.5


def member(name, minimum, **fields):
    return pod(name, 1, labels={NAME_LABEL: name.split("-")[0], MINIMUM_LABEL: str(minimum)}, **fields)


def test_a_gang_waits_whole_and_starts_when_a_node_is_added(cluster, loadline):
    cluster.create(node("n", 9))
    loadline()
    cluster.create_all([member(f"job-{index}", 10) for index in range(9)])
    assert outcomes(cluster) == {("job", "WaitingForGangMembers"): 9}
    cluster.create(member("job-9", 10))
    wait_until(
        lambda: outcomes(cluster) == {("job", "Unschedulable"): 10}, "every member to be unschedulable"
    )
    cluster.create(node("new", 1))
    wait_until(lambda: outcomes(cluster) == {("job", "bound"): 10}, "the gang to start")


def test_a_gang_resumes_first_and_replaces_a_member_after_restarts(cluster, loadline):
    cluster.create_all([node("n", 3), pod("early", 1)])
    cluster.create_all([member(f"job-{index}", 3) for index in range(3)])
    cluster.bind("job-0", "n")
    first = loadline()
    assert outcomes(cluster) == {("job", "bound"): 3, ("early", "Unschedulable"): 1}
    first.kill()
    cluster.patch("pod", "job-0/status", {"status": {"phase": "Succeeded"}})
    cluster.patch("pod", "job-1/status", {"status": {"phase": "Failed"}})
    cluster.create(member("job-3", 3))
    loadline()
    cluster.wait_bound("job-3")
