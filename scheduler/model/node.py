"""Nodes, their taints, and the selectors that pick them."""

import msgspec

from scheduler.model.meta import Condition, FrozenWire, Object, Quantities, Wire
from scheduler.model.selectors import Requirement

HOSTNAME_LABEL = "kubernetes.io/hostname"
ZONE_LABEL = "topology.kubernetes.io/zone"
REGION_LABEL = "topology.kubernetes.io/region"
OLD_ZONE_LABEL = "failure-domain.beta.kubernetes.io/zone"
OLD_REGION_LABEL = "failure-domain.beta.kubernetes.io/region"


class Taint(FrozenWire, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


BLOCKING_EFFECTS = ("NoSchedule", "NoExecute")
CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
UNREACHABLE = Taint("node.kubernetes.io/unreachable", "", "NoSchedule")


class Toleration(FrozenWire, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    @property
    def is_understood(self) -> bool:
        """An operator from a newer Kubernetes, such as `Gt`, tolerates nothing here."""
        return self.operator in ("", "Equal", "Exists")

    def tolerates(self, taint: Taint) -> bool:
        if (self.effect and self.effect != taint.effect) or (self.key and self.key != taint.key):
            return False
        if self.operator in ("", "Equal"):
            return self.value == taint.value
        return self.operator == "Exists"


class NodeSelectorTerm(FrozenWire, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(FrozenWire, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] | None = None


class Image(Wire):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class NodeSpec(Wire):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(Wire):
    capacity: Quantities = {}
    allocatable: Quantities = {}
    conditions: tuple[Condition, ...] = ()
    images: tuple[Image, ...] = ()
    declared_features: tuple[str, ...] = ()


class Node(Object):
    spec: NodeSpec = msgspec.field(default_factory=NodeSpec)
    status: NodeStatus = msgspec.field(default_factory=NodeStatus)

    @property
    def zone(self) -> str:
        return self.metadata.labels.get(ZONE_LABEL, "")
