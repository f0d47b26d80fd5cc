"""Volumes that pods cannot share: a ReadWriteOncePod claim anywhere, and an inline disk on one node."""

from collections.abc import Iterator

import numpy as np

from scheduler.cache.changes import Change
from scheduler.cache.storage.store import Storage, claim_keys
from scheduler.model.record import PodRecord
from scheduler.model.volumes import Disk
from scheduler.rules.rule import Attempt, Check, Filter, Room
from scheduler.rules.volumes.allocator import VolumeAllocator

DISK_REASON = "node(s) had no available disk"
IN_USE_REASON = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)


def checks(attempt: Attempt) -> Iterator[Check]:
    storage, pod = attempt.cluster.allocator(Storage), attempt.pod
    exclusive = set()
    for volume in pod.volumes:
        if named := volume.persistent_volume_claim:
            claim = storage.claims.get(f"{pod.namespace}/{named.claim_name}")
            if claim is None:
                yield Check.of_pod(attempt, f'persistentvolumeclaim "{named.claim_name}" not found')
                return
            if "ReadWriteOncePod" in claim.spec.access_modes:
                exclusive.add(claim.metadata.key)
    if disks := _disks(pod):
        yield _disk_check(attempt, disks)
    if in_use := {key for key in exclusive if key in storage.claim_users}:
        yield _claim_check(attempt, in_use)


def _disks(pod: PodRecord) -> list[Disk]:
    return [disk for volume in pod.volumes for disk in volume.disks()]


def _disk_check(attempt: Attempt, own: list[Disk]) -> Check:
    slots, users = attempt.cluster.slots, attempt.cluster.allocator(Storage).disk_users
    clashing = {Disk(each.name, writable=True) for each in own}
    clashing |= {Disk(each.name, writable=False) for each in own if each.writable}
    taken = {disk: users[disk] for disk in clashing if disk in users}
    spare = np.zeros(slots.size, np.int64)
    for counts in taken.values():
        spare -= counts.vector(slots)

    def share(other: PodRecord, _: int) -> int:
        return sum(disk in clashing for disk in _disks(other))

    def detail(slot: int) -> str:
        names = sorted({disk.name for disk, counts in taken.items() if slot in counts.by_slot})
        return f"another pod there uses {', '.join(names) or 'the same disk'}"

    return Check.of_room(Room(spare, 0, share), DISK_REASON, detail)


def _claim_check(attempt: Attempt, in_use: set[str]) -> Check:
    slots, users = attempt.cluster.slots, attempt.cluster.allocator(Storage).claim_users
    uses = sum(sum(users[key].by_slot.values()) for key in in_use)

    def share(other: PodRecord, _: int) -> int:
        return len(in_use.intersection(claim_keys(other)))

    def detail(_: int) -> str:
        return ", ".join(
            f"claim {key} is in use on {slots.names[min(users[key].by_slot)]}" for key in sorted(in_use)
        )

    return Check.of_room(Room(np.full(slots.size, -uses, np.int64), 0, share), IN_USE_REASON, detail)


FILTER = Filter("VolumeRestrictions", checks, Change.POD_LEFT | Change.SUPPLY, allocator=VolumeAllocator)
