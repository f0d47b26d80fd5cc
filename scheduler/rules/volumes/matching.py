"""Finds, on every node at once, a volume or a provisioner for each claim that waits for its pod."""

from collections.abc import Iterator

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask, Reals
from scheduler.cache.storage.store import ClaimAllocation, Storage, claim_keys
from scheduler.model.record import PodRecord
from scheduler.model.storage import PersistentVolume, PersistentVolumeClaim
from scheduler.rules.matching import named
from scheduler.rules.volumes.choice import Choice
from scheduler.rules.volumes.reach import locate, within


class Matching:
    """A node is refused for the first claim that fails: those with a selected node first, then by size."""

    def __init__(self, cluster: Cluster, pod: PodRecord, claims: list[PersistentVolumeClaim]) -> None:
        self._pod = pod
        self._cluster, self._nodes, self._storage = cluster, cluster.nodes, cluster.allocator(Storage)
        self.unmet: dict[str, Mask] = {}
        """By claim, the nodes where it finds neither a volume nor a provisioner."""
        self.short_of_space: dict[str, Mask] = {}
        self._claims = claims
        self._open = self._nodes.present
        self._own: dict[str, PersistentVolume] = {}
        self._choices: dict[str, Choice] = {}
        self._asked: dict[str, tuple[Reals, Reals]] = {}
        """By class, on each node: the largest volume to provision, and the sum of the new ones."""

        pins = {
            claim.metadata.key: node
            for claim in claims
            if (node := self._storage.pinned_to(claim)) is not None
        }
        for key, node in pins.items():
            self._refuse(self.unmet, key, ~named(self._nodes, (node,)))
        others = [claim for claim in claims if claim.metadata.key not in pins]
        others.sort(key=lambda claim: claim.wanted.size)
        self._find_volumes(others)
        for claim in [claim for claim in claims if claim.metadata.key in pins] + others:
            self._provision(claim, self._unmatched(claim.metadata.key))

    def allocations(self, slot: int) -> Iterator[ClaimAllocation]:
        """For a node on which every claim is met."""
        for claim in self._claims:
            key, uid = claim.metadata.key, claim.metadata.uid
            if self._unmatched(key)[slot]:
                yield ClaimAllocation(key, uid, node=self._cluster.slots.names[slot])
            elif key in self._own:
                yield ClaimAllocation(key, uid, volume=self._own[key].metadata.name)
            else:
                yield ClaimAllocation(key, uid, volume=self._choices[key].volume_on(key, slot))

    def _find_volumes(self, claims: list[PersistentVolumeClaim]) -> None:
        storage = self._storage
        choosing: dict[str, list[PersistentVolumeClaim]] = {}
        for claim in claims:
            if allocation := storage.allocation_to(claim):
                volume = storage.volumes.get(allocation.volume)
                if volume and (volume.available or volume.is_for(claim)):
                    self._own[claim.metadata.key] = volume
            elif volume := storage.set_aside_for(claim):
                self._own[claim.metadata.key] = volume
            else:
                choosing.setdefault(claim.class_name, []).append(claim)
        for class_name, rivals in choosing.items():
            if stock := storage.free.stock(class_name):
                choice = Choice(self._nodes, stock, rivals)
                self._choices |= {claim.metadata.key: choice for claim in rivals}

    def _unmatched(self, key: str) -> Mask:
        if key in self._own:
            return ~within(self._nodes, self._own[key].reach)
        return self._choices[key].unmatched(key) if key in self._choices else self._nodes.present

    def _provision(self, claim: PersistentVolumeClaim, nodes: Mask) -> None:
        key, storage = claim.metadata.key, self._storage
        storage_class, allocation = storage.classes[claim.class_name], storage.allocation_to(claim)
        # A claim that another pod is binding to a volume will get no other.
        if not storage_class.provisions or (allocation and allocation.volume):
            self._refuse(self.unmet, key, nodes)
            return
        if storage_class.allowed_topologies:
            self._refuse(self.unmet, key, nodes & ~within(self._nodes, storage_class.reach))
        driver = storage.drivers.get(storage_class.provisioner)
        if driver and driver.spec.storage_capacity:
            self._refuse(self.short_of_space, key, nodes & ~self._has_space(claim, nodes))

    def _has_space(self, claim: PersistentVolumeClaim, nodes: Mask) -> Mask:
        """For this claim, on these nodes, together with the pod's earlier claims of its class."""
        largest, added = self._asked.get(claim.class_name) or np.zeros((2, len(nodes)))
        size = nodes * float(claim.wanted.size)
        # One that is pinned to a node is in flight already.
        asked = np.maximum(largest, size), added if self._storage.pinned_to(claim) else added + size
        self._asked[claim.class_name] = asked
        return self._storage.capacities.can_provide(
            self._nodes, locate, claim.class_name, *asked, self._held(claim.class_name)
        )

    def _held(self, class_name: str) -> Reals:
        """On each node, the new claims of the waiting pods whose holds this pod must respect."""
        storage, holds, sizes = self._storage, self._cluster.holds, np.zeros(self._cluster.slots.size)
        held_on = {
            key: self._nodes.slot_of(holds[other].node)
            for other in holds.against(self._pod, holds.needy)
            for key in claim_keys(other)
        }
        for key in held_on.keys() - claim_keys(self._pod):
            claim, slot = storage.claims.get(key), held_on[key]
            is_new = claim and not (claim.spec.volume_name or storage.pinned_to(claim))
            if claim and is_new and claim.class_name == class_name and slot is not None:
                sizes[slot] += float(claim.wanted.size)
        return sizes

    def _refuse(self, refusals: dict[str, Mask], key: str, nodes: Mask) -> None:
        refused = nodes & self._open
        refusals[key] = refusals[key] | refused if key in refusals else refused
        self._open = self._open & ~refused
