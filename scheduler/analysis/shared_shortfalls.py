"""The budgets and cluster resources that some waiting pods would overdraw."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.model.record import PodRecord
from scheduler.rules.policy.shared_limits import counters_of, joint_share, share_of


class Shortfall(NamedTuple):
    budget: str | None
    """None for one of the policy's `clusterResources`."""
    resource: str
    limit: int
    taken: int
    """By placed pods, and by those that hold a place ahead of these."""
    need: int


def shortfalls(
    cluster: Cluster, pods: Sequence[PodRecord], wanted: int, *, largest: bool
) -> Iterator[Shortfall]:
    """For the `wanted` largest or smallest of the pods, which share a namespace."""
    own = set(pods)
    holders = [each for each in cluster.holds.against(pods[0], cluster.holds) if each not in own]
    for counter in counters_of(cluster, pods[0].namespace):
        budget, resource, limit, used = counter
        chosen = sorted(pods, key=partial(share_of, cluster, counter), reverse=largest)[:wanted]
        need = joint_share(cluster, counter, chosen)
        taken = used + joint_share(cluster, counter, [*holders, *chosen]) - need
        if need and taken + need > limit:
            yield Shortfall(budget.name if budget else None, resource, limit, taken, need)
