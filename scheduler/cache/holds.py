"""Places kept for waiting pods: a preemptor's nomination, or a gang's reservation."""

from typing import NamedTuple

from scheduler.model.record import PodRecord


class Hold(NamedTuple):
    node: str
    reserved_by: str = ""
    """The gang, if this is a reservation."""


class Holds(dict[PodRecord, Hold]):
    """Changed only through `Cluster.hold` and `Cluster.release_hold`. Its order means nothing."""

    def against(self, pod: PodRecord) -> dict[PodRecord, Hold]:
        """The holds that this pod must respect: those of other pods of no lower priority."""
        return {other: hold for other, hold in self.items() if other is not pod and comes_before(other, pod)}

    def nomination(self, pod: PodRecord) -> str:
        """The node that is being cleared for the pod, or ""."""
        hold = self.get(pod)
        return hold.node if hold and not hold.reserved_by else ""


def comes_before(holder: PodRecord, pod: PodRecord) -> bool:
    return holder.priority >= pod.priority
