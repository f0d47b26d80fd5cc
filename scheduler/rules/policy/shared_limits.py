"""`clusterResources` and `budgets`: counters that belong to no node."""

from collections.abc import Iterator

import numpy as np

from scheduler.cache.changes import Change
from scheduler.cache.columns import CEILING, Vector
from scheduler.cache.peers import PodQuery
from scheduler.cache.presence import Crowd
from scheduler.model.policy import Budget
from scheduler.model.record import PodRecord
from scheduler.model.selectors import EVERYTHING
from scheduler.rules.figures import shortage
from scheduler.rules.rule import Attempt, Check, Filter, Room, Scope


def cluster_resource_checks(attempt: Attempt) -> Iterator[Check]:
    cluster = attempt.cluster
    for resource, limit in cluster.policy.cluster_resources.items():
        if resource in attempt.pod.demand.requests:
            reason = f"node(s) would exceed the cluster's supply of {resource}"
            yield from _within(attempt, resource, limit, cluster.shared.total[resource], reason, None)


def budget_checks(attempt: Attempt) -> Iterator[Check]:
    cluster, namespace = attempt.cluster, attempt.pod.namespace
    if cluster.policy.budgets and namespace not in cluster.workloads.namespaces:
        yield Check.of_pod(
            attempt, f'namespace "{namespace}" has not been seen yet, so its budgets are unknown'
        )
    for budget in cluster.shared.budgets_of(namespace):
        yield from _within_budget(attempt, budget)


def _within_budget(attempt: Attempt, budget: Budget) -> Iterator[Check]:
    shared = attempt.cluster.shared
    for resource, limit in budget.requests.items():
        if resource in attempt.pod.demand.requests:
            reason = f"node(s) would exceed the {resource} of budget {budget.name}"
            yield from _within(
                attempt, resource, limit, shared.by_budget[budget.name][resource], reason, budget
            )


def _within(
    attempt: Attempt, resource: str, limit: int, used: int, reason: str, budget: Budget | None
) -> Iterator[Check]:
    cluster, pod = attempt.cluster, attempt.pod
    need = pod.demand.requests[resource]

    def amount(other: PodRecord) -> int:
        covered = budget is None or budget in cluster.shared.budgets_of(other.namespace)
        return other.demand.requests.get(resource, 0) if covered else 0

    def at_most(crowd: Crowd) -> Vector:
        if budget is None:
            return crowd.requests(resource)
        members = PodQuery(EVERYTHING, cluster.shared.namespaces_of(budget))
        return crowd.requests(resource) * (crowd.matching(members) > 0)

    # A hold on any node keeps its part of the counter, so holds are taken off here and not node by node.
    if need <= limit - used - sum(each.total(resource) for each in cluster.holds.presence.requests.values()):
        return
    holders = cluster.holds.against(pod, cluster.holds)
    free = limit - used - sum(map(amount, holders))
    if need > free:
        slack = np.full(cluster.slots.size, max(free - need, -CEILING), np.int64)
        room = Room(
            slack, 0, lambda other, _: amount(other) if other.placed else 0, total=at_most, shared=True
        )
        check = Check.of_room(room, reason, lambda _: shortage(resource, need, free))
        check.resolvable = need <= limit
        if need <= limit - used:
            check.held_for = tuple(filter(amount, holders))
        yield check


# Pods on a node that cannot be reached would keep their shares, so they are no victims.
_WAKES = Change.POD_LEFT | Change.NODE_TAINTS | Change.NODE_REMOVED
CLUSTER_RESOURCES = Filter(
    "ClusterResources", cluster_resource_checks, _WAKES, Scope.SHARED, reports_all=True
)
BUDGETS = Filter("Budgets", budget_checks, _WAKES | Change.NAMESPACES, Scope.SHARED, reports_all=True)
