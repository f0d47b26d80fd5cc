"""Figures about the cluster as a whole, for statuses, metrics and reports."""

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask
from scheduler.model.policy import PolicyUsage
from scheduler.rules.pools import pools


def policy_usage(cluster: Cluster) -> PolicyUsage:
    shared = cluster.shared
    return PolicyUsage(
        pool_nodes={pool.name: int(np.count_nonzero(members)) for pool, members in pools(cluster)},
        budgets={
            budget.name: {resource: shared.by_budget[budget.name][resource] for resource in budget.requests}
            for budget in cluster.policy.budgets
        },
        cluster_resources={resource: shared.total[resource] for resource in cluster.policy.cluster_resources},
    )


def overcommitted(cluster: Cluster) -> Mask:
    """The nodes whose pods request more of something than the node lists."""
    mask = np.zeros_like(cluster.nodes.present)
    for resource in cluster.requested.resources():
        if resource not in cluster.policy.cluster_resources:
            allocatable = cluster.nodes.allocatable[resource]
            mask |= (cluster.requested[resource] > allocatable) & (allocatable > 0)
    return mask
