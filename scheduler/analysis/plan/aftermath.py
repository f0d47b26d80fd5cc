"""The cluster once a plan has been carried out."""

import dataclasses
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from scheduler.analysis.plan.device_claims import DeviceClaims, cleared
from scheduler.analysis.plan.device_use import reserved
from scheduler.analysis.plan.planner import Placement
from scheduler.analysis.plan.snapshot import Snapshot, engine_of
from scheduler.cache.storage.store import claim_keys
from scheduler.model.devices.slices import ResourceSlice
from scheduler.model.meta import Amounts, Object
from scheduler.model.node import HOSTNAME_LABEL, ZONE_LABEL, Node, NodeSelector, NodeSelectorTerm
from scheduler.model.quantity import PODS, amount
from scheduler.model.record import PodRecord
from scheduler.model.selectors import Requirement
from scheduler.model.storage import (
    ASSUMED_VOLUME,
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    bound_together,
    provisioned,
)
from scheduler.rules.devices.tally import class_resources, tally_of

_SHARED_MODES = {"ReadWriteMany", "ReadOnlyMany"}
_LOCAL = re.compile(r"local|lvm|zfs|hostpath")


def with_objects(snapshot: Snapshot, added: Sequence[Object]) -> Snapshot:
    return dataclasses.replace(
        snapshot,
        nodes=[*snapshot.nodes, *(each for each in added if isinstance(each, Node))],
        objects=[*snapshot.objects, *(each for each in added if not isinstance(each, Node))],
    )


def after(snapshot: Snapshot, placements: Sequence[Placement]) -> Snapshot:
    """The placed pods run, their volumes exist and their devices are taken. The rest are left out."""
    planned = {each.pod.key for each in placements}
    running = [(each.pod.unseen(), each.node) for each in placements if each.node]
    for pod, node in running:
        pod.bound_to, pod.nominated_to, pod.unscheduled = node, "", None
    return dataclasses.replace(
        snapshot,
        objects=_Provisioners(snapshot).serve(placements),
        existing=[
            *(pod.unseen() for pod in snapshot.existing if pod.key not in planned),
            *(pod for pod, _ in running),
        ],
        wanted=[],
        claims=_claims_after(snapshot, placements),
    )


def _claims_after(snapshot: Snapshot, placements: Sequence[Placement]) -> DeviceClaims:
    claims, served = dict(snapshot.claims.by_key), [each for each in placements if each.node and each.devices]
    for key in claims.keys() & {key for each in placements for key in each.freed}:
        claims[key] = cleared(claims[key])
    for each in served:
        for choice in each.devices:
            claims[choice.claim.key] = reserved(claims.get(choice.claim.key, choice.claim), choice, each.pod)
    followed = snapshot.claims.followed.union(each.pod.uid for each in served)
    return snapshot.claims._replace(by_key=claims, followed=followed)


def guessed_volumes(snapshot: Snapshot, placements: Sequence[Placement]) -> int:
    """Of how many new volumes nothing says which nodes reach them."""
    provisioners = _Provisioners(snapshot)
    provisioners.serve(placements)
    return provisioners.guessed


def free(snapshot: Snapshot, placements: Sequence[Placement], gone: Collection[str]) -> Amounts:
    """What no pod requests, on the nodes that take pods."""
    left = {
        node.metadata.name: {name: amount(name, value) for name, value in node.status.allocatable.items()}
        for node in snapshot.nodes
        if not (node.spec.unschedulable or node.metadata.name in gone)
    }
    for pod, node in _on_nodes(snapshot, placements):
        if amounts := left.get(node):
            for name, request in pod.demand.requests.items():
                if name in amounts:
                    amounts[name] -= request
    total: Counter[str] = Counter()
    for amounts in left.values():
        total.update({name: max(0, spare) for name, spare in amounts.items()})
    if ResourceSlice in map(type, snapshot.objects):
        total.update(_free_devices(after(snapshot, placements), left))
    return dict(sorted(total.items(), key=lambda pair: (pair[0] == PODS, pair[0])))


def _free_devices(snapshot: Snapshot, nodes: Collection[str]) -> Amounts:
    # The claims say all that is needed of the pods.
    claims = DeviceClaims(snapshot.present_claims())
    cluster = engine_of(dataclasses.replace(snapshot, existing=[], claims=claims)).cluster
    slots = [cluster.slots.index[name] for name in nodes]
    tallies = {name: tally_of(cluster, name) for name in class_resources(cluster)}
    return {name: int((each.total - each.used)[slots].sum()) for name, each in tallies.items() if each}


def _on_nodes(snapshot: Snapshot, placements: Sequence[Placement]) -> Iterator[tuple[PodRecord, str]]:
    planned = {each.pod.key for each in placements}
    yield from ((pod, pod.bound_to) for pod in snapshot.existing if not (pod.finished or pod.key in planned))
    yield from ((each.pod, each.node or "") for each in placements)


class _Provisioners:
    def __init__(self, snapshot: Snapshot) -> None:
        self._objects = {(type(obj), obj.metadata.key): obj for obj in snapshot.objects}
        self._labels = {node.metadata.name: node.metadata.labels for node in snapshot.nodes}
        self.guessed = 0

    def serve(self, placements: Sequence[Placement]) -> list[Object]:
        for each in placements:
            chosen = {allocation.claim_key: allocation.volume for allocation in each.claims}
            for key in claim_keys(each.pod) if each.node else ():
                claim = self._objects[PersistentVolumeClaim, key]
                assert isinstance(claim, PersistentVolumeClaim) and each.node
                if claim.spec.volume_name.startswith(ASSUMED_VOLUME) or not claim.bound:
                    self._bind(claim, chosen.get(key, ""), each.node)
        return list(self._objects.values())

    def _bind(self, claim: PersistentVolumeClaim, volume_name: str, node: str) -> None:
        volume = self._objects.get((PersistentVolume, volume_name))
        if not isinstance(volume, PersistentVolume):
            storage_class = self._objects.get((StorageClass, claim.class_name), StorageClass())
            assert isinstance(storage_class, StorageClass)
            name = f"provisioned-{claim.metadata.key}"
            volume = provisioned(name, storage_class.provisioner, self._reach(claim, storage_class, node))
        for obj in bound_together(claim, volume):
            self._objects[type(obj), obj.metadata.key] = obj

    def _reach(
        self, claim: PersistentVolumeClaim, storage_class: StorageClass, node: str
    ) -> NodeSelector | None:
        labels, keys = self._labels[node], self._stated_keys(storage_class, node)
        if keys is None:
            self.guessed += 1
            keys = _guessed_keys(claim, storage_class)
        term = tuple(Requirement(key, "In", (labels[key],)) for key in dict.fromkeys(keys) if key in labels)
        return NodeSelector((NodeSelectorTerm(term),)) if term else None

    def _stated_keys(self, storage_class: StorageClass, node: str) -> Sequence[str] | None:
        """By the driver's word, or else the class's."""
        drivers = self._objects.get((CSINode, node))
        keys = drivers.topology_keys.get(storage_class.provisioner) if isinstance(drivers, CSINode) else None
        terms = storage_class.allowed_topologies
        return keys or [each.key for term in terms for each in term.match_label_expressions] or keys


def _guessed_keys(claim: PersistentVolumeClaim, storage_class: StorageClass) -> Sequence[str]:
    if _LOCAL.search(storage_class.provisioner):
        return [HOSTNAME_LABEL]
    return [ZONE_LABEL] if _SHARED_MODES.isdisjoint(claim.spec.access_modes) else []
