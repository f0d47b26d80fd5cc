"""All that the page shows of the cluster at once. Only Find walks the placed pods."""

from scheduler.analysis.overview import loads
from scheduler.cache.cluster import Cluster
from scheduler.kube.pacing import paced
from scheduler.server.page import finding
from scheduler.server.page.gauges import Json, gauge, name_of, shared_gauge
from scheduler.server.page.node_map import MapChoice, node_map
from scheduler.server.page.source import Source
from scheduler.server.page.waiting import gang_rows, waiting_rows


async def summary(source: Source, choice: MapChoice, find: str) -> Json:
    """`find` narrows the map and the lists."""
    cluster, prefix, text = source.cluster, source.prefix, find.strip().lower()
    waiting = [pod async for pod in paced(list(source.engine.queue.entries)) if pod.key.startswith(prefix)]
    found = await finding.find(cluster, text, prefix) if text else None
    rows = await waiting_rows(cluster, [pod for pod in waiting if pod in found.pods] if found else waiting)
    # The rest is read in one go, so that its figures agree.
    gangs = found.gangs if found else set()
    return {
        "server": source.server + (f", namespace {source.namespace}" if prefix else ""),
        "live": source.feed.live,
        "warning": _warning(source),
        "counts": {
            "nodes": len(cluster.nodes),
            "placed": sum(map(len, cluster.pods_on.values())),
            "waiting": len(waiting),
            "atRisk": int(loads.memory_at_risk(cluster).sum()),
            "notReady": sum(node.not_ready for node in cluster.nodes.records.values()),
        },
        "totals": [_total(cluster, name) for name in loads.node_resources(cluster)],
        "map": node_map(cluster, choice, found.slots if found else None),
        "waiting": rows,
        "gangs": gang_rows(
            cluster, waiting, lambda key: key.startswith(prefix) and (text in key.lower() or key in gangs)
        ),
        "budgets": [
            shared_gauge(each)
            for each in loads.shared_limits(cluster)
            if not found or name_of(each) in found.budgets
        ],
        "find": find,
        "namespaces": sorted(cluster.workloads.namespaces),
        "hits": finding.hits(cluster, found) if found else None,
    }


def _warning(source: Source) -> str:
    rejection = source.feed.policy.rejection
    return ". ".join(filter(None, [source.warning, rejection.message if rejection else ""]))


def _total(cluster: Cluster, resource: str) -> Json:
    columns = loads.load_columns(cluster, resource)
    # As Python's integers, which cannot wrap.
    sums = {name: sum(column[cluster.nodes.present].tolist()) for name, column in columns.items()}
    return gauge(resource, sums["allocatable"], sums["requests"], sums["limits"])
