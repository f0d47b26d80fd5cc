"""Per-node counts of placed pods by their labels, and of the affinity terms that they carry."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator
from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from scheduler.cache.columns import Column, Slots, Tally, Vector, bump
from scheduler.model.constraints import UNCONSTRAINED, PodTerm
from scheduler.model.record import PodRecord
from scheduler.model.selectors import Labels, Selector

T = TypeVar("T", bound=Hashable)

_MAX_QUERIES = 512


class PodQuery(NamedTuple):
    selector: Selector
    namespaces: frozenset[str] | None
    """None for all."""
    counts_terminating: bool = True

    def matches(self, pod: PodRecord) -> bool:
        return (
            (self.namespaces is None or pod.namespace in self.namespaces)
            and (self.counts_terminating or not pod.terminating)
            and self.selector.matches(pod.labels)
        )


class Role(Enum):
    REPELS = auto()
    """Required anti-affinity, which filters."""
    SCORES = auto()


class SelectorIndex(Generic[T]):
    """Finds the items whose selector might match a pod, without trying them all."""

    def __init__(self) -> None:
        self._by_label: dict[tuple[str, str] | None, set[T]] = {}

    def add(self, selector: Selector, item: T) -> None:
        for label in self._anchors(selector):
            self._by_label.setdefault(label, set()).add(item)

    def remove(self, selector: Selector, item: T) -> None:
        for label in self._anchors(selector):
            self._by_label[label].remove(item)
            if not self._by_label[label]:
                del self._by_label[label]

    def candidates(self, labels: Labels) -> Iterator[T]:
        if self._by_label:
            for label in (None, *labels.items()):
                yield from self._by_label.get(label, ())

    @staticmethod
    def _anchors(selector: Selector) -> Iterable[tuple[str, str] | None]:
        for each in selector.requirements:
            if each.operator == "In":
                return {(each.key, value) for value in each.values}
        return [None]


class PodCounts:
    """A query's counts are built once, from an inverted label index, and then follow the pods."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._by_namespace: dict[str, set[PodRecord]] = {}
        # Only keys that a query has used, since labels unique to a pod would cost a set each.
        self._by_label: dict[str, dict[str, set[PodRecord]]] = {}
        self._counts: OrderedDict[PodQuery, Column] = OrderedDict()
        self._queries: SelectorIndex[PodQuery] = SelectorIndex()

    def __getitem__(self, query: PodQuery) -> Vector:
        column = self._counts.get(query)
        if column is None:
            column = self._counts[query] = self._slots.column()
            np.add.at(column.values, [pod.slot for pod in self._candidates(query) if query.matches(pod)], 1)
            self._queries.add(query.selector, query)
            if len(self._counts) > _MAX_QUERIES:
                oldest, _ = self._counts.popitem(last=False)
                self._queries.remove(oldest.selector, oldest)
        self._counts.move_to_end(query)
        return column.values

    def count(self, pod: PodRecord, sign: int) -> None:
        _file(self._by_namespace, pod.namespace, pod, sign)
        if self._by_label:
            for key, value in pod.labels.items():
                if key in self._by_label:
                    _file(self._by_label[key], value, pod, sign)
        for query in self._queries.candidates(pod.labels):
            if query.matches(pod):
                self._counts[query].values[pod.slot] += sign

    def _candidates(self, query: PodQuery) -> Iterator[PodRecord]:
        namespaces = self._by_namespace if query.namespaces is None else query.namespaces
        choices = [[self._by_namespace.get(name, set()) for name in namespaces]]
        for each in query.selector.requirements:
            if each.operator == "In":
                choices.append([self._index(each.key).get(value, set()) for value in set(each.values)])
        for pods in min(choices, key=lambda sets: sum(map(len, sets))):
            yield from pods

    def _index(self, key: str) -> dict[str, set[PodRecord]]:
        if key not in self._by_label:
            index = self._by_label[key] = {}
            for pods in self._by_namespace.values():
                for pod in pods:
                    if key in pod.labels:
                        _file(index, pod.labels[key], pod, 1)
        return self._by_label[key]


class TermCounts:
    """The terms of placed pods: for each, its owners on each node, counted or weighted."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._counts: Tally[tuple[Role, PodTerm, int]] = Tally()
        self._index: SelectorIndex[tuple[Role, PodTerm, int]] = SelectorIndex()
        self.repelled_labels: dict[str, int] = {}
        """The label keys that required anti-affinity terms read."""

    def count(self, pod: PodRecord, sign: int) -> None:
        constraints = pod.shape.constraints
        if constraints is UNCONSTRAINED:
            return
        for key in (
            *((Role.REPELS, term, 1) for term in constraints.anti_affinity),
            *((Role.SCORES, term, 1) for term in constraints.affinity),
            *((Role.SCORES, term, weight) for term, weight in constraints.preferred_pods),
        ):
            if key not in self._counts:
                self._index.add(key[1].selector, key)
                self._count_labels(*key[:2], 1)
            self._counts.add(key, pod.slot, sign)
            if key not in self._counts:
                self._index.remove(key[1].selector, key)
                self._count_labels(*key[:2], -1)

    def _count_labels(self, role: Role, term: PodTerm, sign: int) -> None:
        for key in term.selector.keys if role is Role.REPELS else ():
            bump(self.repelled_labels, key, sign)

    def matching(self, role: Role, pod: PodRecord, namespace_labels: Labels) -> dict[str, Vector]:
        """By topology key, the weight on each node of the terms that match this pod."""
        by_key: dict[str, Vector] = {}
        for key in self._index.candidates(pod.labels):
            its_role, term, weight = key
            if its_role is role and term.matches(pod.namespace, namespace_labels, pod.labels):
                weights = self._counts[key].vector(self._slots) * weight
                by_key[term.topology_key] = weights + by_key.get(term.topology_key, 0)
        return by_key


def _file(index: dict[str, set[PodRecord]], key: str, pod: PodRecord, sign: int) -> None:
    if sign > 0:
        index.setdefault(key, set()).add(pod)
    else:
        index[key].remove(pod)
        if not index[key]:
            del index[key]
