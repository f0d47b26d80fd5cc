"""A limit on the work that one decision spends on devices before others get a turn."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

# What one plain selector takes on one device.
_UNIT_SECONDS = 20e-6


class Unfinished(Exception):
    """What has been worked out is kept, so asking again gets further."""


class Work:
    def __init__(self) -> None:
        self._left = math.inf
        self._may_stop = False

    @contextmanager
    def hurried(self, seconds: float) -> Iterator[None]:
        outer, self._left = self._left, seconds / _UNIT_SECONDS
        try:
            yield
        finally:
            self._left = outer

    @contextmanager
    def resumable(self) -> Iterator[None]:
        """Only work that is remembered may be stopped, or it would never end."""
        outer, self._may_stop = self._may_stop, True
        try:
            yield
        finally:
            self._may_stop = outer

    def spend(self, units: float) -> None:
        """For work that is done, and remembered."""
        self._left -= units
        if units and self._left < 0 and self._may_stop:
            raise Unfinished
