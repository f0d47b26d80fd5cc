"""Columns: NumPy arrays with one slot a node, which grow together."""

import heapq
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Vector = NDArray[np.int64]
Reals = NDArray[np.float64]

CEILING = 2**62 - 1
"""Columns saturate here, so that subtracting two of them from a third cannot wrap."""

V = TypeVar("V", bound=Hashable)


def bump(counts: dict[V, int], key: V, amount: int) -> int:
    """Returns the new count, and keeps no zero."""
    total = counts[key] = counts.get(key, 0) + amount
    if not total:
        del counts[key]
    return total


class Column:
    def __init__(self, size: int, dtype: type) -> None:
        self.values: NDArray[Any] = np.zeros(size, dtype)


class Slots:
    """Gives each node name a slot, and lengthens every live column when the slots run out."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.index: dict[str, int] = {}
        self._free: list[int] = []
        self._columns: weakref.WeakSet[Column] = weakref.WeakSet()
        self.zeros = self.column()

    @property
    def size(self) -> int:
        return len(self.names)

    def column(self, dtype: type = np.int64) -> Column:
        column = Column(self.size, dtype)
        self._columns.add(column)
        return column

    def claim(self, name: str) -> int:
        if not self._free:
            self._grow()
        slot = self.index[name] = heapq.heappop(self._free)
        self.names[slot] = name
        return slot

    def release(self, slot: int) -> None:
        del self.index[self.names[slot]]
        self.names[slot] = ""
        heapq.heappush(self._free, slot)

    def shrink(self, size: int) -> None:
        """The slots from `size` on must be free."""
        if size < self.size:
            self._free = sorted(slot for slot in self._free if slot < size)
            del self.names[size:]
            for column in self._columns:
                column.values = column.values[:size]

    def _grow(self) -> None:
        # Every decision pays for spare slots, so there are few.
        extra = 8 + self.size // 32
        self._free.extend(range(self.size, self.size + extra))
        self.names.extend([""] * extra)
        for column in self._columns:
            column.values = np.concatenate([column.values, np.zeros(extra, column.values.dtype)])


class Ledger:
    """Amounts of each resource on each node: exact sums, mirrored into a column once one is asked for."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._exact: dict[str, dict[int, int]] = {}
        self._integers: dict[str, Column] = {}
        self._reals: dict[str, Column] = {}

    def add(self, slot: int, amounts: Mapping[str, int], sign: int) -> None:
        for resource, amount in amounts.items():
            sums = self._exact.get(resource) or self._exact.setdefault(resource, {})
            total = sums[slot] = sums.get(slot, 0) + sign * amount
            capped = total if total < CEILING else CEILING
            if column := self._integers.get(resource):
                column.values[slot] = capped
            if column := self._reals.get(resource):
                column.values[slot] = capped
            if not total:
                del sums[slot]
                if not sums:
                    del self._exact[resource]
                    self._integers.pop(resource, None)
                    self._reals.pop(resource, None)

    @property
    def is_empty(self) -> bool:
        return not self._exact

    def total(self, resource: str) -> int:
        return sum(self._exact.get(resource, {}).values())

    def resources(self) -> list[str]:
        return list(self._exact)

    def amount(self, slot: int, resource: str) -> int:
        return self._exact.get(resource, {}).get(slot, 0)

    def amounts(self, slot: int) -> dict[str, int]:
        return {resource: sums[slot] for resource, sums in self._exact.items() if slot in sums}

    def __getitem__(self, resource: str) -> Vector:
        return (self._integers.get(resource) or self._mirror(resource, self._integers, np.int64)).values

    def reals(self, resource: str) -> Reals:
        """For scores, whose products would wrap as integers and divide several times slower."""
        return (self._reals.get(resource) or self._mirror(resource, self._reals, np.float64)).values

    def _mirror(self, resource: str, columns: dict[str, Column], dtype: type) -> Column:
        if resource not in self._exact:
            return self._slots.zeros
        sums = self._exact[resource]
        column = columns[resource] = self._slots.column(dtype)
        column.values[list(sums)] = [min(total, CEILING) for total in sums.values()]
        return column


