"""Each of a pod's claims must have a volume that the node can reach, or be able to get one there."""

from collections.abc import Iterator

import numpy as np

from scheduler.cache.changes import Change
from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask
from scheduler.cache.storage.store import Storage, claim_keys
from scheduler.model.record import PodRecord
from scheduler.model.storage import PersistentVolumeClaim
from scheduler.rules.rule import Attempt, Check, Filter
from scheduler.rules.volumes.allocator import VolumeAllocator
from scheduler.rules.volumes.matching import Matching
from scheduler.rules.volumes.migration import reaching

AFFINITY_REASON = "node(s) didn't match PersistentVolume's node affinity"
UNMET_REASON = "node(s) didn't find available persistent volumes to bind"
SPACE_REASON = "node(s) did not have enough free storage"
MISSING_REASON = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
IMMEDIATE_REASON = "pod has unbound immediate PersistentVolumeClaims"


def checks(attempt: Attempt) -> Iterator[Check]:
    cluster, pod = attempt.cluster, attempt.pod
    storage = cluster.allocator(Storage)
    if problem := next(_problems(storage, pod), None):
        yield Check.of_pod(attempt, problem)
        return
    claims = [storage.claims[key] for key in claim_keys(pod)]
    waiting = [claim for claim in claims if not claim.bound]
    if not all(_waits_for_pod(storage, claim) for claim in waiting):
        yield Check.of_pod(attempt, IMMEDIATE_REASON)
        return
    unreachable, missing = _bound_refusals(cluster, claims)
    yield from _check(unreachable, AFFINITY_REASON, "cannot reach volume {}")
    if waiting:
        matching = Matching(cluster, pod, waiting)
        yield from _check(matching.unmet, UNMET_REASON, "has no volume for claim {}, and cannot get one")
        yield from _check(matching.short_of_space, SPACE_REASON, "has no room to provision claim {}")
    yield from _check(missing, MISSING_REASON, "volume {} does not exist")


def _problems(storage: Storage, pod: PodRecord) -> Iterator[str]:
    for volume in pod.volumes:
        if (key := volume.claim_key(pod.key)) is None:
            continue
        claim, subject = storage.claims.get(key), f'persistentvolumeclaim "{key.partition("/")[2]}"'
        if claim is None:
            waiting = f"waiting for ephemeral volume controller to create the {subject}"
            yield waiting if volume.ephemeral else f"{subject} not found"
        elif claim.status.phase == "Lost":
            yield f'{subject} bound to non-existent persistentvolume "{claim.spec.volume_name}"'
        elif claim.metadata.deletion_timestamp:
            yield f"{subject} is being deleted"
        elif volume.ephemeral and not ((owner := claim.metadata.controller) and owner.uid == pod.uid):
            yield f"PVC {key} was not created for pod {pod.key} (pod is not owner)"


def _waits_for_pod(storage: Storage, claim: PersistentVolumeClaim) -> bool:
    storage_class = storage.classes.get(claim.class_name)
    return bool(storage_class and storage_class.waits_for_pod and not claim.spec.volume_name)


def _bound_refusals(
    cluster: Cluster, claims: list[PersistentVolumeClaim]
) -> tuple[dict[str, Mask], dict[str, Mask]]:
    """By volume, the nodes that fail on it first: those out of its reach, and all if it does not exist."""
    unreachable: dict[str, Mask] = {}
    left = cluster.nodes.present
    for name in dict.fromkeys(claim.spec.volume_name for claim in claims if claim.bound):
        volume = cluster.allocator(Storage).volumes.get(name)
        if volume is None:
            return unreachable, {name: left}
        reached = reaching(cluster, volume)
        unreachable[name], left = left & ~reached, left & reached
    return unreachable, {}


def _check(refusals: dict[str, Mask], reason: str, detail: str) -> Iterator[Check]:
    def culprit(slot: int) -> str:
        return detail.format(next(name for name, nodes in refusals.items() if nodes[slot]))

    if refusals:
        yield Check(np.logical_or.reduce(list(refusals.values())), reason, culprit)


FILTER = Filter(
    "VolumeBinding", checks, Change.SUPPLY | Change.NODE_LABELS, reports_all=True, allocator=VolumeAllocator
)
