"""Workloads and the objects around them, as plain dicts."""

from tests.support import objects

API_VERSIONS = {"ReplicationController": "v1", "Job": "batch/v1", "CronJob": "batch/v1"}


def workload(kind, name, pod=None, **spec):
    """`pod` lends its spec and labels to the template."""
    pod = pod or objects.pod(name)
    labels = {"app": name} | pod["metadata"].get("labels", {})
    spec = {"template": {"metadata": {"labels": labels}, "spec": dict(pod["spec"])}} | spec
    if kind in ("Job", "CronJob"):
        spec["template"]["spec"]["restartPolicy"] = "Never"
    elif kind != "ReplicationController":
        spec["selector"] = {"matchLabels": {"app": name}}
    if kind == "CronJob":
        spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": spec}}
    return named(API_VERSIONS.get(kind, "apps/v1"), kind, name, spec=spec)


def named(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def limit_range(*items):
    return named(
        "v1", "LimitRange", "bounds", spec={"limits": [{"type": "Container"} | each for each in items]}
    )


def runtime_class(name, overhead, **scheduling):
    fields = {"handler": name, "overhead": {"podFixed": overhead}, "scheduling": scheduling}
    return named("node.k8s.io/v1", "RuntimeClass", name, **fields)


def claim_template(name, **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}} | spec
    return {"metadata": {"name": name}, "spec": spec}


def stored(obj, owner=None):
    """As `kubectl get` prints it. `owner` is such as `ReplicaSet/web`."""
    metadata = obj["metadata"] | {"uid": f"uid-{obj['metadata']['name']}", "resourceVersion": "1"}
    if owner:
        kind, name = owner.split("/")
        version = "v1" if kind == "Node" else API_VERSIONS.get(kind, "apps/v1")
        reference = {"apiVersion": version, "kind": kind, "name": name, "uid": f"uid-{name}"}
        metadata["ownerReferences"] = [reference | {"controller": True}]
    return obj | {"metadata": metadata}


def peers(kind, app, key=objects.HOSTNAME):
    """A required `podAffinity` or `podAntiAffinity`."""
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def gang(name, minimum):
    """The labels of a member."""
    prefix = "pod-group.scheduling.sigs.k8s.io"
    return {f"{prefix}/name": name, f"{prefix}/min-available": str(minimum)}


def spread(app, key=objects.ZONE, **fields):
    """A hard spread, as the keywords of a pod."""
    constraint = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"}
    return {
        "topologySpreadConstraints": [constraint | {"labelSelector": {"matchLabels": {"app": app}}} | fields]
    }


def autoscaler(target, least, most, kind="Deployment"):
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": kind, "name": target}}
    return named(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        target,
        spec=spec | {"minReplicas": least, "maxReplicas": most},
    )


def quota(hard, name="team", **spec):
    return named("v1", "ResourceQuota", name, spec={"hard": hard, **spec})


def paced(surge, unavailable):
    return {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}


def running(name, cpu, on, owner="ReplicaSet/web", **fields):
    return stored(objects.pod(name, cpu, node=on, **fields), owner)
