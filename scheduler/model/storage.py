"""Claims, PersistentVolumes and the objects of storage.k8s.io, as the API server sends them."""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from scheduler.model.meta import Meta, Object, Quantities, Wire
from scheduler.model.node import NodeSelector, NodeSelectorTerm
from scheduler.model.quantity import Quantity, QuantityError, amount
from scheduler.model.selectors import EVERYTHING, LabelSelector, Requirement, Selector, compile_selector
from scheduler.model.volumes import MIGRATED_TO, Attachable, InTreeSource

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
ASSUMED_VOLUME = "planned-"
"""Begins the name of a volume that a plan takes a provisioner to make, without knowing where."""

_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_MORE_THAN_ANY_VOLUME = 2**80

Reach = NodeSelector | None
"""The nodes that can use some storage. None is all of them."""


def _bytes(quantity: Quantity, if_unreadable: int = 0) -> int:
    try:
        return amount("storage", quantity)
    except QuantityError:
        return if_unreadable


class _Annotations(Wire):
    selected_node: str | None = msgspec.field(default=None, name=SELECTED_NODE)
    bind_completed: str | None = msgspec.field(default=None, name="pv.kubernetes.io/bind-completed")
    storage_class: str | None = msgspec.field(default=None, name="volume.beta.kubernetes.io/storage-class")
    migrated_plugins: str = msgspec.field(default="", name="storage.alpha.kubernetes.io/migrated-plugins")


class _AnnotatedMeta(Meta):
    annotations: _Annotations = msgspec.field(default_factory=_Annotations)

    def class_name(self, in_spec: str | None) -> str:
        """The old annotation still wins over the field."""
        annotated = self.annotations.storage_class
        return in_spec or "" if annotated is None else annotated


class _Status(Wire):
    phase: str = ""


class Offer(NamedTuple):
    """What a volume gives or a claim asks for."""

    size: int
    access_modes: tuple[str, ...]
    volume_mode: str
    attributes_class: str

    def holds(self, wanted: "Offer") -> bool:
        """All that is asked of a volume already set aside for the claim."""
        return (
            self.size >= wanted.size
            and self.volume_mode == wanted.volume_mode
            and self.attributes_class == wanted.attributes_class
        )

    def serves(self, wanted: "Offer") -> bool:
        return self.holds(wanted) and all(mode in self.access_modes for mode in wanted.access_modes)


class _Requests(Wire):
    requests: Quantities = {}


class _ClaimSpec(Wire):
    access_modes: tuple[str, ...] = ()
    resources: _Requests = msgspec.field(default_factory=_Requests)
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str | None = None
    volume_mode: str = "Filesystem"
    volume_name: str = ""


class PersistentVolumeClaim(Object):
    metadata: _AnnotatedMeta = msgspec.field(default_factory=_AnnotatedMeta)
    spec: _ClaimSpec = msgspec.field(default_factory=_ClaimSpec)
    status: _Status = msgspec.field(default_factory=_Status)

    @property
    def class_name(self) -> str:
        return self.metadata.class_name(self.spec.storage_class_name)

    @property
    def bound(self) -> bool:
        return bool(self.spec.volume_name) and self.metadata.annotations.bind_completed is not None

    @property
    def selected_node(self) -> str | None:
        return self.metadata.annotations.selected_node

    @property
    def selector(self) -> Selector:
        return compile_selector(self.spec.selector) if self.spec.selector else EVERYTHING

    @property
    def wanted(self) -> Offer:
        spec = self.spec
        size = _bytes(spec.resources.requests.get("storage", 0), _MORE_THAN_ANY_VOLUME)
        return Offer(size, spec.access_modes, spec.volume_mode, spec.volume_attributes_class_name or "")


class _ClaimRef(Wire):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _CsiSource(Wire):
    driver: str = ""
    volume_handle: str = ""


class _VolumeAffinity(Wire):
    required: NodeSelector | None = None


class _VolumeSpec(InTreeSource):
    access_modes: tuple[str, ...] = ()
    capacity: Quantities = {}
    claim_ref: _ClaimRef | None = None
    csi: _CsiSource | None = None
    node_affinity: _VolumeAffinity | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str | None = None
    volume_mode: str = "Filesystem"


