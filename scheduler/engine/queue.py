"""The pods that await a decision. Each is in exactly one state.

active         to be tried, by priority and then by arrival
deciding       handed out; it comes back through `park` or `back_off`, or leaves when it is bound
backoff        its binding was refused; active again after a delay
unschedulable  active again on a change that could help it, or after five minutes
"""

import heapq
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from scheduler.engine.decisions import Wait
from scheduler.model.meta import Owner
from scheduler.model.record import PodRecord

BACKSTOP_SECONDS = 300.0
_MAX_BACKOFF_SECONDS = 10.0
# After a wake-up, the next is put off for about twice as long as trying those pods takes, so that
# pods which never fit cannot crowd out the rest, however busy the cluster is.
_REST_PER_WOKEN_POD = 0.001
_MAX_REST_SECONDS = 2.0


class State(StrEnum):
    ACTIVE = "active"
    DECIDING = "deciding"
    BACKOFF = "backoff"
    UNSCHEDULABLE = "unschedulable"
    GATED = "gated"


@dataclass(slots=True, eq=False)
class Entry:
    pod: PodRecord
    since: float
    arrival: int
    state: State = State.DECIDING
    ticket: int = -1
    """Heap items are never removed: one whose ticket is not this is stale."""
    attempts: int = 0
    errors: int = 0
    has_evicted: bool = False
    evicted_from: frozenset[Owner] = frozenset()
    """The controllers of its victims so far."""
    evicted_twice_from: frozenset[Owner] = frozenset()
    wakes: int = 0
    resumes_first: bool = False
    not_before: float = 0.0
    """A wake-up that comes sooner is put off until then."""
    wait: Wait | None = None
    announced: tuple[tuple[float, str], ...] = ()
    """When recent events were written about it, and their messages."""


class Queue:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.entries: dict[PodRecord, Entry] = {}
        self._clock = clock
        self._active: list[tuple[bool, int, int, int, Entry]] = []
        self._timers: list[tuple[float, int, Entry]] = []
        self._parked: dict[int, set[Entry]] = {}
        self._tickets = itertools.count()
        self._changes = 0
        self._rest_until = 0.0
        self._slow_until = 0.0

    def add(self, pod: PodRecord, *, first: bool = False) -> None:
        """Queues a pod, or makes a waiting one active. With `first`, it goes ahead of every priority."""
        entry = self.entries.get(pod)
        if entry is None:
            entry = self.entries[pod] = Entry(pod, self._clock(), next(self._tickets))
        if pod.gated:
            self._enter(entry, State.GATED)
        elif entry.state is not State.BACKOFF and (first or entry.state is not State.ACTIVE):
            self._activate(entry, first)

    def remove(self, pod: PodRecord) -> None:
        if entry := self.entries.pop(pod, None):
            self._enter(entry, State.DECIDING)

    def pop(self) -> PodRecord | None:
        self._wake_due()
        while self._active:
            *_, ticket, entry = heapq.heappop(self._active)
            if ticket == entry.ticket:
                self.take(entry.pod)
                return entry.pod
        return None

    def take(self, pod: PodRecord) -> None:
        entry = self.entries[pod]
        self._enter(entry, State.DECIDING)
        entry.attempts += 1
        entry.not_before = 0.0

    def park(self, wait: Wait, wakes: int, seconds: float = BACKSTOP_SECONDS, *, first: bool = False) -> None:
        entry = self.entries[wait.pod]
        self._enter(entry, State.UNSCHEDULABLE)
        entry.wakes, entry.wait, entry.resumes_first = wakes, wait, first
        self._parked.setdefault(wakes, set()).add(entry)
        self._set_timer(entry, seconds)

    def charge(self, pod: PodRecord, began: float) -> None:
        """A pod was tried in vain. Those that are slow to refuse take turns, and get half the time in all."""
        now = self._clock()
        if now - began > _REST_PER_WOKEN_POD:
            self._slow_until = max(self._slow_until, began) + 2 * (now - began)
            self.entries[pod].not_before = min(self._slow_until, now + BACKSTOP_SECONDS)

    def back_off(self, pod: PodRecord, *, first: bool = False) -> None:
        entry = self.entries[pod]
        self._enter(entry, State.BACKOFF)
        entry.errors += 1
        entry.resumes_first = first
        entry.wait = None
        # Others take its room meanwhile, so each further try may cost more victims.
        longest = BACKSTOP_SECONDS if entry.has_evicted else _MAX_BACKOFF_SECONDS
        self._set_timer(entry, min(longest, 2.0 ** min(entry.errors - 1, 10)))

    def notice(self, changes: int) -> None:
        if changes and any(wakes & changes for wakes in self._parked):
            self._changes |= changes

    def seconds_to_next(self) -> float:
        """How long nothing will become active by itself."""
        due = self._timers[0][0] if self._timers else self._clock() + BACKSTOP_SECONDS
        return max(0.0, (min(due, self._rest_until) if self._changes else due) - self._clock())

    def _wake_due(self) -> None:
        now = self._clock()
        while self._timers and self._timers[0][0] <= now:
            _, ticket, entry = heapq.heappop(self._timers)
            if ticket == entry.ticket:
                self._activate(entry, entry.resumes_first)
        if self._changes and now >= self._rest_until:
            woken = [
                entry for wakes, entries in self._parked.items() if wakes & self._changes for entry in entries
            ]
            self._changes = 0
            self._rest_until = now + min(_MAX_REST_SECONDS, _REST_PER_WOKEN_POD * len(woken))
            for entry in woken:
                if entry.wait and entry.not_before > now:
                    self.park(entry.wait, 0, entry.not_before - now, first=entry.resumes_first)
                else:
                    self._activate(entry, entry.resumes_first)

    def _activate(self, entry: Entry, first: bool) -> None:
        self._enter(entry, State.ACTIVE)
        heapq.heappush(self._active, (not first, -entry.pod.priority, entry.arrival, entry.ticket, entry))
        if len(self._active) > 2 * len(self.entries) + 64:
            self._active = sorted(item for item in self._active if item[3] == item[4].ticket)

    def _set_timer(self, entry: Entry, seconds: float) -> None:
        heapq.heappush(self._timers, (self._clock() + seconds, entry.ticket, entry))
        if len(self._timers) > 2 * len(self.entries) + 64:
            self._timers = sorted(item for item in self._timers if item[1] == item[2].ticket)

    def _enter(self, entry: Entry, state: State) -> None:
        if entry.state is State.UNSCHEDULABLE:
            self._parked[entry.wakes].remove(entry)
            if not self._parked[entry.wakes]:
                del self._parked[entry.wakes]
        entry.state, entry.ticket = state, next(self._tickets)
