"""Victims for a budget or a cluster resource, which a pod frees from whichever node it is on."""

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.engine.eviction.harm import Toll, importance
from scheduler.engine.eviction.leaving import live_nodes
from scheduler.engine.eviction.rights import Removable
from scheduler.model.record import PodRecord
from scheduler.rules.rule import Room


def takers(cluster: Cluster, rooms: list[Room], removable: Removable) -> list[PodRecord]:
    """The removable pods that have a share of these counters, the cheapest to evict first."""
    nodes, crowd = live_nodes(cluster), removable.crowd
    totals = [room.total(crowd) if room.total and crowd else None for room in rooms]
    if len(known := [total > 0 for total in totals if total is not None]) == len(rooms):
        nodes = nodes & np.logical_or.reduce(known)
    pods = [
        pod for pod in removable.among(cluster, nodes) if any(room.share(pod, pod.slot) for room in rooms)
    ]
    return sorted(pods, key=lambda pod: (pod.leaving, importance(pod)), reverse=True)


def cheapest_cover(
    cluster: Cluster, rooms: list[Room], pods: list[PodRecord], removable: Removable, *, thrifty: bool
) -> list[PodRecord]:
    """Enough of these takers to end every shortage, or none if all of them would not."""
    missing, toll = [room.need - int(room.spare[0]) for room in rooms], Toll(cluster)
    chosen: list[PodRecord] = []
    # The first round passes over every pod whose eviction has a price, and the last over none.
    for tolerance in range(4):
        dearer = []
        for pod in pods:
            if not (pod.placed and removable.allows(pod)):
                continue
            shares = [room.share(pod, pod.slot) for room in rooms]
            if not any(share and lack > 0 for share, lack in zip(shares, missing, strict=True)):
                continue
            guarded = thrifty and bool(cluster.disruption.guarding(pod))
            if (3 if toll.overruns(pod) else 2 if guarded else toll.breaks_gang(pod)) > tolerance:
                dearer.append(pod)
                continue
            toll.add(pod)
            chosen.append(pod)
            missing = [lack - share for lack, share in zip(missing, shares, strict=True)]
            if max(missing) <= 0:
                return chosen
        pods = dearer
    return []
