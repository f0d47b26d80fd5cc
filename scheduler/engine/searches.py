"""Searches that may take long. One that outlasts its limit is given up, to be run on a copy of the cache."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from scheduler.cache.cluster import Cluster, unlimited
from scheduler.cache.columns import Mask
from scheduler.cache.devices.work import Unfinished
from scheduler.cache.peers import TooManyPods

T = TypeVar("T")


@dataclass(eq=False)
class LongSearch(Exception):
    """`run` changes nothing, and must begin on the cache as it is now."""

    run: Callable[[], object]
    is_exclusive: bool
    """Other pods have overtaken its findings before, so nothing else may be decided meanwhile."""


class Finding(NamedTuple):
    """What a long search gave."""

    result: object
    is_current: bool
    """Or else the cluster has changed since it began, and it must be checked again."""
    touched: Mask
    """The nodes that have changed since then, or all if the pod or its gang has."""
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

    @contextmanager
    def hurried(self, *, devices_too: bool = True) -> Iterator[None]:
        """If there is a limit, slow work raises `TooManyPods` or `Unfinished` inside."""
        if self.seconds is None:
            yield
            return
        seconds = self.seconds / 2 if devices_too else math.inf
        with self._cluster.placed.peers.hurried(), self._cluster.devices.work.hurried(seconds):
            yield

    def run(self, search: Callable[[], T], *, is_exclusive: bool = False) -> T:
        if self.seconds is None:
            return search()
        deadline = self._clock() + self.seconds

        def pace() -> None:
            if self._clock() > deadline:
                raise _OutOfTime

        self._cluster.pace = pace
        try:
            with self.hurried():
                return search()
        except (_OutOfTime, TooManyPods, Unfinished):
            raise LongSearch(search, is_exclusive) from None
        finally:
            self._cluster.pace = unlimited
