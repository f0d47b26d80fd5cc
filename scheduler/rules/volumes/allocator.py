"""Gives a pod's waiting claims their volumes, on the node that was chosen for it."""

from scheduler.cache.cluster import Cluster
from scheduler.cache.storage.store import ClaimAllocation, Storage, claim_keys
from scheduler.model.record import PodRecord
from scheduler.rules.volumes.delivery import VolumeDelivery
from scheduler.rules.volumes.matching import Matching


class VolumeAllocator(Storage):
    def choose(self, cluster: Cluster, pod: PodRecord) -> tuple[ClaimAllocation, ...] | None:
        waiting = [claim for key in claim_keys(pod) if not (claim := self.claims[key]).bound]
        return tuple(Matching(cluster, pod, waiting).allocations(pod.slot)) if waiting else None

    def delivery(self, cluster: Cluster, pod: PodRecord) -> VolumeDelivery:
        return VolumeDelivery(cluster, cluster.node_of(pod), self.allocations[pod])
