"""The nodes: their labels, taints, allocatable and images, as columns."""

import sys
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache

from scheduler.cache.changes import Change
from scheduler.cache.columns import Categories, Ledger, Mask, Slots, Tally, Vector
from scheduler.cache.memo import Memo
from scheduler.model.meta import Amounts
from scheduler.model.node import UNREACHABLE, Node, Taint
from scheduler.model.quantity import CPU, QuantityError, amount
from scheduler.model.selectors import Labels

_NO_HARDCAP = "CPU hardcapping unsupported"
_UNREADY_TAINTS = ("node.kubernetes.io/not-ready", UNREACHABLE.key)


@dataclass(slots=True)
class NodeRecord:
    name: str
    version: str
    labels: Labels
    taints: tuple[Taint, ...]
    cordoned: bool
    not_ready: bool
    """Only shown. A scheduler goes by the taints that follow."""
    allocatable: Amounts
    cpu_capacity: int
    lacks_hardcap: bool
    features: frozenset[str]
    image_names: tuple[str, ...]
    image_sizes: tuple[int, ...]

    @classmethod
    def of(cls, node: Node) -> "NodeRecord":
        status = node.status
        try:
            allocatable = {
                sys.intern(name): amount(name, value) for name, value in status.allocatable.items()
            }
            cpu_capacity = (
                amount(CPU, status.capacity[CPU]) if CPU in status.capacity else allocatable.get(CPU, 0)
            )
        except QuantityError:
            # A node of unknown size takes nothing.
            allocatable, cpu_capacity = {}, 0
        images = {sys.intern(name): image.size_bytes for image in status.images for name in image.names or ()}
        return cls(
            name=sys.intern(node.metadata.name),
            version=node.metadata.resource_version,
            labels={sys.intern(key): sys.intern(value) for key, value in node.metadata.labels.items()},
            taints=node.spec.taints,
            cordoned=node.spec.unschedulable,
            not_ready=any(each.type == "Ready" and each.status != "True" for each in status.conditions)
            or any(each.key in _UNREADY_TAINTS for each in node.spec.taints),
            allocatable={name: value for name, value in allocatable.items() if value > 0},
            cpu_capacity=cpu_capacity,
            lacks_hardcap=any(
                each.type == "Ready" and _NO_HARDCAP in each.message for each in status.conditions
            ),
            features=frozenset(status.declared_features),
            image_names=tuple(images),
            image_sizes=tuple(images.values()),
        )

    def changes_to(self, newer: "NodeRecord") -> Change:
        def status(node: NodeRecord) -> object:
            return node.allocatable, node.cpu_capacity, node.lacks_hardcap, node.features

        change = Change.NOTHING
        if self.labels != newer.labels:
            change |= Change.NODE_LABELS
        if (self.taints, self.cordoned) != (newer.taints, newer.cordoned):
            change |= Change.NODE_TAINTS
        if status(self) != status(newer):
            change |= Change.NODE_STATUS
        return change


class Nodes:
    """A slot may outlive its node, or come before it, while pods or holds name it: see `present`."""

    def __init__(self, slots: Slots) -> None:
        self.slots = slots
        self.records: dict[int, NodeRecord] = {}
        self.allocatable = Ledger(slots)
        self.taints: Categories[tuple[Taint, ...]] = Categories(slots)
        self.features: Categories[frozenset[str]] = Categories(slots)
        self.images: Tally[str] = Tally()
        self.memo = Memo()
        """For what depends on nodes and the policy alone. A heartbeat does not clear it."""
        self.image_memo = Memo(128)
        self._present = slots.column(np.bool_)
        self._cordoned = slots.column(np.bool_)
        self._lacks_hardcap = slots.column(np.bool_)
        self._cpu_capacity = slots.column()
        self._labels: LRUCache[str, Categories[str]] = LRUCache(256)

    def __len__(self) -> int:
        return len(self.records)

    @property
    def present(self) -> Mask:
        return self._present.values

    @property
    def cordoned(self) -> Mask:
        return self._cordoned.values

    @property
    def lacks_hardcap(self) -> Mask:
        return self._lacks_hardcap.values

    @property
    def cpu_capacity(self) -> Vector:
        return self._cpu_capacity.values

    def slot_of(self, name: str) -> int | None:
        slot = self.slots.index.get(name)
        return slot if slot in self.records else None

    def label(self, key: str) -> Categories[str]:
        """Built when the key is first used, and kept up to date from then on."""
        column = self._labels.get(key)
        if column is None:
            column = self._labels[key] = Categories(self.slots)
            for slot, node in self.records.items():
                column.put(slot, node.labels.get(key))
        return column

    def put(self, slot: int, node: NodeRecord | None) -> Change:
        old = self.records.get(slot)
        if node is None:
            del self.records[slot]
            change = Change.NODE_REMOVED
        else:
            self.records[slot] = node
            change = old.changes_to(node) if old else Change.NODE_ADDED
        if not (old and node and (old.image_names, old.image_sizes) == (node.image_names, node.image_sizes)):
            self._count_images(slot, old, -1)
            self._count_images(slot, node, 1)
            self.image_memo.clear()
        if change:
            self.allocatable.add(slot, old.allocatable if old else {}, -1)
            self._write(slot, node or _ABSENT)
            self._present.values[slot] = node is not None
            self.memo.clear()
        return change

    def _write(self, slot: int, node: NodeRecord) -> None:
        self.allocatable.add(slot, node.allocatable, 1)
        self.taints.put(slot, node.taints or None)
        self.features.put(slot, node.features or None)
        self._cordoned.values[slot] = node.cordoned
        self._lacks_hardcap.values[slot] = node.lacks_hardcap
        self._cpu_capacity.values[slot] = max(0, min(node.cpu_capacity, 2**40))
        for key, column in list(self._labels.items()):
            column.put(slot, node.labels.get(key))

    def _count_images(self, slot: int, node: NodeRecord | None, sign: int) -> None:
        if node:
            for name, size in zip(node.image_names, node.image_sizes, strict=True):
                self.images.add(name, slot, sign * size)


_ABSENT = NodeRecord.of(Node())
