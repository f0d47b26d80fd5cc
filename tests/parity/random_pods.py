"""Random pods, and the status that a kubelet might give them."""

from datetime import UTC, datetime

from tests.parity import random_constraints as constraints
from tests.parity import vocabulary as words
from tests.parity.vocabulary import GPU, HUGE_PAGES, some
from tests.support import objects

_CPUS = (None, None, "0", "1m", "50m", "100m", "250m", "333m", "0.5", "1", "1500m")
_MEMORIES = (None, None, "0", "1500m", "64Mi", "100M", "300Mi", "0.7Gi", "1e9", "2Gi")
_RARE = {
    GPU: ("0", "1", "1", "2"),
    HUGE_PAGES: ("64Mi", "256Mi"),
    "ephemeral-storage": ("1Gi", "6G"),
}


def random_pod(rng, name, node_names, accents):
    """`accents` multiplies the chance of some features, so that each cluster stresses different rules."""

    def has(feature, chance):
        return rng.random() < chance * accents.get(feature, 1)

    spec = _sizes(rng, has)
    if has("ports", 0.12):
        owner = rng.choice(spec["containers"] + spec.get("initContainers", []))
        owner["ports"] = [_port(rng, spec)]
    if has("nodes", 0.3):
        spec["tolerations"] = some(rng, lambda: constraints.toleration(rng), 3)
    if has("nodes", 0.1):
        spec["nodeSelector"] = words.labels(rng, words.NODE_LABELS, 0.25)
    affinity = {}
    if has("nodes", 0.2):
        affinity["nodeAffinity"] = constraints.node_affinity(rng, node_names)
    if has("affinity", 0.18):
        affinity["podAffinity"] = constraints.pod_affinity(rng, 0.6)
    if has("affinity", 0.18):
        affinity["podAntiAffinity"] = constraints.pod_affinity(rng, 0.5)
    if affinity:
        spec["affinity"] = affinity
    if has("spread", 0.33):
        spec["topologySpreadConstraints"] = constraints.spread(rng)
    spec["priorityClassName"] = rng.choice(list(words.PRIORITIES)) + "-patient" * has("patience", 0.1)
    return objects.pod(
        name,
        namespace=rng.choices(words.NAMESPACES, (6, 2, 1))[0],
        labels=words.labels(rng, words.POD_LABELS, 0.8),
        metadata={"ownerReferences": [_owner(rng)]} if rng.random() < 0.35 else None,
        **spec,
    )


def running_status(rng, pod):
    """Start times hardly ever tie. Some containers are in the middle of a resize."""
    started = datetime.fromtimestamp(rng.randrange(1_500_000_000, 1_600_000_000), UTC)
    status = {"phase": "Running", "startTime": f"{started:%Y-%m-%dT%H:%M:%SZ}"}
    if rng.random() < 0.25:
        for field, statuses in (
            ("containers", "containerStatuses"),
            ("initContainers", "initContainerStatuses"),
        ):
            status[statuses] = [_resizing(rng, each) for each in pod["spec"].get(field, ())]
        if reason := rng.choice(("", "Infeasible", "Deferred")):
            status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": reason}]
    return status


def _sizes(rng, has):
    def container(name, **fields):
        amounts = {"cpu": rng.choice(_CPUS), "memory": rng.choice(_MEMORIES)}
        if has("size", 0.03):
            amounts["cpu"] = rng.choice(("3", "7", "20"))
        amounts |= {resource: rng.choice(sizes) for resource, sizes in _RARE.items() if has("size", 0.04)}
        if HUGE_PAGES in amounts:
            amounts["memory"] = "64Mi"
        side = "limits" if rng.random() < 0.15 else "requests"
        return objects.container(name, image=rng.choice(words.POD_IMAGES), **{side: amounts}, **fields)

    spec = {"containers": [container(f"main-{i}") for i in range(rng.choice((1, 1, 1, 2, 3)))]}
    if rng.random() < 0.25:
        spec["initContainers"] = [
            container(f"init-{i}", **rng.choice(({}, {"restartPolicy": "Always"})))
            for i in range(rng.randint(1, 3))
        ]
    if rng.random() < 0.12:
        spec["runtimeClassName"] = "sandboxed"
    if rng.random() < 0.12:
        spec["resources"] = _pod_level(rng, spec["containers"] + spec.get("initContainers", []))
    return spec


def _pod_level(rng, containers):
    """The pod's own amounts must cover its containers', so these are made small."""
    for each in containers:
        small = {"cpu": rng.choice((None, "100m")), "memory": rng.choice((None, "64Mi"))}
        each["resources"] = objects.container(requests=small)["resources"]
    amounts = rng.choice(({"cpu": "1200m"}, {"memory": "1Gi"}, {"cpu": "700m", "memory": "3Gi"}))
    if rng.random() < 0.2:
        return {"limits": amounts | {HUGE_PAGES: "128Mi"}}
    return {rng.choice(("requests", "requests", "limits")): amounts}


def _port(rng, spec):
    number = rng.choice((80, 80, 443))
    port = {"containerPort": number, "protocol": rng.choice(("TCP", "TCP", "UDP"))}
    if rng.random() < 0.2:
        spec["hostNetwork"] = True
        return port
    return port | {
        "hostPort": number,
        "hostIP": rng.choice(("", "", "0.0.0.0", "10.0.0.1", "10.0.0.2", "::")),
    }


def _owner(rng):
    kind, version = rng.choice([*words.CONTROLLER_KINDS.items(), ("Job", "batch/v1")])
    name = rng.choice(words.POD_LABELS["app"])
    return {"apiVersion": version, "kind": kind, "name": name, "uid": name, "controller": rng.random() < 0.9}


def _resizing(rng, container):
    def amounts():
        return objects.container("", rng.choice(_CPUS), rng.choice(_MEMORIES))["resources"].get(
            "requests", {}
        )

    status = {"name": container["name"], "image": container["image"], "allocatedResources": amounts()}
    return status | ({"resources": {"requests": amounts()}} if rng.random() < 0.8 else {})
