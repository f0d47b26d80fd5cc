"""All that the page shows of the cluster at once. It reads columns, and never walks the placed pods."""

import asyncio
import heapq
from collections.abc import Hashable
from typing import Any

from scheduler.analysis.overview import loads
from scheduler.analysis.plan.planner import workload_of
from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import Gang, GangError, gang_key
from scheduler.engine.decisions import GATED
from scheduler.kube.pacing import paced
from scheduler.model.quantity import CPU
from scheduler.model.record import PodRecord
from scheduler.server.page.source import Source

Json = dict[str, Any]

LONGEST_LIST = 100
_MOST_GROUPS = 50
# Not a valid label key, so it cannot be taken for one.
_BY_POOL = "(pool)"


async def summary(source: Source, resource: str, group: str, find: str) -> Json:
    """`find` narrows the nodes, the waiting pods and the gangs to those that contain it."""
    cluster, find = source.cluster, find.strip().lower()
    prefix = f"{source.namespace}/" if source.namespace else ""
    waiting = [pod async for pod in paced(list(source.engine.queue.entries)) if pod.key.startswith(prefix)]
    waiting_rows = await _waiting(waiting, find)
    # The rest is read in one go, so that its figures agree.
    await asyncio.sleep(0)
    resources, groupings = loads.node_resources(cluster), _groupings(cluster)
    resource = resource if resource in resources else CPU
    group = group if group in groupings else ""
    return {
        "server": source.server + (f", namespace {source.namespace}" if prefix else ""),
        "live": source.feed.live,
        "warning": _warning(source),
        "counts": {
            "nodes": len(cluster.nodes),
            "placed": sum(map(len, cluster.pods_on.values())),
            "waiting": len(waiting),
            "atRisk": int(loads.memory_at_risk(cluster).sum()),
        },
        "totals": [_total(cluster, name) for name in resources],
        "resource": resource,
        "groupings": groupings,
        "group": group,
        "nodes": _columns(cluster, resource, group, find),
        "sharedLimits": loads.shared_limits(cluster),
        "waiting": waiting_rows,
        "gangs": _gangs(cluster, prefix, find),
    }


def _warning(source: Source) -> str:
    rejection = source.feed.policy.rejection
    return ". ".join(filter(None, [source.warning, rejection.message if rejection else ""]))


def _total(cluster: Cluster, resource: str) -> Json:
    columns = loads.load_columns(cluster, resource)
    # As Python's integers, which cannot wrap.
    return {"resource": resource} | {
        name: sum(column[cluster.nodes.present].tolist()) for name, column in columns.items()
    }


def _columns(cluster: Cluster, resource: str, group: str, find: str) -> Json:
    records, slots = cluster.nodes.records, loads.slots_by_name(cluster)
    if find:
        texts = cluster.nodes.memo.get("searchable", lambda: _searchable(cluster))
        slots = [slot for slot in slots if find in texts[slot]]
    if group == _BY_POOL:
        groups = list(map(loads.pool_names(cluster).get, slots))
    else:
        groups = [records[slot].labels.get(group) for slot in slots]
    columns = loads.load_columns(cluster, resource)
    return {name: column[slots].tolist() for name, column in columns.items()} | {
        "name": [records[slot].name for slot in slots],
        "group": groups,
        "atRisk": loads.memory_at_risk(cluster)[slots].tolist(),
        "cordoned": cluster.nodes.cordoned[slots].tolist(),
    }


def _searchable(cluster: Cluster) -> dict[int, str]:
    return {
        slot: "\n".join([node.name, *map("=".join, node.labels.items())]).lower()
        for slot, node in cluster.nodes.records.items()
    }


def _groupings(cluster: Cluster) -> list[str]:
    """The label keys that sort the nodes into a few groups."""

    def build() -> list[str]:
        values: dict[str, list[str]] = {}
        for node in cluster.nodes.records.values():
            for key, value in node.labels.items():
                values.setdefault(key, []).append(value)
        nodes = len(cluster.nodes)
        groups = {key: len(set(each)) + (len(each) < nodes) for key, each in values.items()}
        keys = sorted(key for key, count in groups.items() if 1 < count <= min(_MOST_GROUPS, nodes - 1))
        return [_BY_POOL, *keys] if cluster.policy.node_pools else keys

    return cluster.nodes.memo.get("groupings", build)


async def _waiting(pods: list[PodRecord], find: str) -> Json:
    """Replicas that wait alike are one row, which opens the first of them."""
    alike: dict[Hashable, list[PodRecord]] = {}
    async for pod in paced(pods):
        if find not in f"{pod.key} {gang_key(pod) or ''}".lower():
            continue
        likeness = gang_key(pod) or (pod.namespace, workload_of(pod), pod.shape.key)
        alike.setdefault((likeness, _reported_reason(pod)), []).append(pod)
    rows = heapq.nsmallest(LONGEST_LIST, alike.values(), key=lambda each: (-each[0].priority, each[0].key))
    return {"rows": [_waiting_row(each) for each in rows], "more": len(alike) - len(rows)}


def _reported_reason(pod: PodRecord) -> str:
    return GATED if pod.gated else pod.unscheduled.reason if pod.unscheduled else ""


def _waiting_row(pods: list[PodRecord]) -> Json:
    first = min(pods, key=lambda pod: pod.key)
    return {
        "pod": first.key,
        "count": len(pods),
        "gang": gang_key(first),
        "reason": _reported_reason(first),
        "requests": first.demand.requests,
    }


def _gangs(cluster: Cluster, prefix: str, find: str) -> Json:
    gangs = [
        gang
        for key, gang in cluster.gangs.by_key.items()
        if (gang.waiting or gang.placed) and key.startswith(prefix) and find in key.lower()
    ]
    gangs.sort(key=lambda gang: (not gang.waiting, gang.key))
    return {
        "rows": [_gang_row(cluster, each) for each in gangs[:LONGEST_LIST]],
        "more": len(gangs[LONGEST_LIST:]),
    }


def _gang_row(cluster: Cluster, gang: Gang) -> Json:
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
        "pod": min(pod.key for pod in gang.waiting or gang.placed),
    }
