"""A node must reach the pod's allocated claims, and have devices for the rest."""

from collections.abc import Collection, Iterator
from functools import cache

import numpy as np

from scheduler.cache.changes import Change
from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask
from scheduler.model.devices.claims import Allocation, Claim
from scheduler.model.record import PodRecord
from scheduler.rules.devices.allocator import DeviceAllocator
from scheduler.rules.devices.prospects import Outcome, Prospects
from scheduler.rules.devices.reach import reached
from scheduler.rules.devices.soundness import flaw
from scheduler.rules.devices.wording import Shortfalls
from scheduler.rules.joint_room import JointRoom
from scheduler.rules.rule import Attempt, Check, Filter

NAME = "DynamicResources"
REASON = "cannot allocate all claims"
UNAVAILABLE_REASON = "resourceclaim not available on the node"
TOO_HARD_REASON = "timed out trying to allocate devices"
_ERROR_REASON = f'running "{NAME}" filter plugin: '


def checks(attempt: Attempt) -> Iterator[Check]:
    cluster, pod = attempt.cluster, attempt.pod
    prospects = Prospects(cluster, pod)
    with cluster.devices.work.resumable():
        problem = next(prospects.wants.problems(), None)
    if problem:
        yield Check.of_pod(attempt, *problem)
        return
    outcomes = prospects.outcomes()
    if (errs := outcomes == Outcome.ERRS).any():
        yield Check(errs, REASON, prospects.error, aborts=lambda slot: _ERROR_REASON + prospects.error(slot))
    if (too_hard := outcomes == Outcome.TOO_HARD).any():
        yield Check(too_hard, TOO_HARD_REASON)
    yield _room_check(prospects, outcomes == Outcome.LACKS)
    for claim, allocation in prospects.wants.allocated:
        if (check := _reach_check(cluster, prospects, claim, allocation)).refused.any():
            yield check


def _room_check(prospects: Prospects, lacking: Mask) -> Check:
    devices = prospects.cluster.devices

    @cache
    def spare_given(slot: int, freed: frozenset[str]) -> int:
        return int(prospects.outcome(slot, freed) == Outcome.FITS if freed else not lacking[slot])

    def spare_without(slot: int, gone: Collection[PodRecord]) -> int:
        return spare_given(slot, frozenset(devices.freed_by(gone))) if lacking[slot] else 1

    room = JointRoom(
        1 - lacking.astype(np.int64),
        1,
        lambda other, slot: 0,
        (prospects.if_unused() != Outcome.LACKS).astype(np.int64) if lacking.any() else None,
        lambda crowd: prospects.cluster.slots.zeros.values,
        spare_without=spare_without,
        may_shrink=np.zeros_like(lacking),
    )
    check = Check.of_room(room, REASON, Shortfalls(prospects))
    check.held_for = tuple(prospects.held_for)
    return check


def _reach_check(cluster: Cluster, prospects: Prospects, claim: Claim, allocation: Allocation) -> Check:
    why, nodes = flaw(cluster, claim), reached(cluster, allocation.nodes)
    # A victim's replacement must not take over the very claim that was to be freed.
    if not why and prospects.held.holders and _is_being_vacated(cluster, claim):
        why = "its devices are being freed for another pod"
    if why:
        return Check(
            cluster.nodes.present.copy(),
            UNAVAILABLE_REASON,
            lambda _: f"claim {claim.name}: {why}",
            stranded_by=claim.key,
        )
    detail = f"claim {claim.name} has devices that this node does not reach"
    return Check(~nodes & cluster.nodes.present, UNAVAILABLE_REASON, lambda _: detail, stranded_by=claim.key)


def _is_being_vacated(cluster: Cluster, claim: Claim) -> bool:
    pods = [cluster.devices.pod_of(claim, each) for each in claim.consumers]
    return claim.key in cluster.devices.abandoned or (
        bool(pods) and all(each and each.is_victim for each in pods)
    )


FILTER = Filter(
    NAME, checks, Change.SUPPLY | Change.NODE_LABELS | Change.NODE_STATUS, allocator=DeviceAllocator
)
