"""The pods whose long search is under way or yet to begin. One runs at a time, to bound the memory."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import gang_key
from scheduler.engine.searches import Finding, LongSearch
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
    is_final: bool
    version: int
    began: float
    is_overtaken: bool = False
    finding: Finding | None = None


class SearchLine:
    def __init__(self, cluster: Cluster, queue: Queue, clock: Callable[[], float]) -> None:
        self._cluster, self._queue, self._clock = cluster, queue, clock
        self._running: _Running | None = None
        self._set_aside: dict[Hashable, list[PodRecord]] = {}
        """By unit, in the order in which they came. These pods stay handed out."""

    def join(self, pod: PodRecord, search: LongSearch) -> bool:
        """Returns whether the search is to begin now. If not, the pod is decided anew when its turn comes."""
        self._set_aside.setdefault(unit_of(pod), []).append(pod)
        if self._running:
            return False
        self._running = _Running(unit_of(pod), search.is_final, self._cluster.version, self._clock())
        self._queue.heard = 0
        return True

    def keeps(self, pod: PodRecord) -> bool:
        """Sets the pod aside too, if it or its gang is in line already."""
        if pods := self._set_aside.get(unit_of(pod)) if self._set_aside else None:
            pods.append(pod)
        return bool(pods)

    def overtake(self, unit: Hashable) -> None:
        """The pod itself or its gang has changed."""
        if self._running and self._running.unit == unit:
            self._running.is_overtaken = True

    def finish(self, result: object) -> None:
        running = self._running
        assert running
        changes = _EVERY_CHANGE if running.is_overtaken else self._queue.heard
        is_current = running.version == self._cluster.version and not running.is_overtaken
        running.finding = Finding(
            result, is_current, running.is_final, changes, self._clock() - running.began
        )

    def resume(self) -> tuple[PodRecord, Finding] | None:
        """The pod whose search has ended. If none is under way, the next in line becomes active."""
        if (running := self._running) and running.finding:
            self._running = None
            if pod := self._release(running.unit):
                self._queue.take(pod)
                return pod, running.finding
        if self._set_aside and not self._running:
            self._release(max(self._set_aside, key=lambda unit: self._set_aside[unit][0].priority))
        return None

    def give_up(self) -> list[PodRecord]:
        """The search under way will give nothing. Returns the pods that waited for it."""
        running, self._running = self._running, None
        return [pod for pod in self._set_aside.pop(running.unit) if not pod.placed] if running else []

    def abandon(self) -> None:
        self._running = None
        for unit in list(self._set_aside):
            self._release(unit)

    def _release(self, unit: Hashable) -> PodRecord | None:
        """Gives one of its pods that still waits."""
        entries = self._queue.entries
        pods = [pod for pod in self._set_aside.pop(unit) if pod in entries and not pod.placed]
        for pod in pods:
            self._queue.add(pod, first=entries[pod].resumes_first)
        return next((pod for pod in pods if entries[pod].state is State.ACTIVE), None)
