"""Finds the selectors that might match a pod, without trying them all.

Each is filed in a tree under its namespace and then each label that it requires, so a pod reaches only
those whose labels it has, however many others share some of them.
"""

from collections.abc import Collection, Hashable, Iterator
from itertools import product
from typing import Generic, TypeVar

from scheduler.model.selectors import Labels, Selector

T = TypeVar("T", bound=Hashable)

Namespaces = Collection[str] | None
"""None for all."""

_MAX_DEPTH = 8
_MAX_NAMESPACES = 8


class _Branch(dict[Hashable, "_Branch[T]"], Generic[T]):
    __slots__ = ("filed",)

    def __init__(self) -> None:
        self.filed: set[T] | None = None


class SelectorIndex(Generic[T]):
    def __init__(self) -> None:
        self._root: _Branch[T] = _Branch()

    def __bool__(self) -> bool:
        return bool(self._root)

    def add(self, selector: Selector, namespaces: Namespaces, item: T) -> None:
        for path in _paths(selector, namespaces):
            branch = self._root
            for step in path:
                branch = branch[step] if step in branch else branch.setdefault(step, _Branch())
            branch.filed = branch.filed or set()
            branch.filed.add(item)

    def remove(self, selector: Selector, namespaces: Namespaces, item: T) -> None:
        for path in _paths(selector, namespaces):
            _prune(self._root, path, item)

    def candidates(self, namespace: str, labels: Labels) -> list[T]:
        branches = [self._root[each] for each in (namespace, None) if each in self._root]
        found: list[T] = []
        steps = [*labels.items(), *labels] if branches else []
        for branch in branches:
            found += branch.filed or ()
            if branch:
                branches += [branch[step] for step in steps if step in branch]
        return found


def _paths(selector: Selector, namespaces: Namespaces) -> Iterator[tuple[Hashable, ...]]:
    """A pod follows at most one of them, since it has one namespace, and one value for a key."""
    steps: list[Collection[Hashable]] = []
    forked = False
    for each in selector.requirements:
        if each.operator == "In" and (len(each.values) < 2 or not forked):
            steps.append({(each.key, value) for value in each.values})
            forked |= len(each.values) > 1
        elif each.operator in ("In", "Exists"):
            steps.append([each.key])
    anywhere = namespaces is None or len(namespaces) > _MAX_NAMESPACES
    return product([None] if anywhere else namespaces or (), *steps[:_MAX_DEPTH])


def _prune(branch: _Branch[T], path: tuple[Hashable, ...], item: T) -> None:
    if path:
        _prune(child := branch[path[0]], path[1:], item)
        if not (child or child.filed):
            del branch[path[0]]
    elif branch.filed:
        branch.filed.remove(item)
        branch.filed = branch.filed or None
