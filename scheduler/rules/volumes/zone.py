"""The zone and region labels of a bound volume, which are older than its node affinity."""

from collections.abc import Iterator

from scheduler.cache.changes import Change
from scheduler.cache.nodes import Nodes
from scheduler.cache.storage.store import Storage
from scheduler.model.node import OLD_REGION_LABEL, OLD_ZONE_LABEL, REGION_LABEL, ZONE_LABEL
from scheduler.model.storage import PersistentVolume
from scheduler.rules.rule import Attempt, Check, Filter
from scheduler.rules.volumes.allocator import VolumeAllocator

REASON = "node(s) had no available volume zone"

# Each label, and the one that answers for it on a node that lacks it.
_SUCCESSORS = {
    OLD_ZONE_LABEL: ZONE_LABEL,
    OLD_REGION_LABEL: REGION_LABEL,
    ZONE_LABEL: ZONE_LABEL,
    REGION_LABEL: REGION_LABEL,
}


def checks(attempt: Attempt) -> Iterator[Check]:
    cluster, pod = attempt.cluster, attempt.pod
    storage = cluster.allocator(Storage)
    for each in pod.volumes:
        named = each.persistent_volume_claim
        claim = storage.claims.get(f"{pod.namespace}/{named.claim_name}") if named else None
        if claim and claim.bound:
            volume = storage.volumes.get(claim.spec.volume_name)
            if volume is None:
                yield Check.of_pod(attempt, f'persistentvolume "{claim.spec.volume_name}" not found')
                return
            for key in _SUCCESSORS:
                values = [value.strip() for value in volume.metadata.labels.get(key, "").split("__")]
                if all(values):
                    yield _check(cluster.nodes, volume, key, values)


def _check(nodes: Nodes, volume: PersistentVolume, key: str, values: list[str]) -> Check:
    label = nodes.label(key)
    inside = label.among(values) | (label.numbers == 0) & nodes.label(_SUCCESSORS[key]).among(values)
    # A node with none of the labels is taken to be in a cluster of one zone.
    placed = nodes.memo.get("zoned", lambda: sum(nodes.label(each).numbers for each in _SUCCESSORS) > 0)
    detail = f"volume {volume.metadata.name} needs {key}={' or '.join(values)}"
    return Check(placed & ~inside, REASON, lambda _: detail)


FILTER = Filter("VolumeZone", checks, Change.SUPPLY | Change.NODE_LABELS, allocator=VolumeAllocator)
