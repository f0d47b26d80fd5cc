"""A new node of some type: all that such a node brings, and nothing that belongs to the one it is like."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, partial
from itertools import count

from msgspec.structs import replace

from scheduler.analysis.plan.daemons import Daemons
from scheduler.analysis.plan.growth.own_slices import own_slices, republished
from scheduler.analysis.plan.snapshot import Snapshot, belongs_to_node
from scheduler.cache.daemon_sets import DaemonSets
from scheduler.model.devices.slices import ResourceSlice
from scheduler.model.meta import Meta, Object, Owner
from scheduler.model.node import HOSTNAME_LABEL, Node, NodeSpec
from scheduler.model.pod import Pod, PodClaim
from scheduler.model.quantity import amount
from scheduler.model.record import PodRecord
from scheduler.model.selectors import LabelSelector, Requirement
from scheduler.model.storage import CSINode, CSIStorageCapacity, PersistentVolume, Reach
from scheduler.model.workloads import DaemonSet

_FIRST = 2**31 - 1
# Taints that tell of one node's state, and that a new node of the same kind would not have.
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupt",
)
_NAMES_A_NODE = re.compile(r"(?i)(node|host|instance)[-_.]?(id|name)$|^topology\..*/node$")
# One node may well be alone in these.
_NAMES_A_GROUP = re.compile(r"(?i)zone|region|rack|pool|type|^(beta\.)?kubernetes\.io/(os|arch)$")


@dataclass(frozen=True, eq=False)
class NodeType:
    like: Node
    price: Decimal
    add_ons: Sequence[Daemons]
    """They take their share of each new node before any other pod can."""
    own_labels: frozenset[str]
    """The keys whose values name one node."""
    storage: Sequence[CSINode | CSIStorageCapacity]
    slices: Sequence[ResourceSlice]

    @classmethod
    def of(cls, like: Node, price: Decimal, snapshot: Snapshot) -> "NodeType":
        name = like.metadata.name
        drivers = [obj for obj in snapshot.objects if isinstance(obj, CSINode) and obj.metadata.name == name]
        own = _own_labels(like, drivers, snapshot)
        storage: list[CSINode | CSIStorageCapacity] = [*drivers, *_local_capacities(like, own, snapshot)]
        slices = own_slices(snapshot.objects, lambda reach: reach == name or _is_only(like, own, reach))
        return cls(like, price, _add_ons(snapshot, name), own, storage, slices)

    @property
    def name(self) -> str:
        return self.like.metadata.name

    def allocatable(self, resource: str) -> int:
        return amount(resource, self.like.status.allocatable.get(resource, 0))

    @cached_property
    def label_keys(self) -> frozenset[str]:
        return self.own_labels.union(self.like.metadata.labels)

    def objects(self, name: str) -> Iterator[Object]:
        """The node, and what its drivers would publish."""
        labels = self.like.metadata.labels | dict.fromkeys(self.own_labels, name)
        taints = tuple(each for each in self.like.spec.taints if not each.key.startswith(_PASSING_TAINTS))
        yield Node(Meta(name, labels=labels), NodeSpec(taints=taints), replace(self.like.status, images=()))
        yield from (republished(each, name) for each in self.slices)
        for obj in self.storage:
            if isinstance(obj, CSINode):
                yield replace(obj, metadata=replace(obj.metadata, name=name))
            else:
                metadata = replace(obj.metadata, name=f"{obj.metadata.name}-{name}")
                yield replace(obj, metadata=metadata, node_topology=LabelSelector({HOSTNAME_LABEL: name}))


def names_for(types: Sequence[NodeType], taken: set[str]) -> list[str]:
    """One for a new node of each."""

    def unused(stem: str) -> Iterator[str]:
        return (name for number in count(1) if (name := f"{stem}-new-{number}") not in taken)

    names = {each: unused(each.name) for each in types}
    return [next(names[each]) for each in types]


def _own_labels(like: Node, drivers: list[CSINode], snapshot: Snapshot) -> frozenset[str]:
    labels = like.metadata.labels
    locate_storage = {key for each in drivers for keys in each.topology_keys.values() for key in keys}
    for obj in snapshot.objects:
        if isinstance(obj, PersistentVolume | CSIStorageCapacity):
            locate_storage.update(each.key for each in _requirements(obj.reach))
    keys = {
        key
        for key in labels
        if _NAMES_A_NODE.search(key) or (key in locate_storage and not _NAMES_A_GROUP.search(key))
    }
    for other in (node.metadata for node in snapshot.nodes if node.metadata.name != like.metadata.name):
        keys -= {key for key in keys if other.labels.get(key) == labels[key]}
    return frozenset({HOSTNAME_LABEL, *keys})


def _requirements(reach: Reach) -> Iterator[Requirement]:
    for term in reach.node_selector_terms or () if reach else ():
        yield from term.match_expressions


def _is_only(like: Node, own_labels: frozenset[str], reach: Reach | str) -> bool:
    """Whether it singles the node out by a label."""
    return not isinstance(reach, str) and any(
        each.key in own_labels
        and each.operator == "In"
        and each.values == (like.metadata.labels.get(each.key),)
        for each in _requirements(reach)
    )


def _local_capacities(
    like: Node, own_labels: frozenset[str], snapshot: Snapshot
) -> Iterator[CSIStorageCapacity]:
    """What the node's own disks held before any volume was made on them."""
    is_local = partial(_is_only, like, own_labels)
    used: Counter[str] = Counter()
    for obj in snapshot.objects:
        if isinstance(obj, PersistentVolume) and is_local(obj.reach):
            used[obj.class_name] += obj.offer.size
    for obj in snapshot.objects:
        if isinstance(obj, CSIStorageCapacity) and is_local(obj.reach):
            yield (
                obj
                if obj.capacity is None
                else replace(obj, capacity=obj.total + used[obj.storage_class_name])
            )


