"""Every rule, in the order that decides which one a refused node is counted under."""

from typing import Any

from scheduler.cache.allocator import Allocator
from scheduler.rules.kubernetes import (
    admissible,
    balance,
    cordon,
    fit,
    fullness,
    host_ports,
    image_locality,
    node_affinity,
    node_features,
    pod_affinity,
    spread,
    taints,
)
from scheduler.rules.policy import (
    cpu_hardcap,
    daemon_sets,
    fragmentation,
    limit_ratio,
    limit_risk,
    pod_density,
    reserved,
    shared_limits,
)
from scheduler.rules.rule import Filter, Score
from scheduler.rules.volumes import filters as volumes
from scheduler.rules.volumes.allocator import VolumeAllocator

ALLOCATORS: tuple[type[Allocator[Any]], ...] = (VolumeAllocator,)

FILTERS: tuple[Filter, ...] = (
    admissible.FILTER,
    node_affinity.NAME_FILTER,
    cordon.FILTER,
    taints.FILTER,
    node_affinity.FILTER,
    host_ports.FILTER,
    fit.FILTER,
    *volumes.FILTERS,
    spread.FILTER,
    pod_affinity.FILTER,
    volumes.SECOND_PASS,
    node_features.FILTER,
    # The policy comes last, so that a node counted under it is one that kube-scheduler would have taken.
    cpu_hardcap.FILTER,
    pod_density.FILTER,
    reserved.FILTER,
    daemon_sets.FILTER,
    limit_ratio.FILTER,
    shared_limits.CLUSTER_RESOURCES,
    shared_limits.BUDGETS,
)

SCORES: tuple[Score, ...] = (
    taints.SCORE,
    node_affinity.SCORE,
    fullness.SCORE,
    spread.SCORE,
    pod_affinity.SCORE,
    balance.SCORE,
    image_locality.SCORE,
    limit_risk.SCORE,
    fragmentation.SCORE,
)

# A pod placed on one node changes what these say of no other, and a filter here only by taking its
# `Room`'s need. A score here reads only the pod's requests, and is not scaled among the feasible nodes.
NODE_LOCAL: frozenset[Filter | Score] = frozenset(
    {
        admissible.FILTER,
        node_affinity.NAME_FILTER,
        cordon.FILTER,
        taints.FILTER,
        node_affinity.FILTER,
        fit.FILTER,
        node_features.FILTER,
        cpu_hardcap.FILTER,
        pod_density.FILTER,
        reserved.FILTER,
        daemon_sets.FILTER,
        limit_ratio.FILTER,
        fullness.SCORE,
        balance.SCORE,
    }
)
