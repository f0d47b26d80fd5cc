"""Holds a gang's bindings back until enough of its members have their devices."""

import asyncio
from functools import partial
from weakref import WeakKeyDictionary

from scheduler.engine.decisions import Start
from scheduler.model.record import PodRecord


class Gate:
    """It opens once enough members are ready. Once too many have failed, it cancels the rest."""

    def __init__(self, start: Start) -> None:
        self.failure = ""
        self._need, self._spare = start.need, start.members - start.need
        self._ready: set[PodRecord] = set()
        self._tasks: list[asyncio.Task[None]] = []
        self._open = asyncio.Event()

    def watch(self, pod: PodRecord, task: asyncio.Task[None]) -> None:
        """The task prepares that member, and calls `passage` on its way."""
        self._tasks.append(task)
        task.add_done_callback(partial(self._ended, pod))
        if self.failure:
            task.cancel()

    async def passage(self, pod: PodRecord) -> None:
        self._ready.add(pod)
        if len(self._ready) >= self._need:
            self._open.set()
        await self._open.wait()

    def _ended(self, pod: PodRecord, task: asyncio.Task[None]) -> None:
        if self._open.is_set() or self.failure:
            return
        self._ready.discard(pod)
        self._spare -= 1
        if self._spare < 0:
            cause = "" if task.cancelled() else f": {task.exception()}"
            self.failure = f"its gang cannot start without pod {pod.key}{cause}"
            for each in self._tasks:
                each.cancel()


class Gates(WeakKeyDictionary[Start, Gate]):
    def of(self, start: Start) -> Gate:
        return self.get(start) or self.setdefault(start, Gate(start))
