"""The demo's cluster, and the same pods put first to kube-scheduler and then to Loadline."""

import sys
from importlib import resources
from typing import NamedTuple

import yaml

from scheduler.model.meta import Body
from scheduler.sandbox.api import Api, ApiError
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.workspace import Process

COUNTER = "example.com/fpga"


class Node(NamedTuple):
    name: str
    allocatable: dict[str, str]
    labels: dict[str, str]


class Pod(NamedTuple):
    name: str
    requests: dict[str, str]
    memory_limit: str
    node_selector: dict[str, str]


class Result(NamedTuple):
    node: str | None
    message: str


NODES = (
    Node("web-1", {"cpu": "4", "memory": "16G"}, {"disk": "ssd"}),
    Node("lab-1", {"cpu": "8", "memory": "32G", COUNTER: "5"}, {}),
    Node("compute-1", {"cpu": "36", "memory": "64G"}, {}),
    Node("memory-1", {"cpu": "8", "memory": "128G"}, {}),
)
PODS = (
    Pod("nginx", {"cpu": "500m", "memory": "1G"}, "1G", {"disk": "ssd"}),
    *(Pod(f"encoder-{n}", {"cpu": "1", "memory": "2G", COUNTER: "2"}, "2G", {}) for n in (1, 2, 3)),
    Pod("analytics", {"cpu": "4", "memory": "8G"}, "118G", {}),
    *(Pod(f"cache-{n}", {"cpu": "2", "memory": "2G"}, "24G", {}) for n in (1, 2, 3)),
)
POLICY = {
    "apiVersion": "loadline.dev/v1alpha1",
    "kind": "SchedulingPolicy",
    "metadata": {"name": "loadline"},
    "spec": {"nodePools": [{"name": "general", "maxLimitRatio": {"memory": 1}}]},
}


# Those that make a workload's pods, and those that remove them.
_CONTROLLERS = (
    "cronjob",
    "daemonset",
    "deployment",
    "disruption",
    "garbage-collector",
    "job",
    "namespace",
    "replicaset",
    "statefulset",
)


def furnish(api: Api) -> None:
    api.create(yaml.safe_load((resources.files(__package__) / "policy-crd.yaml").read_bytes()))
    api.create_all(map(_node_manifest, NODES))


def place_with_kube_scheduler(plane: ControlPlane) -> dict[str, Result]:
    """Leaves the nodes empty again."""
    scheduler = plane.start_kube_scheduler()
    results = _place(plane.api, scheduler, "default-scheduler")
    scheduler.kill()
    for kind in ("pods", "events"):
        plane.api.send("DELETE", plane.api.path(kind), {"gracePeriodSeconds": 0})
    return results


def start_loadline(plane: ControlPlane) -> Process:
    def store_policy() -> bool:
        try:
            return bool(plane.api.create(POLICY))
        except ApiError as error:
            if error.status != 404:
                raise
            return False

    plane.apiserver.wait_for(store_policy, "serve SchedulingPolicies")
    flags = [f"--kubeconfig={plane.kubeconfig}", f"--listen=127.0.0.1:{plane.workspace.reserve_port()}"]
    # -P: a folder named `scheduler` in the user's working directory must not be imported.
    return plane.workspace.start("loadline", [sys.executable, "-P", "-m", "scheduler", "run", *flags])


def start_the_rest(plane: ControlPlane) -> None:
    """What it takes for a visitor's own workloads to run, whichever scheduler they name."""
    plane.start_controller_manager(*(f"{each}-controller" for each in _CONTROLLERS))
    plane.start_kube_scheduler()


def place_with_loadline(api: Api, loadline: Process) -> dict[str, Result]:
    return _place(api, loadline, "loadline")


def _place(api: Api, scheduler: Process, scheduler_name: str) -> dict[str, Result]:
    """One pod at a time, so that both schedulers meet them in the same order."""

    def place(pod: Pod) -> Result:
        api.create(_pod_manifest(pod, scheduler_name))
        scheduler.wait_for(lambda: _verdict(api.get("pods", pod.name)), f"decide on {pod.name}")
        decided = api.get("pods", pod.name)
        return Result(decided["spec"].get("nodeName"), _verdict(decided).get("message", ""))

    return {pod.name: place(pod) for pod in PODS}


def _verdict(pod: Body) -> Body:
    conditions = pod["status"].get("conditions", [])
    return next((condition for condition in conditions if condition["type"] == "PodScheduled"), {})


def _node_manifest(node: Node) -> Body:
    allocatable = {**node.allocatable, "pods": "110"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node.name, "labels": {"kubernetes.io/hostname": node.name, **node.labels}},
        "status": {
            "capacity": allocatable,
            "allocatable": allocatable,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def _pod_manifest(pod: Pod, scheduler_name: str) -> Body:
    limits = {"memory": pod.memory_limit}
    if COUNTER in pod.requests:
        limits[COUNTER] = pod.requests[COUNTER]
    app = pod.name.partition("-")[0]
    container = {"name": app, "image": app, "resources": {"requests": pod.requests, "limits": limits}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": pod.name},
        "spec": {
            "schedulerName": scheduler_name,
            "nodeSelector": pod.node_selector,
            "containers": [container],
        },
    }