class NodeCounts:
    """A count for each node. There may be thousands of these, so it is sparse until many nodes have one."""

    __slots__ = ("_dense", "by_slot")
    _DENSE_FROM = 64

    def __init__(self) -> None:
        self.by_slot: dict[int, int] = {}
        self._dense: Column | None = None

    def add(self, slot: int, amount: int) -> None:
        total = self.by_slot[slot] = self.by_slot.get(slot, 0) + amount
        if not total:
            del self.by_slot[slot]
        if self._dense:
            self._dense.values[slot] = total

    def vector(self, slots: Slots) -> Vector:
        if self._dense:
            return self._dense.values
        if len(self.by_slot) >= self._DENSE_FROM:
            self._dense = slots.column()
        values = self._dense.values if self._dense else np.zeros(slots.size, np.int64)
        values[list(self.by_slot)] = list(self.by_slot.values())
        return values


class Tally(dict[V, NodeCounts]):
    """Per-node counts under any key. A key with no count left is dropped."""

    def add(self, key: V, slot: int, amount: int) -> None:
        counts = self.get(key)
        if counts is None:
            counts = self[key] = NodeCounts()
        counts.add(slot, amount)
        if not counts.by_slot:
            del self[key]


class Categories(Generic[V]):
    """A value for each node, as a column of numbers: a label's domains, or sets of taints. 0 means none."""

    def __init__(self, slots: Slots) -> None:
        self._column = slots.column()
        self._numbers: dict[V, int] = {}
        self._values: list[V | None] = [None]
        self._users = [0]
        self._holders = 0
        self._free: list[int] = []

    @property
    def numbers(self) -> Vector:
        return self._column.values

    @property
    def size(self) -> int:
        return len(self._values)

    @property
    def distinct(self) -> Iterable[V]:
        return self._numbers.keys()

    @property
    def by_number(self) -> Iterable[V | None]:
        return self._values

    def value(self, slot: int) -> V | None:
        return self._values[int(self._column.values[slot])]

    def put(self, slot: int, value: V | None) -> None:
        old = int(self._column.values[slot])
        before = self._values[old]
        if before == value:
            return
        self._holders += (value is not None) - (before is not None)
        if before is not None:
            self._users[old] -= 1
            if not self._users[old]:
                del self._numbers[before]
                self._values[old] = None
                self._free.append(old)
        self._column.values[slot] = 0 if value is None else self._use(value)

    def among(self, values: Iterable[V]) -> Mask:
        table = np.zeros(self.size, np.bool_)
        table[[self._numbers[value] for value in values if value in self._numbers]] = True
        return table[self.numbers]

    def apply(self, function: Callable[[V], int]) -> Vector:
        """Calls the function once for each distinct value. A node with none gets 0."""
        table = np.array([0 if value is None else function(value) for value in self._values], np.int64)
        return table[self.numbers]

    def domain_sums(self, counts: Vector) -> Vector:
        """The counts added up for each number."""
        slots = (counts != 0).nonzero()[0]
        return np.bincount(self.numbers[slots], counts[slots], self.size).astype(np.int64)

    def shared(self, counts: Vector) -> Vector:
        """For each node, the sum over the nodes with its value; 0 where it has none."""
        # As with host names, each node has a value of its own.
        if len(self._numbers) == self._holders:
            return counts * (self.numbers > 0)
        sums = self.domain_sums(counts)
        sums[0] = 0
        return sums.take(self.numbers)

    def _use(self, value: V) -> int:
        if value not in self._numbers:
            if not self._free:
                self._free.append(len(self._values))
                self._values.append(None)
                self._users.append(0)
            self._numbers[value] = self._free.pop()
            self._values[self._numbers[value]] = value
        number = self._numbers[value]
        self._users[number] += 1
        return number
