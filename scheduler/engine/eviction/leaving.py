"""Whether a preemptor's victims are still leaving."""

from collections.abc import Sequence

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask
from scheduler.model.node import UNREACHABLE, Taint
from scheduler.model.record import PodRecord
from scheduler.rules.rule import Check


def live_nodes(cluster: Cluster) -> Mask:
    """Those whose kubelet would end a deleted pod. On any other it would stay, and keep its shares."""
    nodes = cluster.nodes

    def is_unreachable(taints: tuple[Taint, ...]) -> bool:
        return any(each.key == UNREACHABLE.key for each in taints)

    return nodes.memo.get("live", lambda: nodes.present & (nodes.taints.apply(is_unreachable) < 1))


def victims_leaving(cluster: Cluster) -> list[PodRecord]:
    """On any node, and whoever they were evicted for."""
    live = live_nodes(cluster)
    return [pod for pod in cluster.leaving if pod.is_victim and live[pod.slot]]


def leaving_for(
    cluster: Cluster, pod: PodRecord, node: str, shortages: Sequence[Check] = ()
) -> list[PodRecord]:
    """The lesser pods that are on their way out, of its nominated node or of a counter that it is short of.

    It goes by what is on the cluster, since a new leader does not know who was evicted for whom.
    """
    slot = cluster.nodes.slot_of(node)
    if slot is None:
        return []
    rooms, live = [check.room for check in shortages if check.room], live_nodes(cluster)
    return [
        other
        for other in (cluster.leaving if rooms else cluster.pods_on[slot])
        if other.leaving
        and other.priority < pod.priority
        and (other.slot == slot or (live[other.slot] and any(room.share(other, slot) for room in rooms)))
    ]
