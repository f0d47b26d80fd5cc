"""Takes back what was written for pods that were not bound, and frees a claim that strands its pod."""

from collections.abc import Iterable, Iterator

from scheduler.cache.allocator import Write
from scheduler.cache.changes import Change
from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import gang_key
from scheduler.model.devices.claims import Claim, Consumer
from scheduler.model.record import PodRecord
from scheduler.rules.devices import bodies


def clearings(
    cluster: Cluster, pod: PodRecord, stranding: Iterable[str] = ()
) -> Iterator[tuple[Claim, Write]]:
    """For a pod that waits. No pod is placed with one of these claims until it has changed."""
    devices = cluster.devices
    for key in dict.fromkeys([*devices.reserved.get(pod.uid, ()), *stranding]):
        claim = devices.claims.get(key)
        if not (claim and claim.allocation) or key in devices.clearing or key in devices.assumed:
            continue
        staying = _staying(cluster, claim, pod)
        if not staying or len(staying) < len(claim.consumers):
            devices.clearing[key] = claim.version
            cluster.note_devices(Change.NOTHING)
            yield claim, bodies.clearing(claim, staying)


def can_be_freed(cluster: Cluster, key: str, pod: PodRecord) -> bool:
    claim = cluster.devices.claims.get(key)
    # The rest of its gang may be only on trial.
    gang, assumed = gang_key(pod), cluster.devices.assumed.get(key, ())
    is_idle = claim and claim.allocation and all(gang and gang_key(each) == gang for each in assumed)
    return bool(claim and is_idle and not _staying(cluster, claim, pod))


def _staying(cluster: Cluster, claim: Claim, pod: PodRecord) -> list[Consumer]:
    """All but the pods that wait for this pod's scheduler. One that is not known may only be new."""

    def waits(consumer: Consumer) -> bool:
        other = cluster.devices.pod_of(claim, consumer)
        return bool(
            other and other.scheduler_name == pod.scheduler_name and not (other.placed or other.bound_to)
        )

    return [each for each in claim.consumers if not waits(each)]
