"""A full and varied cluster, as plain dicts that need no API server: `mixed_objects(nodes, seed)`.

There are two workloads and some fifteen placed pods for each node. Objects share their inner parts, so copy
one deeply before changing it.
"""

import itertools
import random
from collections import Counter
from dataclasses import dataclass

from tests.bench.helm import STORAGE_CLASS, Component, stamped
from tests.bench.mixed_nodes import GPU, POOL, TYPES, ZONES, Nodes
from tests.support import objects, storage

NEVER_FITS = "example.com/never-fits"
"""A label of the backlog's pods."""

_FULLNESS = 0.85
_WORKLOADS_PER_NODE = 2
_NAMESPACES_PER_NODE = 0.08
_BURST_PER_NODE = 0.6
_BACKLOG_PER_NODE = 0.1
_CHURN_PER_NODE = 1
_MOST_DRAWS = 12
# Spreading the new pods fills the large gaps first, so a larger one would be left waiting.
_MOST_MILLICORES = 1100
_CHARTS = 60
_ROLES = ("server", "worker", "metrics")
_PRIORITIES = {"important": 1000, "critical": 100_000, "agent": 1_000_000}
_GPU_TOLERATION = {"key": GPU, "operator": "Exists", "effect": "NoSchedule"}


@dataclass(frozen=True)
class MixedCluster:
    surroundings: list
    """Namespaces, classes, nodes, workloads, Services, budgets, claims and volumes."""
    placed: list
    backlog: list
    """Waiting pods that can never fit, even by evicting."""
    burst: list
    """Waiting pods that fit without evicting."""
    churn: list
    """Pairs of a placed pod that ends, and the waiting pod that replaces it."""


def _pick(chance, weights):
    return chance.choices(list(weights), list(weights.values()))[0]


def _zipf(names):
    return {name: 1 / rank for rank, name in enumerate(names, 1)}


def _priority(name):
    return {"priorityClassName": name, "priority": _PRIORITIES[name]} if name else {"priority": 0}


def _names(chance, namespaces):
    """A few namespaces and charts have most of the releases, and releases' names recur across namespaces."""
    namespaces, charts = _zipf(namespaces), _zipf(f"chart{number}" for number in range(_CHARTS))
    installed = Counter()
    while True:
        namespace, chart = _pick(chance, namespaces), _pick(chance, charts)
        installed[namespace, chart] += 1
        for role in _ROLES[: _pick(chance, {1: 6, 2: 3, 3: 1})]:
            yield namespace, chart, f"{chart}-{installed[namespace, chart]}", role


def _component(chance, names):
    millicores = _pick(chance, {50: 6, 100: 20, 250: 24, 500: 23, 1000: 16, 2000: 8, 3000: 3})
    # Some requests are round, and some were set by an autoscaler.
    millicores += _pick(chance, {0: 7, chance.randrange(50): 3})
    mebibytes = millicores * _pick(chance, {2: 30, 4: 55, 6: 15})
    component = Component(*names, millicores, mebibytes)
    component.spec = _priority(_pick(chance, {None: 65, "important": 28, "critical": 7}))
    component.anti_affinity = _pick(chance, {None: 45, "preferred": 45, "required": 10})
    component.spread = _pick(chance, {None: 70, "soft": 18, "hard": 12})
    if chance.random() < 0.12:
        component.kind, component.has_volumes = "StatefulSet", chance.random() < 0.7
    # A volume's zone could be the one that a hard spread forbids.
    if component.has_volumes and component.spread:
        component.spread = "soft"
    if pool := _pick(chance, {None: 87, "general": 4, "memory": 3, "compute": 4, "gpu": 2}):
        component.spec["nodeSelector"] = {POOL: pool}
    if pool == "gpu":
        component.millicores, component.mebibytes, component.extended = 3900, 28 * 1024, {GPU: 1}
        component.spec["tolerations"] = [_GPU_TOLERATION]
    if chance.random() < 0.08:
        component.spec["schedulerName"] = "default-scheduler"
    return component


def _misfit(chance, names):
    component = Component(*names, 100 + chance.randrange(900), 512, more_labels={NEVER_FITS: "true"})
    component.spec = _priority(_pick(chance, {None: 9, "important": 1}))
    component.anti_affinity = _pick(chance, {None: 1, "preferred": 2, "required": 1})
    component.spread = _pick(chance, {None: 2, "soft": 1, "hard": 1})
    largest = 1000 * max(type.cores for type in TYPES)
    match chance.randrange(4):
        case 0:
            component.millicores += largest
        case 1:
            # Only the node's agent, which outranks it, makes a search for victims vain.
            component.millicores = largest
        case 2:
            component.spec["nodeSelector"] = {POOL: "retired"}
        case 3:
            # It lacks the toleration.
            component.extended = {GPU: 1}
    return component


