"""The pods whose long search is under way or yet to begin. One runs at a time, to bound the memory."""

import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import gang_key
from scheduler.engine.searches import Finding
from scheduler.engine.waiting.entry import State
from scheduler.engine.waiting.queue import Queue
from scheduler.model.record import PodRecord

_EVERY_CHANGE = -1


def unit_of(pod: PodRecord) -> Hashable:
    """What one decision is about: its gang, or the pod alone."""
    return gang_key(pod) or pod


@dataclass
class _Running:
    unit: Hashable
    version: int
    moment: int
    began: float
    is_overtaken: bool = False
    ended: float | None = None
    result: object = None


class SearchLine:
    def __init__(self, cluster: Cluster, queue: Queue, clock: Callable[[], float]) -> None:
        self._cluster, self._queue, self._clock = cluster, queue, clock
        self._running: _Running | None = None
        self._set_aside: dict[Hashable, dict[PodRecord, None]] = {}
        """By unit, in order of arrival. A gang's members stay handed out, and a lone pod parked."""
        self._by_priority = itertools.cycle((True, False))

    def join(self, pod: PodRecord) -> bool:
        """Returns whether the search is to begin now. If not, the pod is decided anew when its turn comes."""
        self._set_aside.setdefault(unit_of(pod), {})[pod] = None
        if self._running:
            return False
        cluster = self._cluster
        self._running = _Running(unit_of(pod), cluster.version, cluster.touches.now, self._clock())
        self._queue.heard = 0
        return True

    def keeps(self, pod: PodRecord) -> bool:
        """Sets the pod aside too, if its gang is in line already."""
        if pods := self._set_aside.get(gang_key(pod)) if self._set_aside else None:
            pods[pod] = None
        return bool(pods)

    def overtake(self, unit: Hashable) -> None:
        """The pod itself or its gang has changed."""
        if self._running and self._running.unit == unit:
            self._running.is_overtaken = True

    def finish(self, result: object) -> None:
        assert self._running
        self._running.result, self._running.ended = result, self._clock()

    def resume(self) -> tuple[PodRecord, Finding | None] | None:
        """The pod whose search has ended, or if none is under way, the next in line."""
        if (running := self._running) and running.ended is not None:
            self._running = None
            if pod := self._take(running.unit):
                return pod, self._finding_of(running, running.ended)
        while self._set_aside and not self._running:
            units = self._set_aside
            # Every other turn goes by arrival, or pods that never fit could keep the line to themselves.
            urgent = max(units, key=lambda unit: next(iter(units[unit])).priority)
            if pod := self._take(urgent if next(self._by_priority) else next(iter(units))):
                return pod, None
        return None

    def give_up(self) -> list[PodRecord]:
        """The search under way will give nothing. Returns the pods that waited for it."""
        running, self._running = self._running, None
        return [pod for pod in self._set_aside.pop(running.unit) if not pod.placed] if running else []

    def abandon(self) -> None:
        self._running = None
        for unit in list(self._set_aside):
            self._release(unit)

    def _finding_of(self, running: _Running, ended: float) -> Finding:
        """Judged when it is used, since the cluster goes on changing after the search has ended."""
        return Finding(
            running.result,
            running.version == self._cluster.version and not running.is_overtaken,
            self._cluster.touches.since(running.moment) | running.is_overtaken,
            _EVERY_CHANGE if running.is_overtaken else self._queue.heard,
            ended - running.began,
        )

    def _take(self, unit: Hashable) -> PodRecord | None:
        if pod := self._release(unit):
            self._queue.take(pod)
        return pod

    def _release(self, unit: Hashable) -> PodRecord | None:
        """Gives one of its pods that still waits."""
        entries = self._queue.entries
        pods = [pod for pod in self._set_aside.pop(unit) if pod in entries and not pod.placed]
        for pod in pods:
            self._queue.add(pod, first=entries[pod].resumes_first)
        return next((pod for pod in pods if entries[pod].state is State.ACTIVE), None)
