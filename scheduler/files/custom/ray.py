"""The pods of KubeRay's kinds."""

from collections.abc import Iterator

from scheduler.files.custom.fields import Field
from scheduler.files.parts import Part, bare_pods
from scheduler.files.pod_schema import RESOURCES

_NO_MAXIMUM = 2**31 - 1
_AUTOSCALER = dict.fromkeys(("requests", "limits"), {"cpu": "500m", "memory": "512Mi"})  # noqa: RUF024
_SUBMITTER = {
    "name": "ray-job-submitter",
    "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
}


def cluster(name: str, spec: Field, *, submits: bool = False) -> Iterator[Part]:
    def labels(role: str, group: str) -> dict[str, str]:
        return {"ray.io/cluster": name, "ray.io/node-type": role, "ray.io/group": group}

    head, scales = spec["headGroupSpec"]["template"].template(), spec["enableInTreeAutoscaling"].is_true()
    containers = [*head["spec"]["containers"], *([_SUBMITTER] if submits else [])]
    if scales:
        resources = spec["autoscalerOptions"]["resources"].read(RESOURCES, _AUTOSCALER)
        containers.append({"name": "autoscaler", "resources": resources})
    head = head | {"spec": head["spec"] | {"containers": containers}}
    yield bare_pods(f"{name}-head", 1, head, labels("head", "headgroup"))
    for each in spec["workerGroupSpecs"].each():
        group, hosts = (
            each["groupName"].text("group"),
            each["numOfHosts"].count(1) * (not each["suspend"].is_true()),
        )
        least, most = each["minReplicas"].count(0), each["maxReplicas"].count(_NO_MAXIMUM)
        pods = min(max(each["replicas"].count(0), least), most) * hosts
        part = bare_pods(f"{name}-{group}-worker", pods, each["template"].template(), labels("worker", group))
        bounds = {"min": least * hosts, "max": None if most == _NO_MAXIMUM and hosts else most * hosts}
        yield part._replace(bounds=bounds) if scales else part


def job(name: str, spec: Field) -> Iterator[Part]:
    """Its cluster counts after the job has ended too, since by default it stays."""
    mode = spec["submissionMode"].text("K8sJobMode")
    if not spec["clusterSelector"].value:
        yield from cluster(name, spec["rayClusterSpec"].needed(), submits=mode == "SidecarMode")
    if mode == "K8sJobMode":
        written = spec["submitterPodTemplate"]
        yield bare_pods(
            name, 1, written.template() if written else {"spec": {"containers": [_SUBMITTER]}}, {}
        )
