"""Which changes could help one refused pod, told finely enough that the others pass it by."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from scheduler.cache.changes import POD_CHANGES, Change
from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import CEILING, Vector
from scheduler.cache.presence import EVERYWHERE, Where
from scheduler.engine.eviction.rights import Rights, lesser, rights_of
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.rules.kubernetes import fit
from scheduler.rules.requests import node_requests
from scheduler.rules.rule import Watched

_NODE_CHANGES = int(Change.NODE_ADDED | Change.NODE_LABELS | Change.NODE_TAINTS | Change.NODE_STATUS)
_ON_ONE_NODE = _NODE_CHANGES | int(Change.POD_LEFT)
_NODE_ADDED, _POLICY = int(Change.NODE_ADDED), int(Change.POLICY)
_NODE_GROWS = int(Change.NODE_ADDED | Change.NODE_STATUS)


class Sieve(NamedTuple):
    """Beside what is listed, the pod wakes when an open node comes to have its `needs` within reach."""

    rights: Rights
    needs: dict[str, int]
    closed: bytes
    """A bit for each slot that refuses it whatever pods are there."""
    opens_on: int
    """The kinds of change to a closed node that may open it."""
    with_room: int
    """The kinds that help on an open node which has its needs within reach."""
    anywhere: int
    watched: tuple[Watched, ...]
    held_slot: int = -1
    """Any change there wakes it."""

    def holding(self, slot: int) -> "Sieve":
        """A nominated pod has chosen its victims, so elsewhere it cares only for room that is free."""
        return self._replace(
            rights=self.rights._replace(preempts=False),
            held_slot=slot,
        )


def reach(
    cluster: Cluster, rights: Rights, resources: Iterable[str], where: Where = EVERYWHERE
) -> list[Vector]:
    """For each resource, what a pod with these rights would find free once it had evicted all that it may."""
    victims, holders = lesser(cluster, rights), cluster.holds.crowd(rights.priority)
    found = []
    for resource in resources:
        free = cluster.nodes.allocatable[resource][where] - cluster.requested[resource][where]
        if victims.standings:
            free += victims.requests(resource, where)
        if holders.standings:
            free -= holders.requests(resource, where)
        found.append(free)
    return found


def sieve_of(evaluation: Evaluation) -> Sieve:
    """For a pod that every node refuses, though no check refuses it as a whole."""
    cluster, pod, rights = evaluation.cluster, evaluation.pod, rights_of(evaluation.pod)
    needs = {name: min(pod.demand.requests[name], CEILING) for name in node_requests(evaluation.attempt)}
    present = cluster.nodes.present
    closed, opens_on, with_room, anywhere = np.zeros_like(present), _NODE_ADDED, _NODE_GROWS, _POLICY
    for rule, check in evaluation.checks:
        if not check.room and (nodes := check.refused & present).any():
            closed |= nodes
            wakes = int(rule.wakes) if check.watched is None else int(rule.wakes) & ~POD_CHANGES
            opens_on |= wakes
            anywhere |= wakes & ~_NODE_CHANGES if rule.node_local else wakes

    # Any other node must first come within reach, so what else refuses the pod there is of no account yet.
    near = present > closed
    for need, free in zip(needs.values(), reach(cluster, rights, needs), strict=True):
        near &= free >= need
    if stand_in := cluster.holds.stand_ins.get(pod):
        near[stand_in.slot] = True
    watched: list[Watched] = []
    for rule, check in evaluation.checks if near.any() else ():
        # A check that evictions cannot mend is one that they can break, by taking away a pod that it needs.
        is_fragile = check.room and not check.resolvable
        if rule is fit.FILTER or not (is_fragile or (check.refused & near).any()):
            continue
        wakes = int(rule.wakes)
        if rule.node_local:
            with_room |= wakes & _ON_ONE_NODE
            anywhere |= wakes & ~_ON_ONE_NODE
        elif check.watched is None:
            anywhere |= wakes
        else:
            anywhere |= wakes & ~POD_CHANGES | _NODE_ADDED
            watched += check.watched
        if is_fragile and (near > check.refused).any():
            with_room |= int(Change.POD_LEFT)
    bits = np.packbits(closed, bitorder="little").tobytes().rstrip(b"\0")
    return Sieve(rights, needs, bits, opens_on, with_room, anywhere, tuple(dict.fromkeys(watched)))
