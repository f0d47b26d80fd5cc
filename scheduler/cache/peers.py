"""Per-node counts of placed pods by their labels, and of the affinity terms that they carry."""

import math
from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from scheduler.cache.columns import Column, Slots, Tally, Vector, bump
from scheduler.cache.label_index import LabelIndex
from scheduler.cache.memo import Memo
from scheduler.cache.selector_index import SelectorIndex
from scheduler.model.constraints import PodTerm
from scheduler.model.record import PodRecord, Standing
from scheduler.model.selectors import Labels, Selector

_MAX_QUERIES = 512
# Counting this many anew is cheaper than following them.
_FEW_PODS = 32
_FEW_CANDIDATES = 256
# About 10 ms of work.
_PODS_IN_A_HURRY = 10_000
_PODS_A_STEP = 1000


class PodQuery(NamedTuple):
    selector: Selector
    namespaces: frozenset[str] | None
    """None for all."""
    counts_terminating: bool = True
    standings: frozenset[Standing] | None = None
    """None for all."""

    def matches(self, pod: PodRecord) -> bool:
        return self.covers(pod) and self.selector.matches(pod.labels)

    def selects(self, namespace: str, labels: Labels) -> bool:
        """Whether such a pod might match."""
        return (self.namespaces is None or namespace in self.namespaces) and self.selector.matches(labels)

    def covers(self, pod: PodRecord) -> bool:
        """Whether it would match, whatever its labels."""
        return (
            (self.namespaces is None or pod.namespace in self.namespaces)
            and (self.counts_terminating or not pod.terminating)
            and (self.standings is None or pod.standing in self.standings)
        )


class Carried(NamedTuple):
    """A term as pods carry it. Only one that can get them evicted is kept apart by their standing."""

    term: PodTerm
    weight: int
    standing: Standing | None = None


class TooManyPods(Exception):
    """Counting them at once would take long."""

    def __init__(self, query: PodQuery) -> None:
        self.query = query


class PodCounts:
    """A query that matches many pods gets a column, which then follows the pods."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._index = LabelIndex()
        self._counts: OrderedDict[PodQuery, Column] = OrderedDict()
        self._queries: SelectorIndex[PodQuery] = SelectorIndex()
        self._few = Memo(16)
        """The slots of the others' pods, until any pod moves."""
        self._unfinished: dict[PodQuery, Column] = {}
        self._patience = math.inf

    def __getitem__(self, query: PodQuery) -> Vector:
        if (slots := self._few.find(query)) is not None:
            return np.bincount(slots, minlength=self._slots.size)
        if column := self._counts.get(query):
            self._counts.move_to_end(query)
            return column.values
        candidates = self._index.candidates(query.selector, query.namespaces)
        self._go_through(len(candidates), query)
        pods = [pod for each in candidates if query.selects(each.namespace, each.labels) for pod in each]
        self._go_through(len(pods), query)
        slots = np.array([pod.slot for pod in pods if query.covers(pod)], np.int64)
        counts = np.bincount(slots, minlength=self._slots.size)
        if len(pods) <= _FEW_PODS and len(candidates) <= _FEW_CANDIDATES:
            self._few.get(query, lambda: slots)
        else:
            self._follow(query, counts)
        return counts

    def count(self, pod: PodRecord, sign: int) -> None:
        self._few.clear()
        self._index.count(pod, sign)
        for query in self._queries.candidates(pod.namespace, pod.labels):
            if query.matches(pod):
                self._counts[query].values[pod.slot] += sign
        for query, column in self._unfinished.items():
            column.values[pod.slot] += sign * query.matches(pod)

    @contextmanager
    def hurried(self) -> Iterator[None]:
        """Inside, a query raises `TooManyPods` once counting has gone through too many."""
        outer, self._patience = self._patience, _PODS_IN_A_HURRY
        try:
            yield
        finally:
            self._patience = outer

    def count_in_steps(self, query: PodQuery, pods_on: Mapping[int, Collection[PodRecord]]) -> Iterator[None]:
        """Gives the query its column. Pods may come and go between the steps."""
        column, seen = self._unfinished.setdefault(query, self._slots.column()), 0
        try:
            for slot in list(pods_on):
                pods = pods_on.get(slot, ())
                column.values[slot] = sum(map(query.matches, pods))
                if (seen := seen + len(pods)) > _PODS_A_STEP:
                    seen = 0
                    yield None
        finally:
            del self._unfinished[query]
        if query not in self._counts:
            self._follow(query, column.values)

    def _go_through(self, pods: int, query: PodQuery) -> None:
        self._patience -= pods
        if self._patience < 0:
            raise TooManyPods(query)

    def _follow(self, query: PodQuery, counts: Vector) -> None:
        column = self._counts[query] = self._slots.column()
        column.values = counts
        self._queries.add(query.selector, query.namespaces, query)
        if len(self._counts) > _MAX_QUERIES:
            oldest, _ = self._counts.popitem(last=False)
            self._queries.remove(oldest.selector, oldest.namespaces, oldest)


class Terms:
    """For each term, the pods on each node that carry it."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._counts: Tally[Carried] = Tally()
        self._index: SelectorIndex[Carried] = SelectorIndex()
        self.labels_read: dict[str, int] = {}

    def count(self, carried: Carried, slot: int, sign: int) -> None:
        term = carried.term
        if carried not in self._counts:
            self._index.add(term.selector, term.confined_to, carried)
            self._count_labels(term, 1)
        self._counts.add(carried, slot, sign)
        if sign < 0 and carried not in self._counts:
            self._index.remove(term.selector, term.confined_to, carried)
            self._count_labels(term, -1)

    def matching(self, pod: PodRecord, namespace_labels: Labels) -> list[Carried]:
        candidates = self._index.candidates(pod.namespace, pod.labels)
        return [each for each in candidates if each.term.matches(pod.namespace, namespace_labels, pod.labels)]

    def weights(self, terms: Iterable[Carried]) -> dict[str, Vector]:
        """By topology key, their weight on each node."""
        by_key: dict[str, Vector] = {}
        for each in terms:
            weights = self._counts[each].vector(self._slots) * each.weight
            by_key[each.term.topology_key] = weights + by_key.get(each.term.topology_key, 0)
        return by_key

    def _count_labels(self, term: PodTerm, sign: int) -> None:
        for key in term.selector.keys:
            bump(self.labels_read, key, sign)
