"""Why a bound pod is leaving its node, and for whom."""

from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import gang_key
from scheduler.model.record import PodRecord
from scheduler.rules.policy.shared_limits import counters_of, share_of

_NAMED = 3
_CAUSES = {
    "EvictionByEvictionAPI": "through the eviction API, as in a drain",
    "DeletionByTaintManager": "for a taint that it does not tolerate",
    "TerminationByKubelet": "by its kubelet",
}


def leaving(cluster: Cluster, pod: PodRecord) -> tuple[str, list[str]]:
    """What follows the pod's name in a sentence, and the pods that it makes room for."""
    node = cluster.node_of(pod)
    if not pod.is_victim:
        cause = _CAUSES.get(pod.disruption)
        return (
            f"is being evicted from node {node} {cause}" if cause else f"is being deleted from node {node}",
            [],
        )
    # A victim does not name its preemptor, but a preemptor names the node that it awaits.
    above = [each for each in cluster.holds if each.priority > pod.priority]
    here = sorted(each.key for each in above if cluster.holds[each].node == node)
    keys = here or sorted(each.key for each in _from_afar(cluster, pod, above))
    whom = " or ".join(keys[:_NAMED]) + (" or others" if keys[_NAMED:] else "")
    lead = "for" if here or not keys else "probably for"
    return f"is being evicted from node {node}, {lead} {whom or 'a pod of higher priority'}", keys


def _from_afar(cluster: Cluster, victim: PodRecord, preemptors: list[PodRecord]) -> list[PodRecord]:
    """Those that await another node, and need the room of the victim's gang or its share of a budget."""
    key = gang_key(victim)
    counters = [each for each in counters_of(cluster, victim.namespace) if share_of(cluster, each, victim)]

    def needs_it(pod: PodRecord) -> bool:
        there = cluster.pods_on.get(cluster.holds.stand_ins[pod].slot, ())
        if key and any(each.is_victim and gang_key(each) == key for each in there):
            return True
        return any(share_of(cluster, each, pod) > max(each.limit - each.used, 0) for each in counters)

    return list(filter(needs_it, preemptors))
