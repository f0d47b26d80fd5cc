"""Takes what is held for other pods off the rooms of one pod's checks."""

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import CEILING, Mask, Vector, bump
from scheduler.cache.presence import Crowd
from scheduler.model.record import PodRecord
from scheduler.rules.rule import Check, Filter, Room


def respect_holds(cluster: Cluster, pod: PodRecord, checks: list[tuple[Filter, Check]]) -> Mask | None:
    """Returns the nodes where a hold makes a check fail, or None if no hold counts against the pod."""
    if not cluster.holds or not (crowd := cluster.holds.crowd(pod.priority)).standings:
        return None
    held_back = np.zeros_like(cluster.nodes.present)
    for rule, check in checks:
        # A counter of no node takes its holds off by itself.
        if (room := check.room) and not room.shared:
            room.spare -= _held(cluster, pod, rule, room, crowd)
            np.maximum(room.spare, -CEILING, out=room.spare)
            refused = room.lacking()
            held_back |= refused > check.refused
            check.refused = refused
    return held_back & cluster.nodes.present


def _held(cluster: Cluster, pod: PodRecord, rule: Filter, room: Room, crowd: Crowd) -> Vector:
    holds, present = cluster.holds, cluster.nodes.records
    held = room.total(crowd) if room.total else None
    if held is None:
        sums: dict[int, int] = {}
        for other in holds.against(pod, holds.needy if rule.allocator else holds):
            if (slot := holds.stand_ins[other].slot) in present:
                bump(sums, slot, room.share(other, slot))
        held = np.zeros(cluster.slots.size, np.int64)
        held[list(sums)] = [min(each, CEILING) for each in sums.values()]
    elif pod in holds and (slot := holds.stand_ins[pod].slot) in present:
        held = held.copy()
        held[slot] = min(sum(room.share(each, slot) for each in holds.against(pod, holds.on[slot])), CEILING)
    return held
