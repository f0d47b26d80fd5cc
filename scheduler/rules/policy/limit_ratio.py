"""`maxLimitRatio` and `missingLimits`: a bound on how far limits may exceed what a node has."""

import math
from collections.abc import Iterator

import numpy as np

from scheduler.cache.changes import Change
from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import CEILING, Mask, Vector
from scheduler.model.figures import noun, told_apart
from scheduler.model.policy import MissingLimits, NodePool
from scheduler.rules.pools import only_in, pools, usable
from scheduler.rules.rule import Attempt, Check, Filter, Room, Scope


def checks(attempt: Attempt) -> Iterator[Check]:
    demand = attempt.pod.demand
    for pool, members in pools(attempt.cluster):
        if attempt.pod.is_add_on:
            return
        for resource in pool.max_limit_ratio:
            if pool.missing_limits is MissingLimits.REFUSE and resource in demand.unbounded:
                yield Check(
                    members, f"node(s) require a {resource} limit on every container in pool {pool.name}"
                )
            if resource in demand.limits and resource not in attempt.cluster.policy.cluster_resources:
                yield _within_ratio(attempt, pool, members, resource)


def limit_cap(cluster: Cluster, pool: NodePool, members: Mask, resource: str) -> Vector:
    def build() -> Vector:
        # Nodes come in few sizes, so exact arithmetic is cheap.
        sizes, positions = np.unique(usable(cluster, resource), return_inverse=True)
        caps = [min(math.floor(pool.max_limit_ratio[resource] * size), CEILING) for size in sizes.tolist()]
        return only_in(members, np.array(caps, np.int64)[positions])

    return cluster.nodes.memo.get(("limit cap", pool.name, resource), build)


def _within_ratio(attempt: Attempt, pool: NodePool, members: Mask, resource: str) -> Check:
    cluster, need = attempt.cluster, attempt.pod.demand.limits[resource]
    cap = limit_cap(cluster, pool, members, resource)
    spare = np.where(members, cap - cluster.limits[resource], CEILING)

    def detail(slot: int) -> str:
        total, allowed = told_apart(resource, cluster.limits.amount(slot, resource) + need, int(cap[slot]))
        return f"{noun(resource)} limits would total {total}, and {allowed} is allowed"

    room = Room(
        spare,
        min(need, CEILING),
        lambda other, _: other.demand.limits.get(resource, 0),
        cap,
        lambda crowd: crowd.limits(resource),
    )
    return Check.of_room(room, f"node(s) would exceed the {resource} limit ratio of pool {pool.name}", detail)


FILTER = Filter(
    "MaxLimitRatio",
    checks,
    Change.POD_LEFT | Change.NODE_STATUS | Change.NODE_LABELS,
    Scope.POLICY,
    reports_all=True,
    node_local=True,
)
