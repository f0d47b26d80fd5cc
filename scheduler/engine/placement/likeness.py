"""Whether two waiting pods are alike, so that one's answer serves for the other."""

from collections.abc import Hashable

from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import gang_key
from scheduler.model.record import PodRecord
from scheduler.rules.profile import Profile


def likeness(cluster: Cluster, pod: PodRecord, profile: Profile) -> Hashable:
    """Equal for pods that this profile's filters treat alike, as the cluster stands.

    Labels that no filter reads are left out, since each member of a Job or a StatefulSet has its own.
    """
    if pod in cluster.holds or pod.demand is not pod.shape.demand:
        return pod
    attempt, read = profile.attempt(cluster, pod), set[str]()
    for labels_read in profile.label_readers:
        read.update(labels_read(attempt))
    return (
        pod.shape.key,
        pod.is_add_on,
        gang_key(pod),
        *[cluster.allocator(kind).needs(pod) for kind in profile.allocators],
        *[(key, pod.labels[key]) for key in sorted(read.intersection(pod.labels))],
    )
