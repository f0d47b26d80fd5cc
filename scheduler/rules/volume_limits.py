"""A CSI driver can attach only so many volumes to a node."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from scheduler.cache.changes import Change
from scheduler.model.record import PodRecord
from scheduler.model.volumes import Attachable
from scheduler.rules.rule import Attempt, Check, Filter, Room

REASON = "node(s) exceed max volume count"


def checks(attempt: Attempt) -> Iterator[Check]:
    storage = attempt.cluster.storage
    by_driver: dict[str, set[Attachable]] = {}
    for volume in storage.attachables(attempt.pod):
        if volume.driver in storage.attached.limits:
            by_driver.setdefault(volume.driver, set()).add(volume)
    for driver, own in by_driver.items():
        yield _check(attempt, driver, own)


def _check(attempt: Attempt, driver: str, own: set[Attachable]) -> Check:
    cluster, storage = attempt.cluster, attempt.cluster.storage
    attached, slots = storage.attached, cluster.slots
    limit, used = attached.limit_column(cluster.nodes, driver), attached.used_column(cluster.nodes, driver)
    # As kube-scheduler counts, a volume is free if a pod there has it, but not if it is merely attached.
    mounted = np.zeros(slots.size, np.int64)
    for volume in own:
        mounted[list(map(slots.index.__getitem__, attached.mounts.get(volume, ())))] += 1
    spare = limit - used + mounted
    # A pod that adds nothing passes even on a node that is over its limit.
    spare[(mounted == len(own)) & (spare < len(own))] = len(own)

    def share(other: PodRecord, slot: int) -> int:
        """The volumes that nothing else holds to the node."""
        uses = Counter(each for each in storage.attachables(other) if each.driver == driver)
        node, is_there = slots.names[slot], other.slot == slot
        return sum(
            volume not in own and attached.holders(volume, node) == count * is_there
            for volume, count in uses.items()
        )

    def detail(slot: int) -> str:
        return (
            f"has {used[slot]} of at most {limit[slot]} volumes of {driver}, "
            f"and the pod adds {len(own) - mounted[slot]}"
        )

    return Check.of_room(Room(spare, len(own), share), REASON, detail)


FILTER = Filter("NodeVolumeLimits", checks, Change.POD_LEFT | Change.STORAGE)
