"""Which pool each node follows, and what that leaves of its allocatable."""

from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import CEILING, Mask, Reals, Vector
from scheduler.model.policy import NodePool
from scheduler.model.quantity import PODS
from scheduler.rules.matching import with_labels


class Divisor(NamedTuple):
    """Usable allocatable, as a score divides by it."""

    amounts: Reals
    """1 where the node has none."""
    listed: Mask
    everywhere: bool


def pools(cluster: Cluster) -> list[tuple[NodePool, Mask]]:
    def build() -> list[tuple[NodePool, Mask]]:
        unclaimed, found = cluster.nodes.present.copy(), []
        for pool in cluster.policy.node_pools:
            members = with_labels(cluster.nodes, pool.node_selector) & unclaimed
            unclaimed &= ~members
            found.append((pool, members))
        return found

    return cluster.nodes.memo.get("pools", build) if cluster.policy.node_pools else []


def only_in(members: Mask, allowed: Vector) -> Vector:
    """A pool's limit, which binds no other node."""
    return np.where(members, allowed, CEILING)


def usable(cluster: Cluster, resource: str) -> Vector:
    """Allocatable, less what the node's pool reserves."""

    def build() -> Vector:
        amounts = cluster.nodes.allocatable[resource]
        for pool, members in pools(cluster):
            if resource in pool.reserved:
                amounts = np.maximum(amounts - members * min(pool.reserved[resource], CEILING), 0)
        return amounts

    return cluster.nodes.memo.get(("usable", resource), build)


def density_cap(cluster: Cluster, pool: NodePool) -> Vector:
    return cluster.nodes.cpu_capacity * pool.pods_per_core // 1000


def allowance(cluster: Cluster, resource: str) -> Vector:
    """The most that ordinary pods may bring a node's requests to."""

    def build() -> Vector:
        amounts = usable(cluster, resource)
        for pool, members in pools(cluster):
            if resource == PODS and pool.pods_per_core:
                amounts = np.minimum(amounts, only_in(members, density_cap(cluster, pool)))
        return amounts

    return cluster.nodes.memo.get(("allowance", resource), build)


def divisor(cluster: Cluster, resource: str) -> Divisor:
    def build() -> Divisor:
        amounts = usable(cluster, resource)
        listed = amounts > 0
        return Divisor(
            np.maximum(amounts, 1).astype(np.float64), listed, bool(listed[cluster.nodes.present].all())
        )

    return cluster.nodes.memo.get(("divisor", resource), build)
