"""`plan --rollout`."""

import pytest

from tests.support.objects import HOSTNAME, REQUIRED, node, pod
from tests.support.waiting import wait_until
from tests.support.workloads import named, paced, peers, quota, stored, workload

NODES = [node("a", 3), node("b", 3)]
BY_REVISION = peers("podAntiAffinity", "web")
BY_REVISION["podAntiAffinity"][REQUIRED][0]["matchLabelKeys"] = ["pod-template-hash"]


def web(replicas, strategy, cpu=1, name="web", **fields):
    return workload("Deployment", name, pod("", cpu, **fields), replicas=replicas, strategy=strategy)


def old(name, cpus):
    labels = {"app": name, "pod-template-hash": "5d"}
    return [
        stored(pod(f"{name}-old-{n}", cpu, node="ab"[n % 2], labels=labels), f"ReplicaSet/{name}-5d")
        for n, cpu in enumerate(cpus)
    ]


def rollout(replicas, **strategy):
    spec = web(replicas, strategy)["spec"]
    return named("argoproj.io/v1alpha1", "Rollout", "web", spec=spec)


SURGE = paced(1, 0)
# The updates that are stuck, with how many pods each got to.
UPDATES = {
    "six pods that fill their nodes": ([web(6, SURGE)], {"Deployment/web": 0}),
    "room for one more": ([web(5, SURGE)], {}),
    "one may be unavailable": ([web(6, paced(1, 1))], {}),
    "a quarter of six is one": ([web(6, None)], {}),
    "a quarter of two is none": ([web(2, None, 3)], {"Deployment/web": 0}),
    "no surge, and none unavailable after rounding": ([web(6, paced(0, "1%"))], {}),
    "recreated": ([web(6, {"type": "Recreate"})], {}),
    "one for each node": ([web(2, SURGE, affinity=peers("podAntiAffinity", "web"))], {"Deployment/web": 0}),
    "of each revision": ([web(2, SURGE, affinity=BY_REVISION)], {}),
    "a full quota": ([web(2, SURGE), quota({"pods": 2})], {"Deployment/web": 0}),
    "larger pods, which fit only once the old have gone": (
        [web(2, SURGE, 3), *old("web", [1, 1])],
        {"Deployment/web": 0},
    ),
    "smaller pods, which fit beside the old": ([web(2, SURGE, "500m"), *old("web", ["2500m"] * 2)], {}),
    "a later update makes room": (
        [web(2, SURGE), web(2, paced(0, 1), "500m", "api"), *old("web", [1, 1]), *old("api", [2, 2])],
        {},
    ),
    "a DaemonSet with a surge": (
        [workload("DaemonSet", "d", pod("", 2), updateStrategy=SURGE)],
        {"DaemonSet/d": 0},
    ),
    "one with room for it": ([workload("DaemonSet", "d", pod("", 1), updateStrategy=SURGE)], {}),
    "but not beside the pod that runs": (
        [
            workload("DaemonSet", "d", pod("", 1), updateStrategy=SURGE),
            stored(pod("d-x", "2500m", node="a"), "DaemonSet/d"),
        ],
        {"DaemonSet/d": 1},
    ),
    "a new version against a saved cluster": (
        [stored(web(2, SURGE)), *old("web", [1, 1]), web(None, SURGE, 3)],
        {"Deployment/web": 0},
    ),
    "and one without": ([workload("DaemonSet", "d", pod("", 2))], {}),
    "a canary": ([rollout(4, canary={})], {}),
    "blue and green": ([rollout(4, blueGreen={})], {"Rollout/web": 2}),
}


@pytest.mark.parametrize("objects, stuck", UPDATES.values(), ids=UPDATES)
def test_whether_an_update_can_finish(plan, objects, stuck):
    planned = plan(NODES + objects, "--rollout")
    assert (planned.stuck, planned.waiting) == (stuck, [])


@pytest.mark.parametrize("saved", [old("web", [1]), [stored(web(2, SURGE)), stored(pod("p", node="a"))]])
def test_an_update_that_cannot_be_tried_is_not_counted(plan, saved):
    assert plan(NODES + saved, "--rollout").not_counted == ["Deployment/web"]


def test_the_deadlock_is_told(cli):
    assert cli("plan", [*NODES, web(6, SURGE)], "--rollout").stdout.endswith(
        "The update of Deployment/web in default stops after 0 of 6 pods:\n"
        "  0/2 nodes are available: 2 Insufficient cpu.\n\n"
        "All 6 pods fit.\n1 of 1 rolling update cannot finish.\n"
    )


def test_the_real_controller_is_stuck_where_plan_says(cluster, plan, controller_manager, kubelet, loadline):
    cases = {"full": (2, SURGE), "spare": (1, SURGE), "yields": (2, paced(1, 1))}
    for name, (replicas, strategy) in cases.items():
        cluster.create_all([node(name, 2), web(replicas, strategy, name=name, nodeSelector={HOSTNAME: name})])
    controller_manager("deployment-controller", "replicaset-controller")
    loadline()

    def settled():
        found = {each["metadata"]["name"]: each for each in cluster.list("deployments")}
        return {
            name
            for name, each in found.items()
            if each["status"].get("observedGeneration") == each["metadata"]["generation"]
            and {each["status"].get(field) for field in ("replicas", "updatedReplicas", "readyReplicas")}
            == {cases[name][0]}
        }

    wait_until(lambda: settled() == cases.keys(), "the first pods")
    planned = plan("--from-cluster", "--kubeconfig", cluster.kubeconfig, "--rollout")
    assert (planned.stuck, len(planned.data["rollouts"])) == ({"Deployment/full": 0}, 3)
    for name in cases:
        cluster.patch("deployments", name, {"spec": {"template": {"metadata": {"annotations": {"v": "2"}}}}})
    wait_until(lambda: settled() == {"spare", "yields"}, "the updates")
    [new] = wait_until(lambda: [name for name, on in cluster.placements().items() if not on], "the surge")
    assert cluster.wait_unschedulable(new, containing=planned.data["rollouts"][0]["message"])