def _written_claims(pod: PodRecord) -> tuple[PodClaim, ...]:
    return tuple(
        PodClaim(entry, None, template) if template else PodClaim(entry, key.partition("/")[2])
        for entry, key, template in pod.claims
    )


def _add_ons(snapshot: Snapshot, like: str) -> list[Daemons]:
    found = {each.template.metadata.key: each for each in snapshot.wanted if isinstance(each, Daemons)}
    daemon_sets = DaemonSets()
    for obj in snapshot.objects:
        if (kind := type(obj).__name__) in daemon_sets.kinds:
            daemon_sets.put(kind, obj.metadata.key, obj)
    for meta in (obj.metadata for obj in snapshot.objects if isinstance(obj, DaemonSet)):
        if spec := daemon_sets.specs.get(meta.key):
            owner = Owner("apps/v1", "DaemonSet", meta.name, meta.uid, controller=True)
            template = Pod(Meta(meta.name, meta.namespace, owner_references=(owner,)), spec)
            found.setdefault(meta.key, Daemons(template, f"DaemonSet/{meta.name}"))
    # Static pods, and those of DaemonSets that are out of sight, are known only by the ones that run.
    for pod in snapshot.existing:
        if pod.bound_to == like and pod.owner and belongs_to_node(pod) and not pod.finished:
            kind, name = (
                ("DaemonSet", pod.owner.name)
                if pod.daemon_set
                else ("Pod", pod.name.removesuffix(f"-{like}"))
            )
            meta = Meta(name, pod.namespace, labels=dict(pod.labels), owner_references=(pod.owner,))
            spec = replace(pod.shape.spec, affinity={}, resource_claims=_written_claims(pod))
            found.setdefault(meta.key, Daemons(Pod(meta, spec), f"{kind}/{name}"))
    return [
        Daemons(replace(each.template, spec=replace(each.template.spec, priority=_FIRST)), each.workload)
        for each in found.values()
    ]
