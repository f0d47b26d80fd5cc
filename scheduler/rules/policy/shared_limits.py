"""`clusterResources` and `budgets`: counters that belong to no node."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from scheduler.cache.changes import Change
from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import CEILING, Vector
from scheduler.cache.peers import PodQuery
from scheduler.cache.presence import Crowd
from scheduler.model.devices.classes import class_counted
from scheduler.model.figures import shortage
from scheduler.model.policy import Budget
from scheduler.model.record import PodRecord
from scheduler.model.selectors import EVERYTHING
from scheduler.rules.devices.extended import supplied
from scheduler.rules.devices.wants import most_wanted
from scheduler.rules.rule import Attempt, Check, Filter, Room, Scope


class SharedCounter(NamedTuple):
    budget: Budget | None
    """None for one of `clusterResources`."""
    resource: str
    limit: int
    used: int


def counters_of(cluster: Cluster, namespace: str) -> list[SharedCounter]:
    return [*_supplies(cluster), *_budgets(cluster, namespace)]


def share_of(cluster: Cluster, counter: SharedCounter, pod: PodRecord) -> int:
    """What a waiting pod would take, or what a placed one would free."""
    if not _covers(cluster, counter, pod):
        return 0
    if not class_counted(counter.resource):
        return pod.demand.requests.get(counter.resource, 0)
    if not pod.placed:
        return most_wanted(cluster, [pod])[counter.resource]
    return cluster.devices.freed_devices([pod])[counter.resource]


def joint_share(cluster: Cluster, counter: SharedCounter, waiting: Iterable[PodRecord]) -> int:
    if class_counted(counter.resource):
        return most_wanted(cluster, (each for each in waiting if _covers(cluster, counter, each)))[
            counter.resource
        ]
    return sum(share_of(cluster, counter, each) for each in waiting)


def _covers(cluster: Cluster, counter: SharedCounter, pod: PodRecord) -> bool:
    return counter.budget is None or counter.budget in cluster.shared.budgets_of(pod.namespace)


def title(budget: str | None, resource: str) -> str:
    return f"the {resource} of budget {budget}" if budget else f"the cluster's supply of {resource}"


def _supplies(cluster: Cluster) -> Iterator[SharedCounter]:
    for resource, limit in cluster.policy.cluster_resources.items():
        yield SharedCounter(
            None, resource, limit, cluster.shared.total[resource] - _foreseen(cluster, None, resource)
        )


def _budgets(cluster: Cluster, namespace: str) -> Iterator[SharedCounter]:
    for budget in cluster.shared.budgets_of(namespace):
        for resource, limit in budget.requests.items():
            used = cluster.shared.by_budget[budget.name][resource] - _foreseen(cluster, budget, resource)
            yield SharedCounter(budget, resource, limit, used)


def _foreseen(cluster: Cluster, budget: Budget | None, resource: str) -> int:
    """The devices that a trial takes to be free already."""
    devices = cluster.devices
    if not (devices.foresight and (class_name := class_counted(resource))):
        return 0
    return sum(
        grant.class_name == class_name
        for keys in devices.foreseen()
        for key in keys
        if budget is None or budget in cluster.shared.budgets_of(key.partition("/")[0])
        for grant in devices.use.by_claim.get(key, ())
    )


def cluster_resource_checks(attempt: Attempt) -> Iterator[Check]:
    for counter in _supplies(attempt.cluster):
        yield from _within(attempt, counter)


def budget_checks(attempt: Attempt) -> Iterator[Check]:
    cluster, namespace = attempt.cluster, attempt.pod.namespace
    if cluster.policy.budgets and namespace not in cluster.workloads.namespaces:
        yield Check.of_pod(
            attempt, f'namespace "{namespace}" has not been seen yet, so its budgets are unknown'
        )
    for counter in _budgets(cluster, namespace):
        yield from _within(attempt, counter)


def _within(attempt: Attempt, counter: SharedCounter) -> Iterator[Check]:
    cluster, pod = attempt.cluster, attempt.pod
    budget, resource, limit, used = counter
    of_devices = bool(class_counted(resource))
    need = most_wanted(cluster, [pod])[resource] if of_devices else pod.demand.requests.get(resource, 0)
    if not need:
        return
    name = budget.name if budget else None
    limit = attempt.profile.raised.get((name, resource), limit)
    amount = partial(share_of, cluster, counter)

    def at_most(crowd: Crowd) -> Vector | None:
        if of_devices:
            return None
        if budget is None:
            return crowd.requests(resource)
        members = PodQuery(EVERYTHING, cluster.shared.namespaces_of(budget))
        return crowd.requests(resource) * (crowd.matching(members) > 0)

    # A hold on any node keeps its part of the counter, so holds are taken off here and not node by node.
    all_held = sum(each.total(resource) for each in cluster.holds.presence.requests.values())
    if need <= limit - used - all_held and not of_devices:
        return
    holders = cluster.holds.against(pod, cluster.holds.needy if of_devices else cluster.holds)
    # A holder may share the pod's claim.
    held = joint_share(cluster, counter, [*holders, pod]) - need if of_devices else sum(map(amount, holders))
    free = limit - used - held
    if need > free:
        slack = np.full(cluster.slots.size, max(free - need, -CEILING), np.int64)
        room = Room(
            slack, 0, lambda other, _: amount(other) if other.placed else 0, total=at_most, shared=True
        )
        reason = f"node(s) would exceed {title(name, resource)}"
        check = Check.of_room(room, reason, lambda _: shortage(resource, need, free))
        check.resolvable = need <= limit
        if of_devices and most_wanted(cluster, [pod], extended_too=False)[resource] <= max(free, 0):
            # Only its extended resources pass the limit, and a node that lists those gives them no claim.
            listed = [cluster.nodes.allocatable[each] > 0 for each in supplied(cluster, pod)]
            check.refused = check.refused > np.logical_and.reduce(listed)
        if need <= limit - used:
            check.held_for = tuple(filter(amount, holders))
        yield check


# Pods on a node that cannot be reached would keep their shares, so they are no victims.
_WAKES = Change.POD_LEFT | Change.SUPPLY | Change.NODE_TAINTS | Change.NODE_REMOVED
CLUSTER_RESOURCES = Filter(
    "ClusterResources", cluster_resource_checks, _WAKES, Scope.SHARED, reports_all=True
)
BUDGETS = Filter("Budgets", budget_checks, _WAKES | Change.NAMESPACES, Scope.SHARED, reports_all=True)
