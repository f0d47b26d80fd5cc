"""The check that several rules share: requests of one resource must stay within some amount."""

import numpy as np

from scheduler.cache.columns import CEILING, Vector
from scheduler.model.quantity import PODS, is_counted
from scheduler.rules.figures import shortage
from scheduler.rules.rule import Attempt, Check, Room, Share


def node_requests(attempt: Attempt) -> list[str]:
    """The resources that the pod needs from its node."""
    shared = attempt.cluster.policy.cluster_resources
    return [resource for resource in attempt.pod.demand.requests if resource not in shared]


def within(
    attempt: Attempt, resource: str, allowed: Vector, reason: str, share: Share | None = None
) -> Check:
    """The check that requests of one resource, the pod's included, stay within `allowed`."""
    cluster, need = attempt.cluster, attempt.pod.demand.requests[resource]
    spare = allowed - cluster.requested[resource]
    if attempt.profile.unlisted_counters_pass and is_counted(resource):
        spare = np.where(cluster.nodes.allocatable[resource] > 0, spare, CEILING)
    share = share or (lambda other, _: other.demand.requests.get(resource, 0))
    room = Room(spare, need, share, None if resource == PODS else allowed)
    return Check.of_room(room, reason, lambda slot: shortage(resource, need, spare[slot]))
