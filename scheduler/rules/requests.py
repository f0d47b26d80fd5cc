"""The check that several rules share: requests of one resource must stay within some amount."""

import numpy as np

from scheduler.cache.columns import CEILING, Vector
from scheduler.model.figures import shortage
from scheduler.model.quantity import PODS, is_counted
from scheduler.rules.rule import Attempt, Check, Room


def node_requests(attempt: Attempt) -> list[str]:
    """The resources that the pod needs from its node."""
    shared = attempt.cluster.policy.cluster_resources
    return [resource for resource in attempt.pod.demand.requests if resource not in shared]


def within(attempt: Attempt, resource: str, allowed: Vector, reason: str) -> Check:
    """The check that requests of one resource, the pod's included, stay within `allowed`."""
    cluster, need = attempt.cluster, attempt.pod.demand.requests[resource]
    spare = allowed - cluster.requested[resource]
    # A node that does not list it may have it as devices.
    if resource in cluster.devices.suppliers or (
        attempt.profile.unlisted_counters_pass and is_counted(resource)
    ):
        listed = cluster.nodes.allocatable[resource] > 0
        spare, allowed = np.where(listed, spare, CEILING), np.where(listed, allowed, CEILING)
    room = Room(
        spare,
        need,
        lambda other, _: other.demand.requests.get(resource, 0),
        None if resource == PODS else allowed,
        lambda crowd: crowd.requests(resource),
    )
    return Check.of_room(room, reason, lambda slot: shortage(resource, need, spare[slot]))
