"""Quotas and disruption budgets, held against the real API server and their real controllers."""

from scheduler.sandbox.api import ApiError
from tests.support.objects import container, namespace, node, pod, priority_class
from tests.support.waiting import wait_until
from tests.support.workloads import claim_template, named, peers, quota, stored, workload

GPU = "example.com/gpu"
ACROSS = peers("podAntiAffinity", "x")
ACROSS["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0]["namespaces"] = ["other"]
HIGH = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]}
# A quota, and pods in the order of their creation. The last would be refused even alone.
QUOTAS = {
    "requests": (
        quota({"requests.cpu": "500m"}),
        [{"cpu": "300m"}, {"cpu": "300m"}, {"cpu": "200m"}, {"cpu": "900m"}],
    ),
    "several": (
        quota({"cpu": 1, "memory": "1Gi", "pods": 9}),
        [{"cpu": 1, "memory": "1Gi"}, {"cpu": 2, "memory": "2Gi"}],
    ),
    "limits": (quota({"limits.memory": "1Gi"}), [{"limits": {"memory": "1Gi"}}, {"memory": "1Mi"}]),
    "unstated": (quota({"cpu": 9, "limits.cpu": 9}), [{"initContainers": [container("init")], "cpu": 1}]),
    "counted": (quota({f"requests.{GPU}": 1}), [{}, {"requests": {GPU: 1}}, {}, {"requests": {GPU: 2}}]),
    "slots": (quota({"count/pods": 0}), [{}]),
    "best-effort": (quota({"pods": 0}, scopes=["BestEffort"]), [{"cpu": 1}, {}]),
    "terminating": (quota({"pods": 0}, scopes=["Terminating"]), [{}, {"activeDeadlineSeconds": 900}]),
    "priority": (quota({"pods": 0}, scopeSelector=HIGH), [{}, {"priorityClassName": "high"}]),
    "across": (
        quota({"pods": 0}, scopes=["CrossNamespacePodAffinity"]),
        [{"affinity": peers("podAntiAffinity", "x")}, {"affinity": ACROSS}],
    ),
}


def inside(name, obj):
    return obj | {"metadata": obj["metadata"] | {"namespace": name}}


def refusal(cluster, path, body, **query):
    try:
        cluster.request("POST", path, body, **query)
    except ApiError as error:
        return str(error)
    return ""


def test_a_quota_refuses_the_pods_that_the_api_server_refuses(cluster, plan, controller_manager):
    around = [node("a", 64, resources={GPU: 8}), priority_class("high", 10)]
    around += [obj for name, (each, _) in QUOTAS.items() for obj in (namespace(name), inside(name, each))]
    pods = {
        name: [pod(f"{name}-{n}", namespace=name, **fields) for n, fields in enumerate(each)]
        for name, (_, each) in QUOTAS.items()
    }
    planned = plan(around + [each for some in pods.values() for each in some])
    cluster.create_all(around)
    controller_manager("resourcequota-controller")
    for name, some in pods.items():
        path = cluster.path("pods", namespace=name)
        wait_until(
            lambda p=path, last=some[-1]: (
                "quota: team" in (said := refusal(cluster, p, last, dryRun="All")) and "unknown" not in said
            ),
            "the quota",
        )
        for each in some:
            ours = planned.pods[each["metadata"]["name"]]
            assert (
                refusal(cluster, path, each).partition(" is forbidden: ")[2].partition('"')[0]
                == ours["message"]
            )
            assert ours["reason"] == ("ExceededQuota" if ours["message"] else None)


def test_a_quota_counts_what_runs_once_and_new_claims(plan):
    web, used = workload("Deployment", "web", pod("", 1), replicas=3), {"status": {"used": {"cpu": 2}}}
    saved, old = stored(quota({"cpu": 4})) | used, stored(pod("old", 2, node="a"))
    assert plan([node("a", 9), saved, web]).waiting == ["web-2"]
    assert plan([node("a", 9), saved, old, web]).waiting == ["web-2"]
    replaced = stored(pod("old", 2, node="a", labels={"pod-template-hash": "5d"}), "ReplicaSet/web-5d")
    assert plan([node("a", 9), saved, replaced, web]).waiting == []
    db = workload("StatefulSet", "db", replicas=3, volumeClaimTemplates=[claim_template("data")])
    assert plan([node("a"), quota({"requests.storage": "2Gi"}), db]).waiting == ["db-2"]
    lone = named("v1", "PersistentVolumeClaim", "c", spec=claim_template("")["spec"])
    assert plan([node("a"), quota({"requests.storage": 0}), lone]).not_counted == ["PersistentVolumeClaim/c"]


