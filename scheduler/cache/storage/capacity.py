"""How much can be provisioned where: what drivers publish, less what is being provisioned already."""

from collections.abc import Callable
from itertools import chain

import numpy as np

from scheduler.cache.columns import Mask, Reals
from scheduler.cache.nodes import Nodes
from scheduler.cache.storage.places import PlaceCounts, add_under, by_name, unchanged_token
from scheduler.model.storage import CSIStorageCapacity, Reach

Locate = Callable[[Nodes, Reach], list[int]]

# Keeps a sum of claims within a column, whatever sizes they name.
_LARGEST_COUNTED = 2**48


class _Segments:
    """The capacity objects of one class, as columns. Each covers some nodes, which share what it has."""

    def __init__(self, nodes: Nodes, capacities: list[CSIStorageCapacity], locate: Locate) -> None:
        self.nodes_token = unchanged_token(nodes)
        self.row_of = {(each.metadata.key, each.reach): row for row, each in enumerate(capacities)}
        covered = [locate(nodes, each.reach) for each in capacities]
        self.rows = np.repeat(np.arange(len(covered)), list(map(len, covered)))
        self.slots = np.fromiter(chain.from_iterable(covered), np.int64)
        """With `rows`, every pair of an object and a node that it covers."""
        self.largest, self.total = np.zeros(len(covered)), np.zeros(len(covered))
        for row, each in enumerate(capacities):
            self.write(row, each)

    def write(self, row: int, capacity: CSIStorageCapacity | None) -> None:
        self.largest[row] = capacity.largest_volume if capacity else -1
        self.total[row] = capacity.total if capacity else -1


class Capacities:
    def __init__(self) -> None:
        self.by_class: dict[str, dict[str, CSIStorageCapacity]] = {}
        self.in_flight: dict[str, PlaceCounts[str]] = {}
        """By class, the bytes that are being provisioned for each node."""
        self._provisioning: dict[str, tuple[str, str, int]] = {}
        self._segments: dict[str, _Segments] = {}

    def count(self, capacity: CSIStorageCapacity, sign: int) -> None:
        class_name, key = capacity.storage_class_name, capacity.metadata.key
        capacities, segments = self.by_class.setdefault(class_name, {}), self._segments.get(class_name)
        if sign > 0:
            capacities[key] = capacity
        else:
            del capacities[key]
        # Each new volume changes its object's figures, and must not cost locating all of them again.
        if capacities and segments and (row := segments.row_of.get((key, capacity.reach))) is not None:
            segments.write(row, capacity if sign > 0 else None)
        else:
            self._segments.pop(class_name, None)
        if not capacities:
            del self.by_class[class_name]

    def set_provisioning(self, claim_key: str, class_name: str = "", node: str = "", size: int = 0) -> None:
        """With no node, the claim is not in flight."""
        if before := self._provisioning.pop(claim_key, None):
            add_under(self.in_flight, before[0], before[1], -before[2])
        if node and size > 0:
            self._provisioning[claim_key] = class_name, node, min(size, _LARGEST_COUNTED)
            add_under(self.in_flight, *self._provisioning[claim_key])

    def can_provide(
        self, nodes: Nodes, locate: Locate, class_name: str, largest: Reals, added: Reals, held: Reals
    ) -> Mask:
        """The nodes where one object allows a volume of `largest`, and has `added` to spare.

        What is `held` on a node for waiting pods counts as in flight.
        """
        able = np.zeros_like(nodes.present)
        if class_name not in self.by_class:
            return able
        segments = self._segments.get(class_name)
        if segments is None or segments.nodes_token is not unchanged_token(nodes):
            segments = self._segments[class_name] = _Segments(
                nodes, list(self.by_class[class_name].values()), locate
            )
        rows, slots, in_flight = segments.rows, segments.slots, self.in_flight.get(class_name)
        taken = held + in_flight.vector(nodes, by_name) if in_flight else held
        left = segments.total - np.bincount(rows, taken[slots], len(segments.total))
        enough = (segments.largest[rows] >= largest[slots]) & (np.maximum(left, 0)[rows] >= added[slots])
        able[slots[enough]] = True
        return able
