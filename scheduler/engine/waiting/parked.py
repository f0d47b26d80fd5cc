"""The refused pods as columns, so that one change is put to all of them at once."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.changes import Change, News
from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import CEILING, Categories, Ledger, Mask, Slots, Vector
from scheduler.engine.eviction.rights import Rights
from scheduler.engine.waiting.sieve import Sieve, reach
from scheduler.engine.waiting.watchers import Watchers

# Past this many pairs of a pod and a node, nodes are compared in groups, which may wake a pod in vain.
_MAX_PAIRS = 1_000_000
# Likewise past this many priorities.
_MAX_BANDS = 8
_POD_LEFT = int(Change.POD_LEFT)


class Stirred(NamedTuple):
    """The rows that some news could help."""

    by_room: Mask
    """A node now has their requests within reach."""
    otherwise: list[Mask]
    """For each other cause."""


class Parked:
    """A row is a position in every column, as a slot is for nodes. Whoever owns the rows numbers them."""

    def __init__(self, cluster: Cluster, rows: Slots) -> None:
        self._cluster, self._rows = cluster, rows
        self._sieves: dict[int, Sieve] = {}
        self._heard_anywhere = 0
        """Every kind that a row has listened for."""
        self._anywhere, self._with_room, self._opens_on, self._held_slot = (rows.column() for _ in range(4))
        self._needs = Ledger(rows)
        self._rights: Categories[Rights] = Categories(rows)
        self._closed: Categories[bytes] = Categories(rows)
        self._watchers = Watchers()
        self._offered: set[int] = set()
        """The slots whose room has woken pods that are yet to be tried."""

    def add(self, row: int, wakes: int, sieve: Sieve | None) -> None:
        """Without a sieve, it wakes on those kinds of change wherever they happen."""
        self._anywhere.values[row] = anywhere = sieve.anywhere if sieve else wakes
        self._heard_anywhere |= anywhere
        if sieve:
            self._sieves[row] = sieve
            self._with_room.values[row], self._opens_on.values[row] = sieve.with_room, sieve.opens_on
            self._held_slot.values[row] = sieve.held_slot + 1
            self._needs.add(row, sieve.needs, 1)
            self._rights.put(row, sieve.rights)
            self._closed.put(row, sieve.closed or None)
            self._watchers.add(row, sieve.watched)

    def remove(self, row: int) -> None:
        self._anywhere.values[row] = 0
        if sieve := self._sieves.pop(row, None):
            self._held_slot.values[row] = 0
            self._needs.add(row, sieve.needs, -1)
            self._rights.put(row, None)
            self._closed.put(row, None)
            self._watchers.remove(row, sieve.watched)

    def stirred_by(self, news: News) -> Stirred | None:
        watching = self._watchers.take(news)
        if not (watching or news.freed or news.nodes or news.kinds & self._heard_anywhere):
            return None
        by_room, by_peers = np.zeros((2, self._rows.size), np.bool_)
        by_peers[watching] = True
        heard = [kind for kind in map(int, Change) if kind & news.kinds & self._heard_anywhere]
        otherwise = [by_peers, *(self._anywhere.values & kind > 0 for kind in heard)]
        if self._sieves and (news.freed or news.nodes):
            slots = np.array(sorted(news.freed.keys() | news.nodes.keys()))
            by_room = self._with_needs_in_reach(self._rights.numbers > 0, slots, news)
            if by_room.any():
                self._offered.update(slots.tolist())
            otherwise.append(self._opened(news.nodes))
        return Stirred(by_room, otherwise)

    def still_in_reach(self, woken: Mask) -> Mask:
        """Those of these rows for which some of the room that woke them is left."""
        return self._with_needs_in_reach(woken, np.array(sorted(self._offered)), None)

    def end_offers(self) -> None:
        self._offered.clear()

    def _with_needs_in_reach(self, among: Mask, slots: Vector, news: News | None) -> Mask:
        found = among & np.isin(self._held_slot.values, slots + 1, kind="table")
        slots = slots[self._cluster.nodes.present[slots]]
        for band in _bands(self._rights.distinct) if len(slots) else ():
            rows = (among & self._rights.among(band)).nonzero()[0]
            if len(rows):
                found[self._sift(rows, band, slots, news)] = True
        return found

    def _sift(self, rows: Vector, band: list[Rights], slots: Vector, news: News | None) -> Vector:
        """With news, only those for which it has made a difference."""
        resources = self._needs.resources()
        free = [np.maximum(each, 0) for each in reach(self._cluster, band[-1], resources, slots)]
        for resource, amounts in zip(resources, free, strict=True):
            rows = rows[self._needs[resource][rows] <= amounts.max()]
        if not len(rows):
            return rows
        groups = np.arange(0, len(slots), len(rows) * len(slots) // _MAX_PAIRS + 1)
        needs = [self._needs[resource][rows, None] for resource in resources]
        helps = np.logical_or.reduceat(~self._closed_table(slots), groups, axis=1)[self._closed.numbers[rows]]
        for need, amounts in zip(needs, free, strict=True):
            helps &= need <= np.maximum.reduceat(amounts, groups)
        if news:
            listed = slots.tolist()
            kinds = [news.nodes.get(slot, 0) | _POD_LEFT * (slot in news.freed) for slot in listed]
            is_new = self._with_room.values[rows, None] & np.bitwise_or.reduceat(kinds, groups) > 0
            least = reach(self._cluster, band[0], resources, slots) if len(band) > 1 else free
            for resource, need, amounts in zip(resources, needs, least, strict=True):
                freed = [min(news.freed.get(slot, {}).get(resource, 0), CEILING) for slot in listed]
                is_new |= need > np.minimum.reduceat(np.maximum(amounts - freed, 0), groups)
            helps &= is_new
        return rows[helps.any(axis=1)]

    def _opened(self, nodes: dict[int, int]) -> Mask:
        opened = np.zeros(self._rows.size, np.bool_)
        for kinds in set(nodes.values()) if self._closed.distinct else ():
            slots = np.array([slot for slot, its_kinds in nodes.items() if its_kinds == kinds])
            was_closed = self._closed_table(slots).max(axis=1)[self._closed.numbers]
            opened |= was_closed & (self._opens_on.values & kinds > 0)
        return opened

    def _closed_table(self, slots: Vector) -> NDArray[np.bool_]:
        """For each number of `_closed`, whether each of these slots is closed."""
        width = self._cluster.slots.size // 8 + 1
        padded = b"".join((each or b"").ljust(width, b"\0")[:width] for each in self._closed.by_number)
        table = np.frombuffer(padded, np.uint8).reshape(-1, width)
        closed: NDArray[np.bool_] = table[:, slots >> 3] & (1 << (slots & 7)).astype(np.uint8) > 0
        return closed


def _bands(distinct: Iterable[Rights]) -> Iterator[list[Rights]]:
    """Runs of those that differ only in priority, the least first."""
    ordered = sorted(distinct, key=lambda each: (each.scheduler_name, each.preempts, each.priority))
    for _, group in groupby(ordered, key=lambda each: (each.scheduler_name, each.preempts)):
        alike = list(group)
        size = -(-len(alike) // _MAX_BANDS)
        yield from (alike[start : start + size] for start in range(0, len(alike), size))
