"""A budget or a cluster resource, with the pods that use it and those that it holds."""

import heapq

from scheduler.analysis.overview import loads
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
    held: list[PodRecord] = []
    async for pod in paced(list(cluster.pods.values())):
        if (namespaces is not None and pod.namespace not in namespaces) or not pod.key.startswith(
            source.prefix
        ):
            continue
        requests = pod.demand.requests
        if pod.placed and fullest in requests:
            users.append(pod)
        elif pod in source.engine.queue.entries and any(
            requests.get(each.resource, 0) > max(each.limit - each.requests, 0) for each in limits
        ):
            held.append(pod)
    largest = heapq.nlargest(_LARGEST_USERS, users, key=lambda pod: pod.demand.requests.get(fullest, 0))
    return {
        "limits": list(map(shared_gauge, limits)),
        "namespaces": None if namespaces is None else sorted(namespaces),
        "label": label_of(fullest),
        "users": [[pod.key, figures.figure(fullest, pod.demand.requests.get(fullest, 0))] for pod in largest],
        "otherUsers": len(users) - len(largest),
        "held": await waiting_rows(held),
    }
