"""The undo log behind `Cluster.trial`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVarTuple

_Arguments = TypeVarTuple("_Arguments")


class UndoLog:
    """Each step that changes the cache records the call that reverses it. Outside a trial, none is kept."""

    def __init__(self) -> None:
        self.open = False
        """Whether a trial is under way, or being undone."""
        self._steps: list[tuple[Callable[..., object], tuple[Any, ...]]] | None = None

    def record(self, undo: Callable[[*_Arguments], object], *arguments: *_Arguments) -> None:
        if self._steps is not None:
            self._steps.append((undo, arguments))

    @contextmanager
    def trial(self) -> Iterator[None]:
        outer = self.open, self._steps
        self.open, self._steps = True, []
        try:
            yield
        finally:
            steps, self._steps = self._steps, None
            try:
                for undo, arguments in reversed(steps):
                    undo(*arguments)
            finally:
                self.open, self._steps = outer
