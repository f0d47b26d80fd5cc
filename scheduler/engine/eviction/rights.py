"""Who may evict whom."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask
from scheduler.cache.gangs import gang_key
from scheduler.model.policy import Preemption
from scheduler.model.record import PodRecord

NEVER = "not eligible due to preemptionPolicy=Never."
TURNED_OFF = "not eligible due to the scheduling policy's preemption=Never."


class Removable(NamedTuple):
    """The placed pods that a search may take off their nodes."""

    allows: Callable[[PodRecord], bool]
    hosts: Mask
    """Every node that has such a pod, and perhaps others."""

    def on(self, cluster: Cluster, slot: int) -> Iterator[PodRecord]:
        return filter(self.allows, cluster.pods_on[slot])

    def among(self, cluster: Cluster, nodes: Mask) -> Iterator[PodRecord]:
        for slot in (self.hosts & nodes).nonzero()[0].tolist():
            yield from self.on(cluster, slot)

    def only(self, wanted: Callable[[PodRecord], bool]) -> "Removable":
        return Removable(lambda pod: self.allows(pod) and wanted(pod), self.hosts)


def why_barred(pod: PodRecord, mode: Preemption) -> str:
    """Why it may evict nobody, or ""."""
    if pod.shape.spec.preemption_policy == "Never":
        return NEVER
    return TURNED_OFF if mode is Preemption.NEVER else ""


def evictable_by(cluster: Cluster, pod: PodRecord, mode: Preemption | None = None) -> Removable:
    """Under the policy's `preemption`, unless another mode is given."""
    mode, gang = mode or cluster.policy.preemption, gang_key(pod)
    classes = {
        (priority, scheduler_name)
        for priority, scheduler_name in (() if why_barred(pod, mode) else cluster.priorities)
        if priority < pod.priority and (mode is Preemption.ALL or scheduler_name == pod.scheduler_name)
    }
    hosts = np.zeros_like(cluster.nodes.present)
    for each in classes:
        hosts |= cluster.priorities[each].vector(cluster.slots) > 0

    def allows(other: PodRecord) -> bool:
        spec = other.shape.spec
        return (spec.priority, spec.scheduler_name) in classes and not (gang and gang_key(other) == gang)

    return Removable(allows, hosts)


def evictable_by_members(cluster: Cluster, members: Collection[PodRecord]) -> dict[PodRecord, Removable]:
    """For the members of one gang, most of which have the same rights."""
    examples = {_standing(pod): pod for pod in members}
    rights = {standing: evictable_by(cluster, pod) for standing, pod in examples.items()}
    return {pod: rights[_standing(pod)] for pod in members}


def _standing(pod: PodRecord) -> tuple[int, str, str]:
    return pod.priority, pod.scheduler_name, pod.shape.spec.preemption_policy
