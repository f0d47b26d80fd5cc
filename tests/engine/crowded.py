"""Full and varied clusters of any size, each with the pods whose decisions it makes costly."""

import random

from tests.support.engine import World
from tests.support.objects import (
    HOSTNAME,
    REQUIRED,
    ZONE,
    disruption_budget,
    gang_labels,
    namespace,
    node,
    pod,
)

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
PODS_A_NODE = 4


def nodes(count, cpu=32, memory="128Gi"):
    return [node(f"n{i}", cpu, memory, labels={ZONE: f"z{i % 3}"}) for i in range(count)]


def helm_labels(release):
    prefix = "app.kubernetes.io"
    return {f"{prefix}/component": "server", f"{prefix}/instance": release, f"{prefix}/name": "web"}


def apart(labels, *, required=False):
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": HOSTNAME}
    return {
        "podAntiAffinity": {REQUIRED: [term]}
        if required
        else {PREFERRED: [{"weight": 100, "podAffinityTerm": term}]}
    }


def spread(labels):
    selector = {"matchLabels": labels}
    return [
        {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}
    ]


def service(name, labels):
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": labels}}


def _distinct(i):
    return f"{100 + i % 900}m", f"{100 + i}Mi"


def _filled(size, make):
    """`make` gives the pod of a number, which is placed at first and waits later."""
    placed = size * PODS_A_NODE
    world = World(*nodes(size), *(make(i, node=f"n{i % size}") for i in range(placed)))
    return world, lambda i: make(placed + i)


def helm_releases(size, *, clean=False):
    """Each pod is its own release, and prefers to stay away from its own labels."""

    def make(i, **fields):
        labels = {"app": f"r{i}"} if clean else helm_labels(f"r{i}")
        return pod(f"p{i}", *_distinct(i), labels=labels, affinity=apart(labels), **fields)

    return _filled(size, make)


def tenants(size, *, clean=False):
    """Each namespace has its own `app: web`."""

    def make(i, **fields):
        labels, home = ({"app": f"web-{i}"}, "default") if clean else ({"app": "web"}, f"t{i}")
        return pod(f"p{i}", *_distinct(i), labels=labels, namespace=home, affinity=apart(labels), **fields)

    world, make = _filled(size, make)
    return world.add(*(namespace(f"t{i}") for i in range(size * PODS_A_NODE * 2))), make


def services(size, *, clean=False):
    """A Service for each pod, all in one namespace. The clean cluster has those of the waiting pods alone."""
    world, make = _filled(
        size, lambda i, **fields: pod(f"p{i}", *_distinct(i), labels=helm_labels(f"r{i}"), **fields)
    )
    placed = size * PODS_A_NODE
    return world.add(
        *(service(f"s{i}", helm_labels(f"r{i}")) for i in range(placed * clean, placed + 500))
    ), make


def nominations(size, *, clean=False):
    """One nominated pod for each five nodes."""
    world, make = _filled(size, lambda i, **fields: pod(f"p{i}", *_distinct(i), **fields))
    for i in range(0 if clean else size // 5):
        held = {"status": {"nominatedNodeName": f"n{5 * i}"}, "schedulingGates": [{"name": "later"}]}
        world.add(pod(f"held{i}", 8, priority=10, **held))
    return world, make


def small_lesser_pods(size, *, clean=False):
    """The waiting pods are refused, and the pods that they may evict free too little."""
    world = World(*nodes(size))
    for i in range(size):
        world.add(pod(f"big{i}", 30, node=f"n{i}", priority=100))
        world.add(*(pod(f"small{i}-{k}", "100m", node=f"n{i}", priority=100 * clean) for k in range(10)))
    return world, lambda i: pod(f"p{i}", 8, f"{100 + i}Mi", priority=50)


COSTLY = (helm_releases, tenants, services, nominations, small_lesser_pods)


def full(size, pods_a_node=30, budgets=0, allowed=0):
    """Every node's CPU is taken by pods of no priority, whose workloads share these disruption budgets."""
    world, rng = World(*nodes(size, pods_a_node)), random.Random(0)
    world.add(*(disruption_budget(f"b{i}", allowed, helm_labels(f"r{i}")) for i in range(budgets)))
    for i in range(size * pods_a_node):
        labels = helm_labels(f"r{rng.randrange(budgets or 1)}")
        world.add(pod(f"low{i}", 1, "1Gi", node=f"n{i % size}", labels=labels))
    return world


def differing_members(count, cpu=3):
    labels = gang_labels("train", count)
    return [pod(f"m{i}", cpu, f"{1000 + i}Mi", labels=labels, priority=100) for i in range(count)]


def too_large(count):
    """Distinct pods with anti-affinity and spread, which a few ended pods make no room for."""
    for i in range(count):
        labels = helm_labels(f"w{i // 10}")
        constraints = {"affinity": apart(labels, required=True), "topologySpreadConstraints": spread(labels)}
        yield pod(f"w{i}", 16, f"{100 + i}Mi", labels=labels, **constraints)


def backlog(count, size=50):
    return full(size, 32).add(*too_large(count))
