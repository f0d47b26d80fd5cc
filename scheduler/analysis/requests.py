"""What pods request, with their devices counted by class."""

from collections import Counter
from collections.abc import Collection

from scheduler.cache.cluster import Cluster
from scheduler.cache.devices.use import by_class
from scheduler.model.devices.asks import first_asked
from scheduler.model.devices.classes import class_counted
from scheduler.model.meta import Amounts
from scheduler.model.record import PodRecord, total_requests


def requests_of(cluster: Cluster, pods: Collection[PodRecord]) -> Amounts:
    """A claim that they share counts once: as what it has, or else as what it asks for first."""
    total, claims, devices = Counter(total_requests(pods)), set[str](), cluster.devices
    for pod in pods:
        claims.update((each.key for each in pod.claims), devices.reserved.get(pod.uid, ()))
    for key in claims & devices.claims.keys():
        total += by_class(devices.use.by_claim.get(key, ())) or first_asked(devices.claims[key].ask)
    return dict(sorted(total.items()))


def request_of(cluster: Cluster, pod: PodRecord, resource: str) -> int:
    return (requests_of(cluster, [pod]) if class_counted(resource) else pod.demand.requests).get(resource, 0)
