"""A budget or a cluster resource, with the pods that use it and those that it holds."""

import heapq

from scheduler.analysis.overview import loads
from scheduler.analysis.requests import request_of
from scheduler.analysis.shared_shortfalls import shortfalls
from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import Gang
from scheduler.kube.pacing import paced
from scheduler.model import figures
from scheduler.model.record import PodRecord
from scheduler.server.page.gauges import Json, label_of, name_of, shared_gauge
from scheduler.server.page.source import Source
from scheduler.server.page.waiting import waiting_rows

_LARGEST_USERS = 20


async def budget_panel(source: Source, name: str) -> Json | None:
    cluster = source.cluster
    limits = [each for each in loads.shared_limits(cluster) if name_of(each) == name]
    if not limits:
        return None
    budget = next((each for each in cluster.policy.budgets if each.name == name), None)
    namespaces = cluster.shared.namespaces_of(budget) if budget else None
    fullest = max(
        limits, key=lambda each: each.requests / each.limit if each.limit else float("inf")
    ).resource
    users: list[PodRecord] = []
    waiting: list[PodRecord] = []
    async for pod in paced(list(cluster.pods.values())):
        if (namespaces is None or pod.namespace in namespaces) and pod.key.startswith(source.prefix):
            if pod.placed and request_of(cluster, pod, fullest):
                users.append(pod)
            elif pod in source.engine.queue.entries:
                waiting.append(pod)
    held = await _held(cluster, waiting, name)
    largest = heapq.nlargest(_LARGEST_USERS, users, key=lambda pod: request_of(cluster, pod, fullest))
    return {
        "limits": list(map(shared_gauge, limits)),
        "namespaces": None if namespaces is None else sorted(namespaces),
        "only": source.namespace,
        "label": label_of(fullest),
        "users": [[pod.key, figures.figure(fullest, request_of(cluster, pod, fullest))] for pod in largest],
        "otherUsers": len(users) - len(largest),
        "held": await waiting_rows(cluster, held),
    }


async def _held(cluster: Cluster, waiting: list[PodRecord], name: str) -> list[PodRecord]:
    """A gang that has not started needs room for its minimum at once."""
    units: dict[Gang | PodRecord, list[PodRecord]] = {}
    for pod in waiting:
        gang = cluster.gangs.of(pod)
        units.setdefault(gang if gang and (cluster.gangs.shortfall(gang) or 0) > 0 else pod, []).append(pod)
    held = []
    async for unit, pods in paced(units.items()):
        need = (cluster.gangs.shortfall(unit) or 1) if isinstance(unit, Gang) else 1
        if any(name_of(each) == name for each in shortfalls(cluster, pods, need, largest=False)):
            held += pods
    return held
