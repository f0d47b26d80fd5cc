"""The refused pods that might evict for devices. A lesser pod is a victim for those only once bound."""

from collections.abc import Collection

from scheduler.model.record import PodRecord

_SPARE_PODS = 64


class Outranking:
    def __init__(self, waiting: Collection[PodRecord]) -> None:
        self._waiting = waiting
        self._by_priority: dict[int, dict[PodRecord, None]] = {}
        self._added = 0

    def add(self, pod: PodRecord) -> None:
        self._by_priority.setdefault(pod.priority, {})[pod] = None
        self._added += 1
        if self._added > 2 * len(self._waiting) + _SPARE_PODS:
            kept = (
                {each: None for each in pods if each in self._waiting} for pods in self._by_priority.values()
            )
            self._by_priority = {next(iter(pods)).priority: pods for pods in kept if pods}
            self._added = 0

    def take_above(self, priority: int) -> list[PodRecord]:
        higher = [each for each in self._by_priority if each > priority]
        return [pod for each in higher for pod in self._by_priority.pop(each)]
