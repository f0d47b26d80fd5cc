"""Places kept for waiting pods: a preemptor's nomination, or a gang's reservation."""

from typing import NamedTuple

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


_PLAIN = Hold("")


class Holds(dict[PodRecord, Hold]):
    """Changed only through `Cluster.hold` and `Cluster.release_hold`. Its order means nothing."""

    def against(self, pod: PodRecord) -> dict[PodRecord, Hold]:
        """The holds that this pod must respect: those of other pods of no lower priority."""
        return {
            other: hold for other, hold in self.items() if other is not pod and comes_before(other, pod, hold)
        }

    def nomination(self, pod: PodRecord) -> str:
        """The node that is being cleared for the pod, or ""."""
        hold = self.get(pod)
        return hold.node if hold and not hold.reserved_by else ""


def comes_before(holder: PodRecord, pod: PodRecord, hold: Hold = _PLAIN) -> bool:
    return holder.priority >= pod.priority or hold.raised_to >= pod.priority
