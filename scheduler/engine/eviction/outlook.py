"""What the columns tell of evictions on every node at once, before any node's pods are gone through."""

from collections import Counter

import numpy as np

from scheduler.cache.columns import Mask, Reals, Vector
from scheduler.cache.presence import Crowd
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.model.quantity import PODS
from scheduler.rules.joint_room import JointRoom
from scheduler.rules.rule import Check, Room

_MAX_PRIORITIES = 8


def out_of_reach(evaluation: Evaluation, crowd: Crowd, nodes: Mask) -> tuple[Mask, Counter[str]]:
    """Those of these nodes that would refuse the pod with the whole crowd gone, and their first reasons."""
    lost, reasons = np.zeros_like(nodes), Counter[str]()
    undecided = before_rule = nodes
    current = None
    for rule, check in evaluation.checks:
        if rule is not current:
            current, before_rule = rule, undecided
            if not undecided.any():
                break
        failing, unclear = _once_gone(check, crowd)
        failing = failing & (before_rule if rule.reports_all else undecided)
        if count := int(np.count_nonzero(failing)):
            reasons[check.reason] += count
            lost |= failing
            undecided = undecided > failing
        if unclear is not None:
            undecided = undecided > unclear
    return lost, reasons


def can_cover(room: Room, crowd: Crowd | None) -> bool:
    """Whether the crowd might hold enough of a counter that belongs to no node."""
    total = room.total(crowd) if room.total and crowd else None
    return total is None or sum(total[total > 0].tolist()) + int(room.spare[0]) >= room.need


def by_promise(evaluation: Evaluation, crowd: Crowd, slots: Vector) -> tuple[Vector, int]:
    """These slots, with those first that seem to need the least important victims, and then the fewest.

    Also gives how many of the first might do without overrunning an allowance. The rest cannot.
    """
    rooms = [
        check.room
        for rule, check in evaluation.checks
        if rule.node_local and check.room and check.refused[slots].any()
    ]
    costs = _costs(rooms, crowd, None, slots)
    shielded = evaluation.cluster.disruption.shielded
    if not shielded.standings:
        return slots[costs.argsort(kind="stable")], len(slots)
    unshielded = _costs(rooms, crowd, shielded.crowd(crowd.standings), slots)
    overruns = np.isinf(unshielded)
    order = np.lexsort((np.where(overruns, costs, unshielded), overruns))
    return slots[order], len(slots) - int(np.count_nonzero(overruns))


def _once_gone(check: Check, crowd: Crowd) -> tuple[Mask, Mask | None]:
    """The nodes where it would fail, and those where only their pods can tell."""
    room = check.room
    if room is None or (room.shared and not can_cover(room, crowd)):
        return check.refused, None
    if isinstance(room, JointRoom):
        return np.zeros_like(check.refused), check.refused | room.may_shrink
    if check.resolvable and not check.refused.any():
        return check.refused, None
    total = room.total(crowd) if room.total and not room.shared else None
    if total is None:
        nowhere = np.zeros_like(check.refused)
        return nowhere, check.refused if check.resolvable else ~nowhere
    if not check.resolvable:
        return check.refused, total < 0
    return room.lacking(room.spare + total), None


def _costs(rooms: list[Room], crowd: Crowd, spared: Crowd | None, slots: Vector) -> Reals:
    """The rank of the highest priority that must go, and as a fraction how many pods of average size."""
    priorities = sorted({each.priority for each in crowd.standings})
    costs = np.full(len(slots), np.inf)
    for rank, top in enumerate(priorities[:: -(len(priorities) // _MAX_PRIORITIES + 1)][::-1]):
        lower = crowd.presence.crowd(each for each in crowd.standings if each.priority <= top)
        kept = spared._replace(standings=lower.standings) if spared else None
        pods = lower.requests(PODS, slots) - (kept.requests(PODS, slots) if kept else 0)
        part, enough = np.zeros(len(slots)), np.isinf(costs)
        for room in rooms:
            if room.total and (freed := room.total(lower)) is not None:
                freed = freed[slots]
                if kept and (staying := room.total(kept)) is not None:
                    freed = freed - staying[slots]
                spare = room.spare[slots]
                enough &= ~room.lacking(spare + freed)
                part = np.maximum(part, (float(room.need) - spare) / np.maximum(freed, 1))
        victims = np.maximum(np.ceil(part * pods), 1)
        costs = np.where(enough, rank + 1 - 1 / victims, costs)
    return costs