def _agent():
    spec = {"schedulerName": "default-scheduler", "tolerations": [_GPU_TOLERATION], **_priority("agent")}
    return Component("agents", "logs", "logs", "agent", 100, 128, "DaemonSet", spec=spec)


def _fill(chance, nodes, components):
    """Most workloads end with a few pods, and a few with hundreds."""
    weights = list(itertools.accumulate(min(chance.paretovariate(1.2), 100) for _ in components))
    for component in components:
        nodes.place(component)
    # On a few nodes, memory or an unused pool can put the goal out of reach.
    for component in chance.choices(components, cum_weights=weights, k=_MOST_DRAWS * len(components)):
        if nodes.fullness >= _FULLNESS:
            return
        nodes.place(component)


def _infrastructure(namespaces, nodes):
    yield from map(objects.namespace, namespaces)
    yield from itertools.starmap(objects.priority_class, _PRIORITIES.items())
    yield storage.storage_class(STORAGE_CLASS, storage.DRIVER)
    for node in nodes.objects:
        yield node
        yield storage.csi_node(node["metadata"]["name"], {storage.DRIVER: 25})


def _installed(chance, component, hosts, waiting):
    """Every object of a workload but its pods."""
    replicas = len(hosts) + waiting
    yield component.controller(replicas)
    if chance.random() < 0.85:
        yield component.service()
    if chance.random() < 0.5:
        yield component.budget(len(hosts), replicas, _pick(chance, {0: 1, 1: 7, 1 + replicas // 4: 2}))
    if component.has_volumes:
        for number, host in enumerate([*hosts, *range(waiting)]):
            yield from component.claim_and_volume(number, ZONES[host % len(ZONES)])


def mixed_cluster(node_count=5000, seed=0):
    chance = random.Random(seed)
    nodes = Nodes(node_count, chance)
    namespaces = [f"team-{number}" for number in range(1 + round(node_count * _NAMESPACES_PER_NODE))]
    names = _names(chance, namespaces)
    backlog_size = max(round(node_count * _BACKLOG_PER_NODE), 1)
    misfits = [_misfit(chance, next(names)) for _ in range(1 + backlog_size // 2)]
    workloads = node_count * _WORKLOADS_PER_NODE - len(misfits)
    components = [_component(chance, next(names)) for _ in range(workloads)]
    agent = _agent()
    for number in range(node_count):
        nodes.put(agent, number)
    _fill(chance, nodes, components)

    ours = nodes.with_ample_room(
        each for each in components if "schedulerName" not in each.spec and each.millicores < _MOST_MILLICORES
    )
    replicas = [(component, number) for component in ours for number in range(len(nodes.hosts[component]))]
    assert replicas, f"{node_count} nodes are too few to leave room in every zone"
    numbers = {each: itertools.count(len(nodes.hosts[each])) for each in (*ours, *misfits)}
    # Workloads grow in proportion to their size.
    growing = [component for component, _ in chance.choices(replicas, k=round(node_count * _BURST_PER_NODE))]
    stuck = chance.choices(misfits, k=backlog_size)
    burst, backlog = ([each.pod(next(numbers[each])) for each in group] for group in (growing, stuck))

    surroundings = [*map(stamped, _infrastructure([agent.namespace, *namespaces], nodes))]
    waiting, placed = Counter(growing + stuck), {}
    for component in (agent, *components, *misfits):
        surroundings += _installed(chance, component, nodes.hosts[component], waiting[component])
        for number, host in enumerate(nodes.hosts[component]):
            placed[component, number] = component.pod(number, nodes.objects[host]["metadata"]["name"])

    churn = []
    for component, number in chance.sample(replicas, min(node_count * _CHURN_PER_NODE, len(replicas))):
        # A StatefulSet's pod comes back under its own name, and so to its own claim.
        successor = component.pod(number if component.kind == "StatefulSet" else next(numbers[component]))
        successor["metadata"]["uid"] = f"ffffffff{successor['metadata']['uid'][8:]}"
        churn.append((placed[component, number], successor))
    return MixedCluster(surroundings, list(placed.values()), backlog, burst, churn)


def mixed_objects(node_count=5000, seed=0):
    """Every object, with the waiting pods last. The engine has no use for the PriorityClasses."""
    cluster = mixed_cluster(node_count, seed)
    yield from (*cluster.surroundings, *cluster.placed, *cluster.backlog, *cluster.burst)
