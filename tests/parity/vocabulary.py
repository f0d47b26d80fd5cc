"""The few names that random clusters and pods are made of. With so few, they often collide."""

from tests.support.objects import HOSTNAME, ZONE, priority_class

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
RACK = "example.com/rack"
GPU = "example.com/gpu"
HUGE_PAGES = "hugepages-2Mi"

TOPOLOGY_KEYS = (HOSTNAME, HOSTNAME, ZONE, ZONE, RACK)
NAMESPACES = ("red", "green", "blue")
NAMESPACE_LABELS = {"team": ("a", "b"), "stage": ("dev", "live")}
NODE_LABELS = {
    ZONE: ("z0", "z1", "z2", "z3"),
    RACK: ("r0", "r1", "r2", "r3", "r4", ""),
    "disk": ("ssd", "hdd"),
    "generation": ("1", "3", "12", "07", "new"),
}
POD_LABELS = {"app": ("web", "db", "cache", "job"), "tier": ("front", "back"), "revision": ("1", "2")}
TAINTS = {"dedicated": ("ml", "batch"), "spot": ("true", ""), "aging": ("",)}
EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")
IMAGE_MEBIBYTES = {
    "app:1": 40,
    "app:latest": 700,
    "model:2": 4100,
    "registry.example:5000/tool:latest": 333,
    "base@sha256:" + "a" * 64: 1500,
}
POD_IMAGES = (*IMAGE_MEBIBYTES, "app", "registry.example:5000/tool", "absent:1")
CONTROLLER_KINDS = {"ReplicationController": "v1", "ReplicaSet": "apps/v1", "StatefulSet": "apps/v1"}

PRIORITIES = {"idle": -10, "low": 0, "middle": 10, "high": 1000, "top": 100_000}
CLASSES = [
    *(priority_class(name, value) for name, value in PRIORITIES.items()),
    *(
        priority_class(f"{name}-patient", value, preemptionPolicy="Never")
        for name, value in PRIORITIES.items()
    ),
    {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "sandboxed"},
        "handler": "sandboxed",
        "overhead": {"podFixed": {"cpu": "130m", "memory": "70Mi"}},
    },
]


def some(rng, make, most=2):
    return [make() for _ in range(rng.randint(1, most))]


def labels(rng, choices, chance):
    return {key: rng.choice(values) for key, values in choices.items() if rng.random() < chance}


def expression(rng, choices):
    key = rng.choice(list(choices))
    operator = rng.choice(("In", "In", "NotIn", "Exists", "DoesNotExist"))
    values = rng.sample(choices[key], rng.randint(1, 2)) if operator.endswith("In") else []
    return {"key": key, "operator": operator, "values": values}


def selector(rng, choices):
    """A label selector: now and then absent or empty."""
    roll = rng.random()
    if roll < 0.1:
        return None if roll < 0.04 else {}
    if roll < 0.65:
        key = rng.choice([next(iter(choices)), *choices])
        return {"matchLabels": {key: rng.choice(choices[key])}}
    return {"matchExpressions": some(rng, lambda: expression(rng, choices))}