class PersistentVolume(Object):
    metadata: _AnnotatedMeta = msgspec.field(default_factory=_AnnotatedMeta)
    spec: _VolumeSpec = msgspec.field(default_factory=_VolumeSpec)
    status: _Status = msgspec.field(default_factory=_Status)

    @property
    def class_name(self) -> str:
        return self.metadata.class_name(self.spec.storage_class_name)

    @property
    def claim_key(self) -> str:
        reference = self.spec.claim_ref
        return f"{reference.namespace}/{reference.name}" if reference else ""

    @property
    def available(self) -> bool:
        # Only a volume read from a file has no phase, and the volume controller would make it Available.
        return (
            self.status.phase in ("Available", "")
            and self.spec.claim_ref is None
            and self.metadata.deletion_timestamp is None
        )

    @property
    def offer(self) -> Offer:
        spec = self.spec
        size = _bytes(spec.capacity.get("storage", 0))
        return Offer(size, spec.access_modes, spec.volume_mode, spec.volume_attributes_class_name or "")

    @property
    def reach(self) -> Reach:
        return self.spec.node_affinity.required if self.spec.node_affinity else None

    @property
    def attachable(self) -> Attachable | None:
        csi = self.spec.csi
        return Attachable(csi.driver, csi.volume_handle) if csi else self.spec.attachable

    def is_for(self, claim: PersistentVolumeClaim) -> bool:
        reference = self.spec.claim_ref
        return (
            reference is not None
            and self.claim_key == claim.metadata.key
            and reference.uid in ("", claim.metadata.uid)
        )


def provisioned(name: str, driver: str, reach: Reach) -> PersistentVolume:
    csi = _CsiSource(MIGRATED_TO.get(driver, driver), name) if driver else None
    return PersistentVolume(_AnnotatedMeta(name), _VolumeSpec(csi=csi, node_affinity=_VolumeAffinity(reach)))


def bound_together(claim: PersistentVolumeClaim, volume: PersistentVolume) -> tuple[Object, Object]:
    metadata = replace(claim.metadata, annotations=replace(claim.metadata.annotations, bind_completed="yes"))
    reference = _ClaimRef(metadata.namespace, metadata.name, metadata.uid)
    return (
        replace(claim, metadata=metadata, spec=replace(claim.spec, volume_name=volume.metadata.name)),
        replace(volume, spec=replace(volume.spec, claim_ref=reference)),
    )


class _TopologyTerm(Wire):
    match_label_expressions: tuple[Requirement, ...] = ()


class StorageClass(Object):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[_TopologyTerm, ...] = ()

    @property
    def waits_for_pod(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @property
    def provisions(self) -> bool:
        return self.provisioner not in ("", _NO_PROVISIONER)

    @property
    def reach(self) -> Reach:
        terms = tuple(
            NodeSelectorTerm(
                tuple(Requirement(each.key, "In", each.values) for each in term.match_label_expressions)
            )
            for term in self.allowed_topologies
        )
        return NodeSelector(terms) if terms else None


class _DriverSpec(Wire):
    storage_capacity: bool = False


class CSIDriver(Object):
    spec: _DriverSpec = msgspec.field(default_factory=_DriverSpec)


class CSIStorageCapacity(Object):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None

    @property
    def largest_volume(self) -> int:
        limit = self.capacity if self.maximum_volume_size is None else self.maximum_volume_size
        return _bytes(limit or 0)

    @property
    def total(self) -> int:
        """What its volumes may add up to. A driver that publishes only a maximum size sets no such bound."""
        return (
            _MORE_THAN_ANY_VOLUME
            if self.capacity is None
            else max(_bytes(self.capacity), self.largest_volume)
        )

    @property
    def reach(self) -> Reach:
        requirements = compile_selector(self.node_topology).requirements
        return NodeSelector((NodeSelectorTerm(requirements),)) if requirements else None


class _Allocatable(Wire):
    count: int | None = None


class _NodeDriver(Wire):
    name: str = ""
    allocatable: _Allocatable | None = None
    topology_keys: tuple[str, ...] | None = None


class _CsiNodeSpec(Wire):
    drivers: tuple[_NodeDriver, ...] | None = None


class CSINode(Object):
    metadata: _AnnotatedMeta = msgspec.field(default_factory=_AnnotatedMeta)
    spec: _CsiNodeSpec = msgspec.field(default_factory=_CsiNodeSpec)

    @property
    def migrated_plugins(self) -> set[str]:
        """The in-tree plugins whose work the kubelet hands to CSI drivers."""
        return set(filter(None, self.metadata.annotations.migrated_plugins.split(",")))

    @property
    def topology_keys(self) -> dict[str, tuple[str, ...]]:
        """By driver, the node labels that say where its volumes can be reached."""
        # An API server leaves out an empty list, and a person one that they do not know of.
        drivers = self.spec.drivers or ()
        stated = (
            each for each in drivers if each.topology_keys is not None or self.metadata.resource_version
        )
        return {each.name: each.topology_keys or () for each in stated}

    @property
    def limits(self) -> dict[str, int]:
        """By driver, the most volumes that the node can attach."""
        return {
            each.name: min(max(each.allocatable.count, 0), 2**31)
            for each in self.spec.drivers or ()
            if each.allocatable and each.allocatable.count is not None
        }


class _AttachmentSource(Wire):
    persistent_volume_name: str = ""


class _AttachmentSpec(Wire):
    attacher: str = ""
    node_name: str = ""
    source: _AttachmentSource = msgspec.field(default_factory=_AttachmentSource)


class VolumeAttachment(Object):
    spec: _AttachmentSpec = msgspec.field(default_factory=_AttachmentSpec)
