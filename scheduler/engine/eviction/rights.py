"""Who may evict whom."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask
from scheduler.cache.gangs import gang_key
from scheduler.cache.presence import Crowd
from scheduler.model.policy import Preemption
from scheduler.model.quantity import PODS
from scheduler.model.record import PodRecord

NEVER = "not eligible due to preemptionPolicy=Never."
TURNED_OFF = "not eligible due to the scheduling policy's preemption=Never."


class Rights(NamedTuple):
    priority: int
    scheduler_name: str
    preempts: bool


def rights_of(pod: PodRecord) -> Rights:
    return Rights(pod.priority, pod.scheduler_name, pod.shape.spec.preemption_policy != "Never")


class Removable(NamedTuple):
    """The placed pods that a search may take off their nodes."""

    allows: Callable[[PodRecord], bool]
    hosts: Mask
    """Every node that has such a pod, and perhaps others."""
    crowd: Crowd | None = None
    """Every such pod, and perhaps others."""

    def on(self, cluster: Cluster, slot: int) -> Iterator[PodRecord]:
        cluster.pace()
        return filter(self.allows, cluster.pods_on[slot])

    def among(self, cluster: Cluster, nodes: Mask) -> Iterator[PodRecord]:
        for slot in (self.hosts & nodes).nonzero()[0].tolist():
            yield from self.on(cluster, slot)

    def only(self, wanted: Callable[[PodRecord], bool]) -> "Removable":
        return self._replace(allows=lambda pod: self.allows(pod) and wanted(pod))


def why_barred(pod: PodRecord, mode: Preemption) -> str:
    """Why it may evict nobody, or ""."""
    if not rights_of(pod).preempts:
        return NEVER
    return TURNED_OFF if mode is Preemption.NEVER else ""


def evictable_by(cluster: Cluster, pod: PodRecord, mode: Preemption | None = None) -> Removable:
    """Under the policy's `preemption`, unless another mode is given."""
    return of_standings(lesser(cluster, rights_of(pod), mode), gang_key(pod))


def lesser(cluster: Cluster, rights: Rights, mode: Preemption | None = None) -> Crowd:
    """The placed pods that a pod with these rights may evict, and any of its own gang among them."""
    mode = mode or cluster.policy.preemption
    standings = [
        each
        for each in (cluster.placed.standings if rights.preempts and mode is not Preemption.NEVER else ())
        if each.priority < rights.priority
        and (mode is Preemption.ALL or each.scheduler_name == rights.scheduler_name)
    ]
    return cluster.placed.crowd(standings)


def of_standings(crowd: Crowd, spared_gang: str | None) -> Removable:
    standings = crowd.standings

    def allows(other: PodRecord) -> bool:
        return other.standing in standings and not (spared_gang and gang_key(other) == spared_gang)

    return Removable(allows, crowd.requests(PODS) > 0, crowd)


def evictable_by_members(cluster: Cluster, members: Collection[PodRecord]) -> dict[PodRecord, Removable]:
    """For the members of one gang, most of which have the same rights."""
    examples = {rights_of(pod): pod for pod in members}
    removable = {rights: evictable_by(cluster, pod) for rights, pod in examples.items()}
    return {pod: removable[rights_of(pod)] for pod in members}
