"""Whether a preemptor's victims are still leaving."""

from collections.abc import Sequence

from scheduler.cache.cluster import Cluster
from scheduler.model.record import PodRecord
from scheduler.rules.rule import Check


def leaving_for(
    cluster: Cluster, pod: PodRecord, node: str, shortages: Sequence[Check] = ()
) -> list[PodRecord]:
    """The lesser pods that are on their way out, of its nominated node or of a counter that it is short of.

    It goes by what is on the cluster, since a new leader does not know who was evicted for whom.
    """
    slot = cluster.nodes.slot_of(node)
    if slot is None:
        return []
    rooms = [check.room for check in shortages if check.room]
    return [
        other
        for other in (cluster.leaving if rooms else cluster.pods_on[slot])
        if other.leaving
        and other.priority < pod.priority
        and (other.slot == slot or any(room.share(other, slot) for room in rooms))
    ]
