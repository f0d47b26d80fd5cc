"""Counts for storage objects, which pick nodes by name or label and may come before or outlive them."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import numpy as np

from scheduler.cache.columns import Vector, bump
from scheduler.cache.nodes import Nodes

K = TypeVar("K", bound=Hashable)


def unchanged_token(nodes: Nodes) -> object:
    """The same object for as long as no node is added, removed or changed."""
    return nodes.memo.get("unchanged", object)


class PlaceCounts(Generic[K]):
    """A count for each place, and on demand the sum for each node over the places that it is in."""

    def __init__(self) -> None:
        self.by_place: dict[K, int] = {}
        self._sums: Vector = np.zeros(0, np.int64)
        self._not_summed: dict[K, int] = {}
        self._nodes_token: object = None

    def add(self, place: K, amount: int) -> None:
        bump(self.by_place, place, amount)
        if self._nodes_token is not None:
            bump(self._not_summed, place, amount)
            if len(self._not_summed) > len(self.by_place):
                self._nodes_token = None

    def vector(self, nodes: Nodes, locate: Callable[[Nodes, K], list[int]]) -> Vector:
        """Shared, and not to be written to. It costs what changed since the last call, unless a node did."""
        token = unchanged_token(nodes)
        if token is not self._nodes_token:
            self._nodes_token, self._not_summed = token, self.by_place
            self._sums = np.zeros(nodes.slots.size, np.int64)
        for place, amount in self._not_summed.items():
            slots = locate(nodes, place)
            # One slot is ten times quicker to reach by its number than by a list.
            self._sums[slots[0] if len(slots) == 1 else slots] += amount
        self._not_summed = {}
        return self._sums


def add_under(groups: dict[str, PlaceCounts[str]], group: str, node: str, amount: int) -> None:
    counts = groups.get(group) or groups.setdefault(group, PlaceCounts())
    counts.add(node, amount)
    if not counts.by_place:
        del groups[group]


def by_name(nodes: Nodes, name: str) -> list[int]:
    slot = nodes.slot_of(name)
    return [] if slot is None else [slot]
