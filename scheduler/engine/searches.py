"""Searches that may take long. One that outlasts its limit is given up, to be run on a copy of the cache."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from scheduler.cache.cluster import Cluster, unlimited

T = TypeVar("T")


@dataclass(eq=False)
class LongSearch(Exception):
    """`run` changes nothing, and must begin on the cache as it is now."""

    run: Callable[[], object]
    is_final: bool
    """It checks an earlier finding. Nothing else may be decided meanwhile, and its own is then acted on."""


class Finding(NamedTuple):
    """What a long search gave."""

    result: object
    is_current: bool
    """Or else the cluster has changed since it began, and it must be checked again."""
    is_final: bool
    changes: int
    """The kinds of change since then that the queue will not hear of again."""
    seconds: float


class _OutOfTime(Exception):
    pass


class SearchLimit:
    def __init__(self, cluster: Cluster, clock: Callable[[], float]) -> None:
        self._cluster, self._clock = cluster, clock
        self.seconds: float | None = None
        """With none, every search runs to its end."""

    def run(self, search: Callable[[], T], *, is_final: bool = False) -> T:
        if self.seconds is None:
            return search()
        deadline = self._clock() + self.seconds

        def pace() -> None:
            if self._clock() > deadline:
                raise _OutOfTime

        self._cluster.pace = pace
        try:
            return search()
        except _OutOfTime:
            raise LongSearch(search, is_final) from None
        finally:
            self._cluster.pace = unlimited
