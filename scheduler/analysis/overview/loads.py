"""How full the nodes are, as `nodes` prints it and the page draws it."""

from collections import Counter
from collections.abc import Iterable

import msgspec
import numpy as np

from scheduler.analysis.overview.usage import policy_usage
from scheduler.analysis.requests import requests_of
from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask, Vector
from scheduler.model.devices.classes import class_counted
from scheduler.model.figures import by_number
from scheduler.model.quantity import CPU, MEMORY, PODS
from scheduler.rules.devices.tally import Tally, class_resources, tally
from scheduler.rules.pools import pools

_FIRST = (CPU, MEMORY, PODS)


class View(msgspec.Struct, rename="camel"):
    """Encodes to JSON as it stands. CPU is in millicores and everything else in base units."""


class Load(View):
    """One resource, on one node or on several."""

    allocatable: int
    requests: int
    limits: int
    """A container without a limit counts at its request, as it does for the policy."""
    add_ons: int
    """The part of `requests` that DaemonSets and critical system pods make."""
    unbounded_pods: int
    """Pods that can use more than `limits` counts, since a container has no limit."""


class NodeView(View):
    name: str
    pool: str | None
    cordoned: bool
    not_ready: bool
    memory_at_risk: bool
    resources: dict[str, Load]


class SharedLimit(View):
    budget: str | None
    """None for one of the policy's `clusterResources`."""
    resource: str
    requests: int
    limit: int


def node_resources(cluster: Cluster) -> list[str]:
    """All that some node lists or has as devices, or that some placed pod requests."""
    requested = set(cluster.requested.resources()) - cluster.devices.suppliers.keys()
    names = {*cluster.nodes.allocatable.resources(), *requested, *class_resources(cluster)}
    return [*_FIRST, *sorted(names - {*_FIRST, *cluster.policy.cluster_resources})]


def memory_at_risk(cluster: Cluster) -> Mask:
    """The nodes that run out of memory if every pod uses what its limits allow."""
    return (cluster.limits[MEMORY] > cluster.nodes.allocatable[MEMORY]) & cluster.nodes.present


def load_columns(cluster: Cluster, resource: str) -> dict[str, Vector]:
    """What `Load` says of allocatable, requests and limits, for every slot at once."""
    if class_name := class_counted(resource):
        total, used = tally(cluster, class_name)
        return {"allocatable": total, "requests": used, "limits": used}
    requests, limits = cluster.requested[resource], cluster.limits[resource]
    if resource in cluster.devices.suppliers:
        # Elsewhere it is devices, which are shown under their class.
        listed = cluster.nodes.allocatable[resource] > 0
        requests, limits = requests * listed, limits * listed
    return {
        "allocatable": cluster.nodes.allocatable[resource],
        "requests": requests,
        "limits": np.maximum(limits, requests),
    }


def pool_names(cluster: Cluster) -> dict[int, str]:
    return {slot: pool.name for pool, members in pools(cluster) for slot in members.nonzero()[0].tolist()}


def slots_by_name(cluster: Cluster) -> list[int]:
    records = cluster.nodes.records
    return cluster.nodes.memo.get(
        "by name", lambda: sorted(records, key=lambda slot: by_number(records[slot].name))
    )


def node_views(cluster: Cluster, slots: Iterable[int]) -> list[NodeView]:
    """Visits each pod of these nodes."""
    resources, at_risk, pool_of = node_resources(cluster), memory_at_risk(cluster), pool_names(cluster)
    records = cluster.nodes.records
    tallies = {name: tally(cluster, class_counted(name)) for name in resources if class_counted(name)}
    return [
        NodeView(
            records[slot].name,
            pool_of.get(slot),
            records[slot].cordoned,
            records[slot].not_ready,
            bool(at_risk[slot]),
            _loads(cluster, slot, resources, tallies),
        )
        for slot in slots
    ]


def added_up(nodes: Iterable[NodeView]) -> dict[str, Load]:
    rows: dict[str, list[tuple[int, ...]]] = {resource: [] for resource in _FIRST}
    for node in nodes:
        for resource, load in node.resources.items():
            rows.setdefault(resource, []).append(msgspec.structs.astuple(load))
    order = [*_FIRST, *sorted(rows.keys() - _FIRST)]
    return {name: Load(*map(sum, zip(*rows[name], strict=True))) for name in order if rows[name]}


def shared_limits(cluster: Cluster) -> list[SharedLimit]:
    policy, used = cluster.policy, policy_usage(cluster)
    budgets = [
        SharedLimit(budget.name, resource, used.budgets[budget.name][resource], limit)
        for budget in policy.budgets
        for resource, limit in budget.requests.items()
    ]
    return budgets + [
        SharedLimit(None, resource, used.cluster_resources[resource], limit)
        for resource, limit in policy.cluster_resources.items()
    ]


def _loads(cluster: Cluster, slot: int, resources: list[str], tallies: dict[str, Tally]) -> dict[str, Load]:
    add_ons: Counter[str] = Counter()
    unbounded: Counter[str] = Counter()
    for pod in cluster.pods_on[slot]:
        unbounded.update(pod.demand.unbounded)
        if pod.is_add_on:
            add_ons.update(requests_of(cluster, [pod]) | pod.demand.requests)
    loads = {}
    for name in resources:
        allocatable = cluster.nodes.allocatable.amount(slot, name)
        requests, limits = cluster.requested.amount(slot, name), cluster.limits.amount(slot, name)
        if name in tallies:
            allocatable, requests = (int(each[slot]) for each in tallies[name])
            add_ons[name] = min(add_ons[name], requests)
        if allocatable or name in _FIRST or (requests and name not in cluster.devices.suppliers):
            loads[name] = Load(allocatable, requests, max(limits, requests), add_ons[name], unbounded[name])
    return loads
