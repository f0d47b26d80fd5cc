"""A CSI driver can attach only so many volumes to a node."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import chain

import numpy as np

from scheduler.cache.changes import Change
from scheduler.cache.storage.store import Storage
from scheduler.model.record import PodRecord
from scheduler.model.volumes import Attachable
from scheduler.rules.joint_room import JointRoom
from scheduler.rules.rule import Attempt, Check, Filter
from scheduler.rules.volumes.allocator import VolumeAllocator

REASON = "node(s) exceed max volume count"


def checks(attempt: Attempt) -> Iterator[Check]:
    return _checks(attempt, _expected(attempt))


def second_checks(attempt: Attempt) -> Iterable[Check]:
    """The pods expected on a node may never come, and one of them may have brought this pod's volume."""
    return _checks(attempt, {}) if attempt.cluster.holds else ()


def _checks(attempt: Attempt, expected: dict[str, list[PodRecord]]) -> Iterator[Check]:
    storage = attempt.cluster.allocator(Storage)
    by_driver: dict[str, set[Attachable]] = {}
    for volume in storage.attachables(attempt.pod):
        if volume.driver in storage.attached.limits:
            by_driver.setdefault(volume.driver, set()).add(volume)
    for driver, own in by_driver.items():
        yield _check(attempt, driver, own, expected)


def _check(
    attempt: Attempt, driver: str, own: set[Attachable], expected: dict[str, list[PodRecord]]
) -> Check:
    cluster, storage = attempt.cluster, attempt.cluster.allocator(Storage)
    attached, slots = storage.attached, cluster.slots
    limit, used = attached.limit_column(cluster.nodes, driver), attached.used_column(cluster.nodes, driver)
    # As kube-scheduler counts, a volume is free if a pod there has it, but not if it is merely attached.
    mounted = np.zeros(slots.size, np.int64)
    for volume in own:
        mounted[list(map(slots.index.__getitem__, attached.mounts.get(volume, ())))] += 1
    spare = limit - used + mounted
    # A pod that adds nothing passes even on a node that is over its limit.
    spare[(mounted == len(own)) & (spare < len(own))] = len(own)

    @cache
    def volumes_of(other: PodRecord) -> list[Attachable]:
        return [each for each in storage.attachables(other) if each.driver == driver]

    def spare_after(slot: int, gone: Iterable[PodRecord], come: Iterable[PodRecord]) -> int:
        node = slots.names[slot]
        change = Counter(chain.from_iterable(map(volumes_of, come)))
        change.subtract(chain.from_iterable(map(volumes_of, gone)))
        left = int(limit[slot] - used[slot])
        for volume, amount in change.items():
            holders = attached.holders(volume, node)
            left += bool(holders) - bool(holders + amount)
        there = sum(attached.mounts.get(volume, {}).get(node, 0) + change[volume] > 0 for volume in own)
        return max(left, 0) + there if there == len(own) else left + there

    def spare_without(slot: int, gone: Collection[PodRecord]) -> int:
        return spare_after(slot, gone, expected.get(slots.names[slot], ()))

    def share(other: PodRecord, slot: int) -> int:
        """The pods expected on a node may have volumes in common, so the first answers for them all."""
        is_first = other in expected.get(slots.names[slot], [])[:1]
        return spare_after(slot, (), ()) - spare_without(slot, ()) if is_first else 0

    def detail(slot: int) -> str:
        return (
            f"has {used[slot]} of at most {limit[slot]} volumes of {driver}, "
            f"and the pod adds {len(own) - mounted[slot]}"
        )

    room = JointRoom(spare, len(own), share, spare_without=spare_without, may_shrink=mounted > 0)
    return Check.of_room(room, REASON, detail)


def _expected(attempt: Attempt) -> dict[str, list[PodRecord]]:
    """By node, the waiting pods whose holds this one must respect."""
    holds, found = attempt.cluster.holds, dict[str, list[PodRecord]]()
    for other in holds.against(attempt.pod, holds.needy):
        found.setdefault(holds[other].node, []).append(other)
    return found


FILTER = Filter("NodeVolumeLimits", checks, Change.POD_LEFT | Change.SUPPLY, allocator=VolumeAllocator)
SECOND_FILTER = FILTER._replace(checks=second_checks)
