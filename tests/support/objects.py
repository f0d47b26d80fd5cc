"""Builders of Kubernetes objects as plain dicts. Keywords in camelCase go into the spec as they are."""

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def _present(**fields):
    return {key: value for key, value in fields.items() if value is not None}


def _quantities(amounts):
    return {name: str(amount) for name, amount in amounts.items() if amount is not None}


def node(name, cpu="4", memory="8Gi", *, pods=110, resources=None, labels=None, status=None, **spec):
    allocatable = _quantities({"cpu": cpu, "memory": memory, "pods": pods, **(resources or {})})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, **(labels or {})}},
        "spec": spec,
        "status": {
            "capacity": dict(allocatable),
            "allocatable": allocatable,
            "conditions": [{"type": "Ready", "status": "True"}],
            **(status or {}),
        },
    }


def container(name="main", cpu=None, memory=None, *, requests=None, limits=None, image="app:1", **fields):
    requests = _quantities({"cpu": cpu, "memory": memory, **(requests or {})})
    # The API server wants a limit equal to the request for whatever cannot be overcommitted.
    exact = {key: value for key, value in requests.items() if "/" in key or key.startswith("hugepages-")}
    limits = exact | _quantities(limits or {})
    resources = _present(requests=requests or None, limits=limits or None)
    return {"name": name, "image": image, "resources": resources, **fields}


def pod(
    name,
    cpu=None,
    memory=None,
    *,
    requests=None,
    limits=None,
    node=None,
    scheduler="loadline",
    namespace="default",
    labels=None,
    annotations=None,
    metadata=None,
    image="app:1",
    ports=None,
    status=None,
    **spec,
):
    """A pod of one container, unless `containers=` is given. `node` places it."""
    main = container(
        "main", cpu, memory, requests=requests, limits=limits, image=image, **_present(ports=ports)
    )
    return _present(
        apiVersion="v1",
        kind="Pod",
        metadata=_present(name=name, namespace=namespace, labels=labels, annotations=annotations)
        | (metadata or {}),
        spec=_present(schedulerName=scheduler, nodeName=node, containers=[main]) | spec,
        status=status,
    )


def theirs(name, *amounts, **fields):
    """A pod of kube-scheduler's."""
    return pod(name, *amounts, scheduler="default-scheduler", **fields)


def limited(name, memory="4G", **fields):
    """One that requests next to nothing, and has a memory limit."""
    return theirs(name, memory="1Mi", limits={"memory": memory}, **fields)


def namespace(name, labels=None):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": _present(name=name, labels=labels)}


def priority_class(name, value, **fields):
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
        **fields,
    }


def disruption_budget(name, allowed, labels, namespace="default"):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": labels}, "maxUnavailable": allowed},
        "status": {"disruptionsAllowed": allowed},
    }


def gang_labels(name, minimum):
    prefix = "pod-group.scheduling.sigs.k8s.io"
    return {f"{prefix}/name": name, f"{prefix}/min-available": str(minimum)}


def policy(name="loadline", **spec):
    return {
        "apiVersion": "loadline.dev/v1alpha1",
        "kind": "SchedulingPolicy",
        "metadata": {"name": name},
        "spec": spec,
    }
