"""The parked pods that are due for another try. A flood in one lane does not hold up the other."""

from enum import Enum, auto

import numpy as np

from scheduler.cache.changes import News
from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask, Slots
from scheduler.engine.waiting.entry import Entry
from scheduler.engine.waiting.parked import Parked

_BATCH = 64
# Of more pods than this that one cause wakes, few are likely to fit.
_FLOOD = 64
_BEFORE_ANY_PRIORITY = 2**40


class Lane(Enum):
    ROOM = auto()
    """A node has come to have room for the pod, so it will most likely fit."""
    OTHER = auto()


class Retries:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._rows = cluster, Slots()
        self._entries: dict[int, Entry] = {}
        self._parked = Parked(cluster, self._rows)
        self._lanes = {lane: self._rows.column(np.bool_) for lane in Lane}
        self._priority, self._arrival = self._rows.column(), self._rows.column()
        self._singled_out = self._rows.column(np.bool_)
        """Woken by something that woke few others."""
        self._due, self._rests_until, self._parked_at = (self._rows.column(np.float64) for _ in range(3))
        self._asleep = self._rows.column(np.bool_)
        """Not in the lane `OTHER`, which it joins when it is due."""
        self._next: dict[tuple[Lane, bool], list[Entry]] = {}
        """The first few of each lane, last first. An empty list means that the lane is empty."""
        self._sifted_at = -1
        self.next_due = float("inf")

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def is_outgrown(self) -> bool:
        """Whether it is empty, with columns as long as some past backlog."""
        return not self._entries and self._rows.size > _BATCH

    def add(self, entry: Entry, now: float, seconds: float) -> None:
        row = entry.row = self._rows.claim(entry.pod.key)
        self._entries[row] = entry
        self._parked.add(row, entry.wakes, entry.sieve)
        self._priority.values[row] = _BEFORE_ANY_PRIORITY * entry.resumes_first + entry.pod.priority
        self._arrival.values[row] = entry.arrival
        self._due.values[row], self._parked_at.values[row] = now + seconds, now
        self._rests_until.values[row], self._asleep.values[row] = 0, True
        self.next_due = min(self.next_due, now + seconds)

    def remove(self, entry: Entry) -> None:
        row, entry.row = entry.row, -1
        del self._entries[row]
        self._parked.remove(row)
        for column in (self._asleep, self._singled_out, *self._lanes.values()):
            column.values[row] = False
        self._rows.release(row)

    def rest(self, entry: Entry, until: float) -> None:
        """A wake-up that comes sooner is put off until then, unless it is for room."""
        self._rests_until.values[entry.row] = until

    def notice(self, news: News, now: float) -> None:
        if stirred := self._parked.stirred_by(news):
            self._wake(stirred.by_room, Lane.ROOM, now)
            for rows in stirred.otherwise:
                self._wake(rows, Lane.OTHER, now)

    def wake(self, entry: Entry, now: float) -> None:
        self._due.values[entry.row] = due = max(now, self._rests_until.values.item(entry.row))
        self.next_due = min(self.next_due, due)

    def wake_all(self, now: float) -> None:
        self._wake(self._asleep.values, Lane.OTHER, now)

    def wake_due(self, now: float) -> None:
        if now >= self.next_due:
            self._enter(self._asleep.values & (self._due.values <= now), Lane.OTHER)
            self.next_due = float(self._due.values.min(where=self._asleep.values, initial=np.inf))

    def sift_again(self) -> None:
        """Puts back to sleep the pods whose room another has taken."""
        if self._sifted_at != self._cluster.revision:
            self._sifted_at, woken = self._cluster.revision, self._lanes[Lane.ROOM].values
            if woken.any():
                woken &= self._parked.still_in_reach(woken)
                self._next.clear()

    def first(self, lane: Lane, *, out_of_rank: bool = False) -> Entry | None:
        """By rank, or else the one that was tried longest ago, of those singled out if there are any."""
        entries = self._next.get((lane, out_of_rank))
        if entries == []:
            return None
        while entries and (entries[-1].row < 0 or not self._lanes[lane].values.item(entries[-1].row)):
            entries.pop()
        if not entries:
            entries = self._next[lane, out_of_rank] = self._first_few(lane, out_of_rank)
        return entries[-1] if entries else None

    def _first_few(self, lane: Lane, out_of_rank: bool) -> list[Entry]:
        rows = self._lanes[lane].values.nonzero()[0]
        if not len(rows):
            if lane is Lane.ROOM:
                self._parked.end_offers()
            return []
        major = ~self._singled_out.values[rows] if out_of_rank else -self._priority.values[rows]
        rows = rows[major == major.min()]
        minor = (self._parked_at if out_of_rank else self._arrival).values[rows]
        few = minor.argpartition(min(_BATCH, len(rows)) - 1)[:_BATCH]
        return [self._entries[row] for row in rows[few[minor[few].argsort()]][::-1].tolist()]

    def _wake(self, rows: Mask, lane: Lane, now: float) -> None:
        if not rows.any():
            return
        resting = rows & self._asleep.values & (self._rests_until.values > now)
        # Room does not wait: a newer pod would take it.
        resting &= lane is not Lane.ROOM
        if resting.any():
            np.minimum(self._due.values, self._rests_until.values, out=self._due.values, where=resting)
            self.next_due = min(self.next_due, float(self._due.values[resting].min()))
        self._enter(rows > resting, lane)

    def _enter(self, rows: Mask, lane: Lane) -> None:
        self._lanes[lane].values |= rows
        if np.count_nonzero(rows) <= _FLOOD:
            self._singled_out.values |= rows
        if lane is Lane.OTHER:
            self._asleep.values &= ~rows
        self._next.clear()