def test_preemption_spares_the_pod_of_a_budget_that_was_written_by_hand(plan):
    pods = [pod(name, 4, node=name, labels={"app": name}) for name in "ab"]
    objects = [node("a"), node("b"), *pods, priority_class("high", 10), pod("p", 4, priorityClassName="high")]
    for guarded, victim in ("ab", "ba"):
        assert plan(
            [*objects, budget(selector={"matchLabels": {"app": guarded}}, minAvailable=1)]
        ).waiting == [victim]


def budget(name="web", **spec):
    return named(
        "policy/v1", "PodDisruptionBudget", name, spec={"selector": {"matchLabels": {"app": "web"}}} | spec
    )


READY, UNREADY = (
    {"phase": "Running", "conditions": [{"type": "Ready", "status": each}]} for each in ("True", "False")
)
# The budgets, the status of each pod, and their ReplicaSet's replicas. The first pod is on the drained node.
DRAINS = {
    "none-allowed": ([budget(minAvailable=2)], [READY, READY], 2),
    "one-allowed": ([budget(minAvailable=1)], [READY, READY], 2),
    "every-pod": ([budget(selector={}, maxUnavailable=0)], [READY], 1),
    "every-pod-unlabelled": ([budget(selector={}, minAvailable=1)], [READY], None),
    "no-pod": ([budget(selector=None, maxUnavailable=0)], [READY], 1),
    "no-bound": ([budget()], [READY, READY], 2),
    "rounded-up": ([budget(minAvailable="51%")], [READY, READY], 2),
    "rounded-up-too": ([budget(maxUnavailable="1%")], [READY, READY], 2),
    "one-is-missing": ([budget(maxUnavailable=1)], [READY, READY], 3),
    "another-is-unready": ([budget(maxUnavailable=1)], [READY, UNREADY], 2),
    "it-is-unready": ([budget(maxUnavailable=1)], [UNREADY, READY], 2),
    "both-are": ([budget(maxUnavailable=1)], [UNREADY, UNREADY], 2),
    "which-may-go": (
        [budget(maxUnavailable=1, unhealthyPodEvictionPolicy="AlwaysAllow")],
        [UNREADY, UNREADY],
        2,
    ),
    "not-started": ([budget(maxUnavailable=0)], [{"phase": "Pending"}], 1),
    "two-budgets": ([budget(minAvailable=0), budget("more", minAvailable=0)], [READY, READY], 2),
    "no-controller": ([budget(selector={}, maxUnavailable=1)], [READY], None),
}


def test_a_drain_warns_where_the_eviction_api_refuses(cluster, plan, controller_manager):
    written = [node("a", 64), node("b", 64)]
    cluster.create_all([*written, *map(namespace, DRAINS)])
    for name, (budgets, statuses, replicas) in DRAINS.items():
        made = cluster.create(inside(name, workload("ReplicaSet", "web", replicas=replicas)))
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": True}
        mine = {"labels": {"app": "web"}, "ownerReferences": [owner | {"uid": made["metadata"]["uid"]}]}
        pods = [
            pod(f"{name}-{n}", node="ab"[n], namespace=name, status=status, metadata=replicas and mine)
            for n, status in enumerate(statuses)
        ]
        cluster.create_all([*pods, *(inside(name, each) for each in budgets)])
        written += [inside(name, each) for each in budgets]
    controller_manager("disruption-controller")
    wait_until(
        lambda: all(each["status"].get("conditions") for each in cluster.list("poddisruptionbudgets")),
        "the budgets",
    )

    def refused(name):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": f"{name}-0"}}
        return refusal(cluster, cluster.path("pods", f"{name}-0/eviction", name), eviction, dryRun="All")

    theirs = set(filter(refused, DRAINS))
    assert 5 < len(theirs) < len(DRAINS) - 5
    # With the controller's statuses, and then with those that are worked out for the same budgets in a file.
    for files in ([], [written]):
        warnings = plan(*files, "--from-cluster", "--kubeconfig", cluster.kubeconfig, "--drain", "a").data[
            "warnings"
        ]
        assert {
            name for name in DRAINS for each in warnings if f" {name}/" in each and "Budget" in each
        } == theirs
