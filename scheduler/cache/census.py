"""The pods that `LeastFragmentation` keeps room for: those that ask for a counted resource, in cohorts."""

import heapq
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from scheduler.model.meta import Amounts
from scheduler.model.quantity import is_counted
from scheduler.model.record import PodRecord
from scheduler.model.shape import Shape

# Requests within about an eighth of each other share a cohort, so pods that all differ still make few.
_SIGNIFICANT_BITS = 4

CohortKey = tuple[tuple[tuple[str, int], ...], Hashable, Hashable]


@dataclass(slots=True)
class Cohort:
    """Pods that may use the same nodes, and ask for equal counted resources and about as much else."""

    key: CohortKey
    shape: Shape
    """Of any one member, for the selectors and tolerations that all share."""
    counted: tuple[str, ...]
    pods: int = 0
    totals: Counter[str] = field(default_factory=Counter)


class Census:
    """Depends only on which pods exist, not on their history, so that every face of Loadline agrees."""

    def __init__(self) -> None:
        self.revision = 0
        self._cohorts: dict[CohortKey, Cohort] = {}
        self._totals: Counter[str] = Counter()

    def count(self, pod: PodRecord, devices: Amounts | None, sign: int) -> None:
        """An unfinished pod, waiting or placed, appeared or went. Placing it does not call this."""
        shape = pod.shape
        requests = shape.demand.requests | devices if devices else shape.demand.requests
        counted = tuple(filter(is_counted, requests))
        if not counted:
            return
        sizes = sorted((name, size if name in counted else _coarse(size)) for name, size in requests.items())
        key = (tuple(sizes), shape.selection_key, shape.tolerations_key)
        cohort = self._cohorts.get(key) or self._cohorts.setdefault(key, Cohort(key, shape, counted))
        cohort.pods += sign
        for name, size in requests.items():
            cohort.totals[name] += sign * size
        if not cohort.pods:
            del self._cohorts[key]
        for name in counted:
            self._totals[name] += sign * requests[name]
            if not self._totals[name]:
                del self._totals[name]
        self.revision += 1

    @property
    def resources(self) -> Iterable[str]:
        """The counted ones that some pod asks for."""
        return self._totals

    def largest(self, limit: int, resources: list[str]) -> list[Cohort]:
        """The cohorts that ask for the greatest part of one of these resources, sorted by key."""
        parts = [
            (cohort.totals[name] / self._totals[name], cohort.key)
            for cohort in self._cohorts.values()
            for name in cohort.counted
            if name in resources
        ]
        return [self._cohorts[key] for key in sorted({key for _, key in heapq.nlargest(limit, parts)})]


def _coarse(size: int) -> int:
    dropped = max(size.bit_length() - _SIGNIFICANT_BITS, 0)
    return size >> dropped << dropped
