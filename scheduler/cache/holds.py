"""Places kept for waiting pods: a preemptor's nomination, or a gang's reservation."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

from scheduler.cache.columns import Slots
from scheduler.cache.presence import Crowd, Presence
from scheduler.model.devices.claims import Grant
from scheduler.model.meta import Owner
from scheduler.model.record import PodRecord


class Hold(NamedTuple):
    node: str
    reserved_by: str = ""
    """The gang, if this is a reservation."""
    raised_to: int = -(2**32)
    """A gang's nominations all count at its highest priority, or one member's victim could oust another."""
    bars: frozenset[Owner] = frozenset()
    """Controllers whose pods wait until the holder is placed, since they have undone its evictions before."""
    devices: tuple[Grant, ...] = ()
    """Those that a preemptor has evicted for. With none, any that would do are kept."""


_PLAIN = Hold("")


class Holds(dict[PodRecord, Hold]):
    """Changed only through `Cluster.hold` and `Cluster.release_hold`. Its order means nothing."""

    def __init__(self, slots: Slots) -> None:
        self.presence = Presence(slots)
        self.stand_ins: dict[PodRecord, PodRecord] = {}
        """Each holder as `presence` counts it: on its held node, at the priority of its hold."""
        self.on: dict[int, set[PodRecord]] = {}
        self.reserved_by: dict[str, set[PodRecord]] = {}
        self.barring: set[PodRecord] = set()
        self.needy: set[PodRecord] = set()
        """Those that need something of an allocator."""

    def add(self, pod: PodRecord, hold: Hold, slot: int, *, needy: bool) -> None:
        self[pod] = hold
        self.stand_ins[pod] = dataclasses.replace(pod, slot=slot, priority=max(pod.priority, hold.raised_to))
        self.presence.count(self.stand_ins[pod], 1)
        self.on.setdefault(slot, set()).add(pod)
        if hold.reserved_by:
            self.reserved_by.setdefault(hold.reserved_by, set()).add(pod)
        if hold.bars:
            self.barring.add(pod)
        if needy:
            self.needy.add(pod)

    def drop(self, pod: PodRecord) -> PodRecord:
        """Returns its stand-in."""
        hold, stand_in = self.pop(pod), self.stand_ins.pop(pod)
        self.presence.count(stand_in, -1)
        self.on[stand_in.slot].remove(pod)
        if not self.on[stand_in.slot]:
            del self.on[stand_in.slot]
        if hold.reserved_by:
            self.reserved_by[hold.reserved_by].remove(pod)
            if not self.reserved_by[hold.reserved_by]:
                del self.reserved_by[hold.reserved_by]
        self.barring.discard(pod)
        self.needy.discard(pod)
        if not self:
            # Its queries would otherwise stay for good.
            self.presence = Presence(self.presence.slots)
        return stand_in

    def against(self, pod: PodRecord, holders: Iterable[PodRecord]) -> list[PodRecord]:
        """Those of these holders that the pod must respect: other pods, of no lower priority."""
        return [other for other in holders if other is not pod and comes_before(other, pod, self[other])]

    def crowd(self, priority: int) -> Crowd:
        """The same for all holders at once, but with the pod itself if it has a hold."""
        standings = [each for each in self.presence.standings if each.priority >= priority]
        return self.presence.crowd(standings, placed=False)

    def nomination(self, pod: PodRecord) -> str:
        """The node that is being cleared for the pod, or ""."""
        hold = self.get(pod)
        return hold.node if hold and not hold.reserved_by else ""


def comes_before(holder: PodRecord, pod: PodRecord, hold: Hold = _PLAIN) -> bool:
    return holder.priority >= pod.priority or hold.raised_to >= pod.priority
