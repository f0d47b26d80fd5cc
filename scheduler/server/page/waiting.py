"""The lists of waiting pods and of gangs."""

import heapq
from collections import Counter
from collections.abc import Callable, Hashable

from scheduler.analysis.plan.snapshot import workload_of
from scheduler.analysis.requests import requests_of
from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import Gang, GangError, gang_key, stated_minimum
from scheduler.engine.decisions import GATED
from scheduler.kube.pacing import paced
from scheduler.model import figures
from scheduler.model.record import PodRecord
from scheduler.server.page.gauges import Json

LONGEST_LIST = 100


def reported_reason(pod: PodRecord) -> str:
    return GATED if pod.gated else pod.unscheduled.reason if pod.unscheduled else ""


async def waiting_rows(cluster: Cluster, pods: list[PodRecord]) -> Json:
    """Replicas that wait alike are one row, and so is a gang. It opens the first of them."""
    alike: dict[Hashable, list[PodRecord]] = {}
    async for pod in paced(pods):
        likeness = gang_key(pod) or (pod.namespace, workload_of(pod), pod.shape.key)
        alike.setdefault((likeness, reported_reason(pod)), []).append(pod)
    rows = heapq.nsmallest(
        LONGEST_LIST, alike.values(), key=lambda each: (-each[0].priority, figures.by_number(each[0].key))
    )
    return {"rows": [_waiting_row(cluster, each) for each in rows], "more": len(alike) - len(rows)}


def _waiting_row(cluster: Cluster, pods: list[PodRecord]) -> Json:
    first = min(pods, key=lambda pod: pod.key)
    gang = gang_key(first)
    requests = figures.requested(requests_of(cluster, pods if gang else [first]))
    return {
        "pod": first.key,
        "count": len(pods),
        "gang": gang,
        "reason": reported_reason(first),
        "requests": requests + ((" in all" if gang else " each") if pods[1:] else ""),
    }


def gang_rows(cluster: Cluster, waiting: list[PodRecord], is_wanted: Callable[[str], bool]) -> Json:
    # The cache leaves gated pods out of their gangs.
    gated: dict[str, list[PodRecord]] = {}
    for pod in waiting:
        if pod.gated and (key := gang_key(pod)):
            gated.setdefault(key, []).append(pod)
    gangs = {key: Gang(key, minimums=Counter(map(stated_minimum, pods))) for key, pods in gated.items()}
    gangs |= {key: gang for key, gang in cluster.gangs.by_key.items() if gang.waiting or gang.placed}
    keys = sorted(
        filter(is_wanted, gangs),
        key=lambda key: (not (gangs[key].waiting or key in gated), figures.by_number(key)),
    )
    return {
        "rows": [_gang_row(cluster, gangs[key], gated.get(key, [])) for key in keys[:LONGEST_LIST]],
        "more": len(keys[LONGEST_LIST:]),
    }


def _gang_row(cluster: Cluster, gang: Gang, gated: list[PodRecord]) -> Json:
    try:
        minimum, problem = cluster.gangs.minimum(gang), ""
    except GangError as error:
        minimum, problem = None, str(error)
    return {
        "name": gang.key,
        "minimum": minimum,
        "problem": problem,
        "started": gang.started(minimum or 0),
        "waiting": len(gang.waiting),
        "gated": len(gated),
        "requests": figures.requested(requests_of(cluster, [*gang.waiting, *gang.placed, *gated])),
        "pod": min(pod.key for pod in gang.waiting or gated or gang.placed),
    }
