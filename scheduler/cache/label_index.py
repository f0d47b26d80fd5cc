"""Finds the pods that a selector matches, without trying them all. Replicas are filed and tried as one."""

from collections import OrderedDict, defaultdict
from collections.abc import Collection
from itertools import chain

from scheduler.model.record import PodRecord
from scheduler.model.selectors import Selector

# Only keys that selectors read lately are indexed, since a label unique to each pod costs a set each.
_MAX_KEYS = 128
# Going through this many is cheaper than keeping an index of a label.
_FEW = 32


class Replicas(set[PodRecord]):
    """Pods of one namespace that share their labels."""

    __slots__ = ("labels", "namespace")
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self, pod: PodRecord) -> None:
        self.namespace, self.labels = pod.namespace, pod.labels


_Index = dict[str, set[Replicas]]


class LabelIndex:
    def __init__(self) -> None:
        self._replicas: dict[tuple[str, int], Replicas] = {}
        self._by_namespace: _Index = {}
        self._by_label: OrderedDict[str, _Index] = OrderedDict()

    def count(self, pod: PodRecord, sign: int) -> None:
        """It must keep the same object as its labels while it is counted."""
        key = pod.namespace, id(pod.labels)
        replicas = self._replicas.get(key)
        if replicas is None:
            replicas = self._replicas[key] = Replicas(pod)
            self._file(replicas, 1)
        (replicas.add if sign > 0 else replicas.remove)(pod)
        if not replicas:
            self._file(self._replicas.pop(key), -1)

    def candidates(self, selector: Selector, namespaces: Collection[str] | None) -> list[Replicas]:
        """Those that might match, in these namespaces or with None in all."""
        names = self._by_namespace if namespaces is None else namespaces
        fewest = [self._by_namespace[name] for name in names if name in self._by_namespace]
        size, narrowing = sum(map(len, fewest)), fewest if len(fewest) == 1 else []
        required = [each for each in selector.requirements if each.operator == "In"]
        for each in sorted(required, key=lambda each: each.key not in self._by_label):
            if size <= _FEW and each.key not in self._by_label:
                break
            index = self._index(each.key)
            labelled = [index[value] for value in set(each.values) if value in index]
            narrowing = narrowing + labelled if len(labelled) == 1 else narrowing
            if (its_size := sum(map(len, labelled))) < size:
                fewest, size = labelled, its_size
        narrowing = sorted(narrowing, key=len)
        return list(chain.from_iterable(each.intersection(*narrowing) for each in fewest))

    def _file(self, replicas: Replicas, sign: int) -> None:
        _file(self._by_namespace, replicas.namespace, replicas, sign)
        for key, value in replicas.labels.items() if self._by_label else ():
            if key in self._by_label:
                _file(self._by_label[key], value, replicas, sign)

    def _index(self, key: str) -> _Index:
        if key in self._by_label:
            self._by_label.move_to_end(key)
            return self._by_label[key]
        index: defaultdict[str, set[Replicas]] = defaultdict(set)
        for each in self._replicas.values():
            if key in each.labels:
                index[each.labels[key]].add(each)
        if len(self._by_label) == _MAX_KEYS:
            self._by_label.popitem(last=False)
        return self._by_label.setdefault(key, dict(index))


def _file(index: _Index, key: str, replicas: Replicas, sign: int) -> None:
    if sign > 0:
        index.setdefault(key, set()).add(replicas)
    else:
        index[key].remove(replicas)
        if not index[key]:
            del index[key]
