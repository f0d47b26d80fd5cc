"""Extended resources that a class supplies. On a node that does not list one, the pod gets a claim for it."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask
from scheduler.model.devices.asks import Ask, Option
from scheduler.model.devices.claims import Claim
from scheduler.model.quantity import amount
from scheduler.model.record import PodRecord

_NAME_LENGTH = 30


class Mapping(NamedTuple):
    """Tells the kubelet which request stands for which container's resource."""

    container: str
    resource: str
    request: str
    devices: int


def supplied(cluster: Cluster, pod: PodRecord) -> list[str]:
    shared = cluster.policy.cluster_resources
    return sorted(
        each for each in pod.demand.requests if each in cluster.devices.suppliers and each not in shared
    )


def variants(cluster: Cluster, pod: PodRecord) -> Iterator[tuple[Claim | None, Mask]]:
    """The claim that the pod would get, for each group of nodes that lack the same resources."""
    groups = [(list[str](), cluster.nodes.present)]
    for resource in supplied(cluster, pod):
        listed = cluster.nodes.allocatable[resource] > 0
        split = (
            (each, nodes & part)
            for lacking, nodes in groups
            for each, part in ((lacking, listed), ([*lacking, resource], ~listed))
        )
        groups = [(lacking, nodes) for lacking, nodes in split if nodes.any()]
    return ((claim_for(cluster, pod, lacking), nodes) for lacking, nodes in groups)


def claim_on(cluster: Cluster, pod: PodRecord, slot: int) -> Claim | None:
    listed = cluster.nodes.records[slot].allocatable if slot in cluster.nodes.records else {}
    return claim_for(cluster, pod, [each for each in supplied(cluster, pod) if each not in listed])


def claim_for(cluster: Cluster, pod: PodRecord, resources: list[str]) -> Claim | None:
    """Its name follows from what it asks, so making it twice makes one."""
    classes = cluster.devices.suppliers
    options = [
        Option(each.request, classes[each.resource], each.devices)
        for each in (mappings(pod) if resources else ())
        if each.resource in resources
    ]
    if not options:
        return None
    digest = hashlib.sha256(repr((pod.uid, pod.name, [each[:3] for each in options])).encode()).hexdigest()
    name = f"{pod.name[:_NAME_LENGTH].rstrip('.-')}-extended-resources-{digest[:10]}"
    return Claim(f"{pod.namespace}/{name}", Ask(tuple((each,) for each in options)), owner_uid=pod.uid)


def mappings(pod: PodRecord) -> Iterator[Mapping]:
    """For every resource of every container, since kube-scheduler numbers them all."""
    spec = pod.shape.spec
    for position, container in enumerate((*spec.init_containers, *spec.containers)):
        for index, (resource, quantity) in enumerate(sorted(container.resources.requests.items())):
            if count := amount(resource, quantity):
                yield Mapping(container.name, resource, f"container-{position}-request-{index}", count)
