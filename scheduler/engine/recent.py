"""The pods that Loadline has placed so lately that another scheduler may not have seen them."""

from collections import OrderedDict
from collections.abc import Callable, Iterator

from scheduler.model.record import PodRecord

RECENT_SECONDS = 60.0


class RecentPlacements:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._until: OrderedDict[PodRecord, float] = OrderedDict()

    def __contains__(self, pod: PodRecord) -> bool:
        return pod.placed and self._until.get(pod, -1.0) > self._clock()

    def newest_first(self) -> Iterator[PodRecord]:
        return reversed(self._until)

    def add(self, pod: PodRecord) -> None:
        now, until = self._clock(), self._until
        until[pod] = now + RECENT_SECONDS
        until.move_to_end(pod)
        while next(iter(until.values())) <= now:
            until.popitem(last=False)

    def forget(self, pod: PodRecord) -> None:
        self._until.pop(pod, None)
