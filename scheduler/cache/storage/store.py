"""Claims, volumes, storage classes, what is attached where, and what assumed pods were allocated."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from scheduler.cache.allocator import Allocator
from scheduler.cache.columns import Slots, Tally, bump
from scheduler.cache.storage.attached import Attached
from scheduler.cache.storage.capacity import Capacities
from scheduler.cache.storage.supply import FreeVolumes
from scheduler.model.meta import Object
from scheduler.model.record import PodRecord
from scheduler.model.storage import (
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from scheduler.model.volumes import MIGRATED_TO, Attachable, Disk

_encode = msgspec.msgpack.Encoder().encode


class ClaimAllocation(NamedTuple):
    """How a waiting claim is to be met: by an existing volume, or else by one provisioned for a node."""

    claim_key: str
    claim_uid: str
    volume: str = ""
    node: str = ""


def claim_keys(pod: PodRecord) -> list[str]:
    """Each once, in the pod's order."""
    return list(dict.fromkeys(key for each in pod.volumes if (key := each.claim_key(pod.key))))


class Storage(Allocator[tuple[ClaimAllocation, ...]]):
    """The books. `rules.volumes` chooses from them."""

    kinds = {
        struct.__name__: struct
        for struct in (
            PersistentVolumeClaim,
            PersistentVolume,
            StorageClass,
            CSIDriver,
            CSINode,
            CSIStorageCapacity,
            VolumeAttachment,
        )
    }

    def __init__(self, slots: Slots) -> None:
        super().__init__(slots)
        self.claims: dict[str, PersistentVolumeClaim] = {}
        self.volumes: dict[str, PersistentVolume] = {}
        self.classes: dict[str, StorageClass] = {}
        self.drivers: dict[str, CSIDriver] = {}
        self.capacities = Capacities()
        self.free = FreeVolumes()
        self.attached = Attached()
        self.claim_users: Tally[str] = Tally()
        self.disk_users: Tally[Disk] = Tally()
        self._attachments: dict[str, VolumeAttachment] = {}
        self._stores: dict[type[Object], dict[str, Any]] = {
            PersistentVolumeClaim: self.claims,
            PersistentVolume: self.volumes,
            StorageClass: self.classes,
            CSIDriver: self.drivers,
            CSINode: {},
            CSIStorageCapacity: {},
            VolumeAttachment: self._attachments,
        }
        self._claims_naming = _Index()
        self._volumes_naming = _Index()
        self._attachments_of = _Index()
        # Pods that share a claim share its allocation, which lasts until the last of them gives it back.
        self._by_claim: dict[tuple[str, str], ClaimAllocation] = {}
        self._sharers: dict[ClaimAllocation, int] = {}
        self._allocated_volumes: dict[str, int] = {}

    def needs(self, pod: PodRecord) -> Hashable:
        # Equal ephemeral volumes stand for different claims.
        return pod.volumes and (_encode(pod.volumes), *claim_keys(pod))

    def get(self, kind: str, key: str) -> Object | None:
        return self._stores[self.kinds[kind]].get(key)

    def put(self, kind: str, key: str, obj: Object | None) -> bool:
        struct = self.kinds[kind]
        store = self._stores[struct]
        old = store.get(key)
        with self._remounting(self._claims_resolved_through(struct, key)):
            if old:
                self._count_object(old, -1)
                del store[key]
            if obj:
                store[key] = obj
                self._count_object(obj, 1)
        if struct is PersistentVolumeClaim:
            self._note_provisioning(key)
        return _unversioned(old) != _unversioned(obj)

    def count(self, pod: PodRecord, sign: int) -> None:
        for key in claim_keys(pod):
            self.claim_users.add(key, pod.slot, sign)
        for volume in pod.volumes:
            for disk in volume.disks():
                self.disk_users.add(disk, pod.slot, sign)
        for attachable in self.attachables(pod):
            self.attached.mount(attachable, self.slots.names[pod.slot], sign)

    def attachables(self, pod: PodRecord) -> list[Attachable]:
        """One for each claim and inline disk, so two may be the same."""
        found = [*map(self._attachable, claim_keys(pod)), *(each.attachable for each in pod.volumes)]
        return [each for each in found if each]

    def allocation_to(self, claim: PersistentVolumeClaim) -> ClaimAllocation | None:
        return self._by_claim.get((claim.metadata.key, claim.metadata.uid))

    def pinned_to(self, claim: PersistentVolumeClaim) -> str | None:
        """The node for which its volume is to be provisioned, once one is chosen."""
        allocation = self.allocation_to(claim)
        return allocation.node or None if allocation else claim.selected_node

    def set_aside_for(self, claim: PersistentVolumeClaim) -> PersistentVolume | None:
        """A volume whose `claimRef` already names this waiting claim, and which can hold it."""
        for name in sorted(self._volumes_naming.of(claim.metadata.key)):
            volume = self.volumes[name]
            if (
                volume.is_for(claim)
                and volume.class_name == claim.class_name
                and volume.metadata.deletion_timestamp is None
                and volume.offer.holds(claim.wanted)
            ):
                return volume
        return None

    def take(self, allocation: tuple[ClaimAllocation, ...]) -> None:
        for each in allocation:
            if bump(self._sharers, each, 1) == 1:
                self._by_claim[each.claim_key, each.claim_uid] = each
                self._withhold(each.volume, 1)
                self._note_provisioning(each.claim_key)

    def give_back(self, allocation: tuple[ClaimAllocation, ...]) -> bool:
        came_free = False
        for each in allocation:
            if not bump(self._sharers, each, -1):
                self._by_claim.pop((each.claim_key, each.claim_uid), None)
                self._withhold(each.volume, -1)
                self._note_provisioning(each.claim_key)
                claim = self.claims.get(each.claim_key)
                came_free |= not (claim and claim.bound and each.volume in ("", claim.spec.volume_name))
        return came_free

    def _note_provisioning(self, key: str) -> None:
        claim = self.claims.get(key)
        if claim and not claim.spec.volume_name and (node := self.pinned_to(claim)):
            self.capacities.set_provisioning(key, claim.class_name, node, claim.wanted.size)
        else:
            self.capacities.set_provisioning(key)

    def _withhold(self, name: str, sign: int) -> None:
        volume = self.volumes.get(name)
        if volume:
            self._count_if_free(volume, -1)
        bump(self._allocated_volumes, name, sign)
        if volume:
            self._count_if_free(volume, 1)

    def _count_if_free(self, volume: PersistentVolume, sign: int) -> None:
        if volume.available and volume.metadata.name not in self._allocated_volumes:
            self.free.count(volume, sign)

    def _count_object(self, obj: Object, sign: int) -> None:
        key = obj.metadata.key
        match obj:
            case PersistentVolumeClaim():
                self._claims_naming.count(obj.spec.volume_name, key, sign)
            case PersistentVolume():
                self._volumes_naming.count(obj.claim_key, key, sign)
                self._count_if_free(obj, sign)
                for attachment in self._attachments_of.of(key):
                    self._count_attachment(self._attachments[attachment], sign)
            case VolumeAttachment():
                self._attachments_of.count(obj.spec.source.persistent_volume_name, key, sign)
                self._count_attachment(obj, sign)
            case CSINode():
                for driver, most in obj.limits.items():
                    self.attached.limit(driver, key, most, sign)
                for plugin in obj.migrated_plugins:
                    self.attached.migrate(plugin, key, sign)
            case CSIStorageCapacity():
                self.capacities.count(obj, sign)

    def _count_attachment(self, attachment: VolumeAttachment, sign: int) -> None:
        spec = attachment.spec
        volume = self.volumes.get(spec.source.persistent_volume_name)
        if volume and volume.spec.csi:
            self.attached.attach(
                Attachable(spec.attacher, volume.spec.csi.volume_handle), spec.node_name, sign
            )

    def _attachable(self, claim_key: str) -> Attachable | None:
        """Until a claim has its volume, it stands for one of its class's provisioner."""
        claim = self.claims.get(claim_key)
        if claim is None:
            return None
        if volume := self.volumes.get(claim.spec.volume_name):
            return volume.attachable
        if storage_class := self.classes.get(claim.class_name):
            provisioner = storage_class.provisioner
            return Attachable(MIGRATED_TO.get(provisioner, provisioner), f"claim {claim_key}")
        return None

    def _claims_resolved_through(self, struct: type[Object], key: str) -> Iterable[str]:
        if struct is PersistentVolumeClaim:
            return (key,)
        if struct is PersistentVolume:
            return self._claims_naming.of(key)
        if struct is StorageClass:
            return [each for each, claim in self.claims.items() if claim.class_name == key]
        return ()

    @contextmanager
    def _remounting(self, claims: Iterable[str]) -> Iterator[None]:
        """Moves the counts of these claims' pods to whichever volumes the claims stand for afterwards."""
        before = {key: self._attachable(key) for key in claims if key in self.claim_users}
        yield
        for key, old in before.items():
            if (new := self._attachable(key)) != old:
                for slot, pods in self.claim_users[key].by_slot.items():
                    if old:
                        self.attached.mount(old, self.slots.names[slot], -pods)
                    if new:
                        self.attached.mount(new, self.slots.names[slot], pods)


class _Index(dict[str, dict[str, int]]):
    """The keys of the objects that refer to each name."""

    def of(self, name: str) -> Iterable[str]:
        return self.get(name, ())

    def count(self, name: str, key: str, sign: int) -> None:
        if name:
            bump(self.setdefault(name, {}), key, sign)
            if not self[name]:
                del self[name]


def _unversioned(obj: Object | None) -> Object | None:
    return obj and replace(obj, metadata=replace(obj.metadata, resource_version=""))
