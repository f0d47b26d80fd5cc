"""Other schedulers' bindings that the guard has admitted, and whose outcome the watch has not shown yet.

Anyone can forge a review. So a count is a stand-in beside the pod's own record, and its time is capped.
"""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cachetools import TTLCache

from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import GROUP_LABEL, NAME_LABEL
from scheduler.cache.presence import COUNTED_PRIORITY
from scheduler.model.record import PodRecord

# The API server gives up on a create after 34 s.
COUNT_SECONDS = 35.0
# A pod whose bindings keep failing still needs a count for the one that lands, and most land within this.
SHORT_COUNT_SECONDS = 2.0
# Each is for all of one pod's counts together, on every node.
_FULL_COUNTS_SECONDS = 3 * COUNT_SECONDS
SECONDS_A_POD = 180.0
MOST_COUNTS_AT_ONCE = 8
FORGIVEN_AFTER_SECONDS = 600.0
_MOST_PODS = 100_000


@dataclass(eq=False)
class Count:
    stand_in: PodRecord
    node: str
    until: float
    came_true: bool | None = None
    """Whether the pod now takes just the room that was counted for it. None while the count lasts."""


class Counts:
    def __init__(self, cluster: Cluster, clock: Callable[[], float]) -> None:
        self._cluster, self._clock = cluster, clock
        self._by_uid: dict[str, dict[str, Count]] = {}
        self._spent: TTLCache[str, float] = TTLCache(_MOST_PODS, FORGIVEN_AFTER_SECONDS, timer=clock)

    def __len__(self) -> int:
        """Of pods."""
        return len(self._by_uid)

    def __iter__(self) -> Iterator[Count]:
        return (count for counts in self._by_uid.values() for count in counts.values())

    def stand_ins(self, uid: str | None = None) -> list[PodRecord]:
        """Of one pod, or of all."""
        return [each.stand_in for each in (self if uid is None else self._by_uid.get(uid, {}).values())]

    def add(self, pod: PodRecord, node: str) -> bool:
        """The node need not be known yet. False if the pod has used up its time."""
        now, counts, spent = self._clock(), self._by_uid.get(pod.uid, {}), self._spent.get(pod.uid, 0.0)
        count = counts.get(node)
        covered = count.until if count else now
        until = now + COUNT_SECONDS
        if spent + until - covered > _FULL_COUNTS_SECONDS:
            until = max(covered, now + SHORT_COUNT_SECONDS)
        if spent + until - covered > SECONDS_A_POD or (count is None and len(counts) == MOST_COUNTS_AT_ONCE):
            return False
        self._spent[pod.uid] = spent + until - covered
        if count is None:
            count = self._by_uid.setdefault(pod.uid, {})[node] = Count(_stand_in(pod), node, until)
            self._cluster.place(count.stand_in, self._cluster.slot_for(node), allocate=False)
        count.until = until
        return True

    def settle(self, pod: PodRecord) -> None:
        """The pod is bound or gone. Called before the cache learns that."""
        if counts := self._by_uid.get(pod.uid):
            self._spent.pop(pod.uid, None)
            # With a hold too, its room was taken twice over.
            had_hold = self._cluster.pods.get(pod.key) in self._cluster.holds
            for count in list(counts.values()):
                self.end(count, came_true=count.node == pod.bound_to and not (had_hold or pod.finished))

    def overdue(self) -> list[Count]:
        """The calls are over. Each count stays until it is ended, since the watch may be behind."""
        now = self._clock()
        return [each for each in self if each.until <= now]

    def end(self, count: Count, *, came_true: bool = False) -> None:
        count.came_true, uid = came_true, count.stand_in.uid
        del self._by_uid[uid][count.node]
        if not self._by_uid[uid]:
            del self._by_uid[uid]
        self._cluster.unplace(count.stand_in, frees=not came_true)


def _stand_in(pod: PodRecord) -> PodRecord:
    """Nobody may evict it, and it is in no gang."""
    labels = {key: value for key, value in pod.labels.items() if key not in (GROUP_LABEL, NAME_LABEL)}
    return dataclasses.replace(pod, labels=labels, priority=COUNTED_PRIORITY, slot=-1)
