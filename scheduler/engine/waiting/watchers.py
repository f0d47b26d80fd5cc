"""The refused pods that wait for certain other pods to come or go."""

from collections.abc import Iterable, Iterator

from scheduler.cache.changes import Move, News
from scheduler.cache.peers import PodQuery
from scheduler.cache.selector_index import SelectorIndex
from scheduler.rules.rule import Watched


class Watchers:
    def __init__(self) -> None:
        self._rows: dict[Watched, set[int]] = {}
        self._queries: SelectorIndex[Watched] = SelectorIndex()

    def add(self, row: int, watched: Iterable[Watched]) -> None:
        for each in watched:
            if each not in self._rows and isinstance(each.pods, PodQuery):
                self._queries.add(each.pods.selector, each.pods.namespaces, each)
            self._rows.setdefault(each, set()).add(row)

    def remove(self, row: int, watched: Iterable[Watched]) -> None:
        for each in watched:
            if rows := self._rows.get(each):
                rows.discard(row)
                if not rows:
                    self._drop(each)

    def take(self, news: News) -> list[int]:
        """The rows whose pods have moved. They are forgotten, so that the next such move costs nothing."""
        if news.moves is None:
            return [row for rows in self._rows.values() for row in rows]
        moves = news.moves.values() if self._rows else ()
        return [row for move in moves for each in self._concerned(move) for row in self._drop(each)]

    def _concerned(self, move: Move) -> Iterator[Watched]:
        for each in self._queries.candidates(move.namespace, move.labels):
            assert isinstance(each.pods, PodQuery)
            if each.kinds & move.kind and each.pods.selects(move.namespace, move.labels):
                yield each
        for term in move.anti_affinity:
            if (carriers := Watched(term, move.kind)) in self._rows:
                yield carriers

    def _drop(self, watched: Watched) -> set[int]:
        if isinstance(watched.pods, PodQuery):
            self._queries.remove(watched.pods.selector, watched.pods.namespaces, watched)
        return self._rows.pop(watched)
