"""Whether two waiting pods are alike, so that one's answer serves for the other."""

from collections.abc import Hashable, Iterable

from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import gang_key
from scheduler.model.record import PodRecord
from scheduler.model.shape import local_key
from scheduler.rules.profile import Profile


def likeness(cluster: Cluster, pod: PodRecord, profile: Profile, also_read: Iterable[str] = ()) -> Hashable:
    """Equal for pods that this profile's filters treat alike, as the cluster stands.

    Labels that no filter reads are left out, since each member of a Job or a StatefulSet has its own.
    """
    read = _labels_read(cluster, pod, profile).union(also_read)
    labels = [(key, pod.labels[key]) for key in sorted(read.intersection(pod.labels))]
    return pod.shape.key, _beside_its_shape(cluster, pod, profile), *labels


def local_likeness(cluster: Cluster, pod: PodRecord, local_rules: Profile) -> Hashable:
    """The same for the rules that look at one node alone, to which the releases of one chart are alike."""
    return local_key(pod.shape), _beside_its_shape(cluster, pod, local_rules)


def likenesses(cluster: Cluster, pods: list[PodRecord], profile: Profile) -> dict[PodRecord, Hashable]:
    """The same for pods that will be placed together, and may then read each other's labels."""
    examples = {pod.shape: pod for pod in pods}.values()
    read = {key for pod in examples for key in _labels_read(cluster, pod, profile)}
    return {pod: likeness(cluster, pod, profile, read) for pod in pods}


def _beside_its_shape(cluster: Cluster, pod: PodRecord, profile: Profile) -> Hashable:
    if pod in cluster.holds or pod.demand is not pod.shape.demand:
        return pod
    return (
        pod.is_add_on,
        gang_key(pod),
        pod.owner if cluster.holds else None,
        *[cluster.allocator(kind).needs(pod) for kind in profile.allocators],
    )


def _labels_read(cluster: Cluster, pod: PodRecord, profile: Profile) -> set[str]:
    cluster.pace()
    attempt = profile.attempt(cluster, pod)
    return {key for labels_read in profile.label_readers for key in labels_read(attempt)}
