"""The nodes that are past the policy's node rules, as after it was tightened."""

from collections.abc import Callable, Iterator

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask
from scheduler.model.demand import Demand
from scheduler.model.policy import MissingLimits, NodePool
from scheduler.model.quantity import CPU, PODS
from scheduler.rules.policy.limit_ratio import limit_cap
from scheduler.rules.pools import density_cap, pools, usable

_Suspects = Iterator[tuple[Mask, Callable[[Demand], bool]]]
"""Nodes that are past a rule if they have a pod to which it applies."""


def past_policy(cluster: Cluster) -> Mask:
    """Add-ons are exempt, so a node that has only those is past nothing."""
    past = np.zeros_like(cluster.nodes.present)
    for nodes, applies in _suspects(cluster):
        for slot in (nodes & ~past).nonzero()[0].tolist():
            past[slot] = any(
                applies(pod.demand) and not pod.is_add_on for pod in cluster.pods_on.get(slot, ())
            )
    return past


def _suspects(cluster: Cluster) -> _Suspects:
    for pool, members in pools(cluster):
        for nodes, applies in _in_pool(cluster, pool, members):
            yield nodes & members, applies
    if cluster.policy.require_cpu_hardcap:
        yield cluster.nodes.lacks_hardcap & cluster.nodes.present, lambda demand: CPU in demand.capped


def _in_pool(cluster: Cluster, pool: NodePool, members: Mask) -> _Suspects:
    """Each test is used before the next is made."""
    if pool.pods_per_core:
        yield cluster.requested[PODS] > density_cap(cluster, pool), lambda _: True
    for name, amount in pool.reserved.items():
        if amount and name not in cluster.policy.cluster_resources:
            yield cluster.requested[name] > usable(cluster, name), lambda demand: name in demand.requests
    for name in pool.max_limit_ratio:
        if name not in cluster.policy.cluster_resources:
            over = cluster.limits[name] > limit_cap(cluster, pool, members, name)
            yield over, lambda demand: name in demand.limits
        if pool.missing_limits is MissingLimits.REFUSE:
            yield members, lambda demand: name in demand.unbounded
