"""Asks for the volumes allocated to an assumed pod, and sees its claims bound.

Every patch names the version of the object that it was decided on, so a volume that another claim has taken
meanwhile is never overwritten.
"""

from dataclasses import dataclass

from scheduler.cache.allocator import Answer, DeliveryError, Write
from scheduler.cache.cluster import Cluster
from scheduler.cache.storage.store import ClaimAllocation, Storage
from scheduler.model.meta import Object
from scheduler.model.storage import BOUND_BY_CONTROLLER, SELECTED_NODE, PersistentVolumeClaim
from scheduler.rules.volumes.migration import reaching


@dataclass
class _Order:
    allocation: ClaimAllocation
    requested: bool = False
    """Whether the request is known to have been on the object. If it is gone again, it was turned down."""
    outdated: str | None = None
    """A version that the API server has left behind. Until the cache does too, it says nothing."""


class VolumeDelivery:
    noun = "volumes"
    can_be_undone = False

    def __init__(self, cluster: Cluster, node: str, allocations: tuple[ClaimAllocation, ...]) -> None:
        self._cluster, self._storage, self._node = cluster, cluster.allocator(Storage), node
        self._pending = list(map(_Order, allocations))
        self._sent: tuple[_Order, Write]

    def outstanding(self) -> str:
        self._pending = [each for each in self._pending if not self._is_met(each.allocation)]
        if not self._pending:
            return ""
        return f'PVC "{self._pending[0].allocation.claim_key.partition("/")[2]}" was not bound'

    def next_write(self, now: str) -> Write | None:
        # All are checked before any is sent, since a binding cannot be taken back.
        due = [(each, patch) for each in self._pending if (patch := self._patch_for(each))]
        if not due:
            return None
        self._sent = due[0]
        return due[0][1]

    def answered(self, answer: Answer, body: bytes) -> None:
        order, patch = self._sent
        order.requested, order.outdated = answer is Answer.WRITTEN, patch.body["metadata"]["resourceVersion"]

    def _is_met(self, allocation: ClaimAllocation) -> bool:
        node, slot = self._node, self._cluster.nodes.slot_of(self._node)
        if slot is None:
            raise DeliveryError(f'node "{node}" was deleted')
        claim = self._storage.claims.get(allocation.claim_key)
        if claim is None or claim.metadata.uid != allocation.claim_uid or claim.metadata.deletion_timestamp:
            raise DeliveryError(f'PVC "{allocation.claim_key.partition("/")[2]}" was deleted')
        volume = self._storage.volumes.get(claim.spec.volume_name) if claim.bound else None
        if volume and not reaching(self._cluster, volume)[slot]:
            raise DeliveryError(f'pv "{volume.metadata.name}" node affinity doesn\'t match node "{node}"')
        return volume is not None

    def _patch_for(self, order: _Order) -> Write | None:
        claim = self._storage.claims[order.allocation.claim_key]
        if claim.spec.volume_name:
            return None
        return self._binding(order, claim) if order.allocation.volume else self._selection(order, claim)

    def _binding(self, order: _Order, claim: PersistentVolumeClaim) -> Write | None:
        name, meta = order.allocation.volume, claim.metadata
        volume = self._storage.volumes.get(name)
        if volume is None:
            raise DeliveryError(f'pv "{name}" was deleted')
        if volume.metadata.resource_version == order.outdated:
            return None
        reference = volume.spec.claim_ref
        if reference and reference.uid == meta.uid:
            order.requested = True
            return None
        if order.requested or not (volume.available or volume.is_for(claim)):
            raise DeliveryError(f'pv "{name}" is no longer free for PVC "{meta.name}"')
        identity = {"namespace": meta.namespace, "name": meta.name, "uid": meta.uid}
        return _patch(
            volume,
            # The volume controller may undo a binding with this mark, and not one that a user made.
            {} if reference else {BOUND_BY_CONTROLLER: "yes"},
            {"claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **identity}},
        )

    def _selection(self, order: _Order, claim: PersistentVolumeClaim) -> Write | None:
        if claim.metadata.resource_version == order.outdated:
            return None
        if claim.selected_node == self._node:
            order.requested = True
            return None
        if order.requested or claim.selected_node is not None:
            raise DeliveryError(f'provisioning failed for PVC "{claim.metadata.name}"')
        return _patch(claim, {SELECTED_NODE: self._node}, {})


def _patch(obj: Object, annotations: dict[str, str], spec: dict[str, object]) -> Write:
    meta = obj.metadata
    body = {"metadata": {"resourceVersion": meta.resource_version, "annotations": annotations}, "spec": spec}
    return Write(type(obj).__name__, meta.namespace, meta.name, body)
