"""Per-node counts of placed pods by their labels, and of the affinity terms that they carry."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from scheduler.cache.columns import Column, Slots, Tally, Vector, bump
from scheduler.cache.selector_index import SelectorIndex
from scheduler.model.constraints import PodTerm
from scheduler.model.record import PodRecord, Standing
from scheduler.model.selectors import Labels, Selector

_MAX_QUERIES = 512
# Going through this many is cheaper than keeping an index of a label.
_FEW_PODS = 64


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


class PodCounts:
    """A query's counts are built once, from an inverted label index, and then follow the pods."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._by_namespace: dict[str, set[PodRecord]] = {}
        # Only keys that a kept query reads, since labels unique to a pod would cost a set each.
        self._by_label: dict[str, dict[str, set[PodRecord]]] = {}
        self._readers: dict[str, int] = {}
        self._counts: OrderedDict[PodQuery, Column] = OrderedDict()
        self._queries: SelectorIndex[PodQuery] = SelectorIndex()

    def __getitem__(self, query: PodQuery) -> Vector:
        column = self._counts.get(query)
        if column is None:
            column = self._counts[query] = self._slots.column()
            np.add.at(column.values, self._slots_of_matches(query), 1)
            self._queries.add(query.selector, query.namespaces, query)
            for key in query.selector.keys:
                bump(self._readers, key, 1)
            if len(self._counts) > _MAX_QUERIES:
                self._drop_oldest()
        else:
            self._counts.move_to_end(query)
        return column.values

    def count(self, pod: PodRecord, sign: int) -> None:
        _file(self._by_namespace, pod.namespace, pod, sign)
        if self._by_label:
            for key, value in pod.labels.items():
                if key in self._by_label:
                    _file(self._by_label[key], value, pod, sign)
        for query in self._queries.candidates(pod.namespace, pod.labels):
            if query.matches(pod):
                self._counts[query].values[pod.slot] += sign

    def _drop_oldest(self) -> None:
        query, _ = self._counts.popitem(last=False)
        self._queries.remove(query.selector, query.namespaces, query)
        for key in query.selector.keys:
            if not bump(self._readers, key, -1):
                self._by_label.pop(key, None)

    def _slots_of_matches(self, query: PodQuery) -> list[int]:
        # Replicas share their labels, so the selector is tried once for them all.
        selected: dict[int, bool] = {}
        slots = []
        for pod in self._candidates(query):
            matches = selected.get(id(pod.labels))
            if matches is None:
                matches = selected[id(pod.labels)] = query.selector.matches(pod.labels)
            if matches and query.covers(pod):
                slots.append(pod.slot)
        return slots

    def _candidates(self, query: PodQuery) -> Iterable[PodRecord]:
        namespaces = self._by_namespace if query.namespaces is None else query.namespaces
        choices = [[self._by_namespace[name] for name in namespaces if name in self._by_namespace]]
        required = [each for each in query.selector.requirements if each.operator == "In"]
        for each in sorted(required, key=lambda each: each.key not in self._by_label):
            if each.key not in self._by_label and min(map(_size, choices)) <= _FEW_PODS:
                break
            index = self._index(each.key)
            choices.append([index[value] for value in set(each.values) if value in index])
        fewest, *others = sorted(choices, key=_size)
        narrowing = [sets[0] for sets in others if len(sets) == 1]
        return chain.from_iterable(pods.intersection(*narrowing) for pods in fewest)

    def _index(self, key: str) -> dict[str, set[PodRecord]]:
        if key not in self._by_label:
            index: defaultdict[str, set[PodRecord]] = defaultdict(set)
            for pod in chain.from_iterable(self._by_namespace.values()):
                if key in pod.labels:
                    index[pod.labels[key]].add(pod)
            self._by_label[key] = dict(index)
        return self._by_label[key]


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


def _size(sets: list[set[PodRecord]]) -> int:
    return sum(map(len, sets))


def _file(index: dict[str, set[PodRecord]], key: str, pod: PodRecord, sign: int) -> None:
    if sign > 0:
        index.setdefault(key, set()).add(pod)
    else:
        index[key].remove(pod)
        if not index[key]:
            del index[key]
