"""Which pod is decided next. Pods go by rank, but vain retries get a bounded share of the time."""

import heapq
import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.engine.decisions import Wait
from scheduler.engine.waiting.entry import Entry, State
from scheduler.engine.waiting.retries import Lane, Retries
from scheduler.engine.waiting.sieve import Sieve
from scheduler.engine.waiting.time_share import TimeShare
from scheduler.model.record import PodRecord

BACKSTOP_SECONDS = 300.0
_MAX_BACKOFF_SECONDS = 10.0
_BURST_SECONDS = 0.1
# A pod that takes longer than this to refuse rests for some times as long, so that it leaves turns to others.
_SLOW_SECONDS = 0.005
_REST_FACTOR = 4

_Heap = list[tuple[tuple[bool, int, int], int, Entry]]


class _Choice(NamedTuple):
    entry: Entry
    share: TimeShare | None
    """What pays, if it is tried in vain."""
    turn_of: Lane | None = None


class Queue:
    def __init__(self, cluster: Cluster, clock: Callable[[], float]) -> None:
        self.entries: dict[PodRecord, Entry] = {}
        self.heard = 0
        """The kinds of change that it has taken from the cache since this was last reset."""
        self._cluster, self._clock = cluster, clock
        self._active: _Heap = []
        self._inherited: _Heap = []
        """The pods that were active when this replica began to lead."""
        self._backing_off: list[tuple[float, int, Entry]] = []
        self._retries = Retries(cluster)
        self._shares = {lane: TimeShare(_BURST_SECONDS) for lane in Lane}
        self._inherited_share = TimeShare(_BURST_SECONDS)
        self._last: _Choice | None = None
        self._had_a_turn: set[Lane] = set()
        """Those whose first pod was tried in vain since the last active one."""
        self._turns = itertools.cycle((False, True))
        self._tickets = itertools.count()

    def add(self, pod: PodRecord, *, first: bool = False) -> None:
        """Queues a pod, or makes a waiting one active. With `first`, it goes ahead of every priority."""
        entry = self.entries.get(pod)
        if entry is None:
            entry = self.entries[pod] = Entry(pod, self._clock(), next(self._tickets))
        if pod.gated:
            self._enter(entry, State.GATED)
        elif entry.state is not State.BACKOFF and (first or entry.state is not State.ACTIVE):
            if entry.state is State.GATED:
                entry.ungated_at = self._clock()
            entry.resumes_first = first
            self._activate(entry)

    def remove(self, pod: PodRecord) -> None:
        if entry := self.entries.pop(pod, None):
            self._enter(entry, State.DECIDING)

    def start_afresh(self) -> None:
        """Every pod is tried again, and pods that come from now on need not wait for them all."""
        self._inherited += self._active
        self._active = []
        heapq.heapify(self._inherited)
        self._retries.wake_all(self._clock())

    def pop(self) -> PodRecord | None:
        now = self._clock()
        self._wake(now)
        choice = self._choose(now)
        if choice is None:
            return None
        if not choice.share:
            self._had_a_turn.clear()
        self.take(choice.entry.pod)
        self._last = choice
        return choice.entry.pod

    def take(self, pod: PodRecord) -> None:
        entry = self.entries[pod]
        self._enter(entry, State.DECIDING)
        entry.attempts += 1
        self._last = None

    def park(
        self,
        wait: Wait,
        wakes: int,
        sieve: Sieve | None = None,
        seconds: float = BACKSTOP_SECONDS,
        *,
        first: bool = False,
    ) -> None:
        entry = self.entries[wait.pod]
        self._enter(entry, State.UNSCHEDULABLE)
        entry.wakes, entry.sieve, entry.wait, entry.resumes_first = wakes, sieve, wait, first
        self._retries.add(entry, self._clock(), seconds)

    def charge(self, began: float) -> None:
        """The pod that was last handed out has been tried in vain since then."""
        last, self._last = self._last, None
        if last and last.share:
            if last.share is self._shares[Lane.ROOM]:
                self._retries.sift_again()
            if last.turn_of:
                self._had_a_turn.add(last.turn_of)
            last.share.charge(began, self._clock())

    def rest(self, pods: Iterable[PodRecord], cost: float) -> None:
        """These were parked by one decision, which took so many seconds."""
        until = self._clock() + min(_REST_FACTOR * cost, BACKSTOP_SECONDS)
        for pod in pods if cost > _SLOW_SECONDS else ():
            if (entry := self.entries.get(pod)) and entry.state is State.UNSCHEDULABLE:
                self._retries.rest(entry, until)

    def retry(self, pod: PodRecord) -> None:
        """A parked pod may have been refused on old news."""
        if (entry := self.entries.get(pod)) and entry.state is State.UNSCHEDULABLE:
            self._retries.wake(entry, self._clock())

    def back_off(self, pod: PodRecord, *, first: bool = False) -> None:
        entry = self.entries[pod]
        self._enter(entry, State.BACKOFF)
        entry.errors += 1
        entry.resumes_first = first
        entry.wait = None
        # Others take its room meanwhile, so each further try may cost more victims.
        longest = BACKSTOP_SECONDS if entry.has_evicted else _MAX_BACKOFF_SECONDS
        due = self._clock() + min(longest, 2.0 ** min(entry.errors - 1, 10))
        heapq.heappush(self._backing_off, (due, entry.ticket, entry))

    def seconds_to_next(self) -> float:
        """How long `pop` will give nothing, unless the cluster changes."""
        now = self._clock()
        due = [now + BACKSTOP_SECONDS, *(each[0] for each in self._backing_off[:1])]
        if self._retries:
            due += (share.free_from for lane, share in self._shares.items() if self._retries.first(lane))
            due.append(self._retries.next_due)
        return max(0.0, min(due) - now)

    def _wake(self, now: float) -> None:
        while self._backing_off and self._backing_off[0][0] <= now:
            _, ticket, entry = heapq.heappop(self._backing_off)
            if ticket == entry.ticket:
                self._activate(entry)
        news = self._cluster.take_news()
        self.heard |= news.kinds
        if self._retries:
            self._retries.notice(news, now)
            self._retries.wake_due(now)
        elif self._retries.is_outgrown:
            self._retries = Retries(self._cluster)

    def _choose(self, now: float) -> _Choice | None:
        active, inherited = _first(self._active), _first(self._inherited)
        choices = [_Choice(active, None)] if active else []
        if inherited and not (active and self._inherited_share.spent(now) > 1):
            choices.append(_Choice(inherited, self._inherited_share if active else None))
        for lane, share in self._shares.items() if self._retries else ():
            if not (retry := self._retries.first(lane)):
                continue
            spent = share.spent(now)
            # It may be woken for the very room that a newer pod is about to take, so it goes on credit.
            if active and lane not in self._had_a_turn and spent < 2:
                choices.append(_Choice(retry, share, lane))
            elif spent <= 1:
                # In a flood, the same few would be woken again before the rest had a turn.
                if spent > 0.5 and next(self._turns):
                    retry = self._retries.first(lane, out_of_rank=True) or retry
                choices.append(_Choice(retry, share))
        return min(choices, key=lambda each: each.entry.rank, default=None)

    def _activate(self, entry: Entry) -> None:
        self._enter(entry, State.ACTIVE)
        heapq.heappush(self._active, (entry.rank, entry.ticket, entry))
        if len(self._active) > 2 * len(self.entries) + 64:
            self._active = [item for item in self._active if item[1] == item[2].ticket]
            heapq.heapify(self._active)

    def _enter(self, entry: Entry, state: State) -> None:
        if entry.state is State.UNSCHEDULABLE:
            self._retries.remove(entry)
        entry.state, entry.ticket = state, next(self._tickets)


def _first(heap: _Heap) -> Entry | None:
    while heap and heap[0][1] != heap[0][2].ticket:
        heapq.heappop(heap)
    return heap[0][2] if heap else None
