"""Room that pods can take together, so that what several free is not the sum of what each would."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from scheduler.cache.columns import Mask
from scheduler.model.record import PodRecord
from scheduler.rules.rule import Room


@dataclass(slots=True)
class JointRoom(Room):
    """Its `share` speaks only of the pods that hold room. Preemption asks `spare_without`."""

    spare_without: Callable[[int, Collection[PodRecord]], int] = field(kw_only=True)
    """One slot's spare once these pods have left it, with holds respected."""
    may_shrink: Mask = field(kw_only=True)
    """The nodes where a pod's leaving can take from `spare`."""
