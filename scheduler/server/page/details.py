"""The one node or pod that the page has open."""

import msgspec

from scheduler.analysis.explain.explanation import explain
from scheduler.analysis.overview import loads
from scheduler.cache.gangs import gang_key
from scheduler.engine.engine import Engine
from scheduler.model.qos import qos_class
from scheduler.model.record import PodRecord
from scheduler.server.page.source import Source
from scheduler.server.page.summary import Json

_MOST_GROUPS = 12
_NAMES_IN_A_GROUP = 6
_LEADING_NODES = 5


def node(source: Source, name: str) -> Json | None:
    cluster = source.cluster
    slot = cluster.nodes.slot_of(name)
    if slot is None:
        return None
    record, (view,) = cluster.nodes.records[slot], loads.node_views(cluster, [slot])
    pods = sorted(cluster.pods_on[slot], key=lambda each: (each.is_add_on, each.key))
    data: Json = msgspec.to_builtins(view)
    return data | {
        "labels": record.labels,
        "taints": [str(each) for each in record.taints],
        "pods": [_placed_pod(each) for each in pods],
    }


def pod(source: Source, key: str) -> Json | None:
    record = source.cluster.pods.get(key)
    if record is None:
        return None
    _follow_nominations(source.engine)
    # An explanation can take seconds, and the page asks again and again.
    data = source.explained.get((key, record.version, source.cluster.revision)) or _explain(
        source.engine, record
    )
    source.explained[key, record.version, source.cluster.revision] = data
    return data if record.finished else data | {"caveats": [*data["caveats"], *source.caveats]}


def _explain(engine: Engine, pod: PodRecord) -> Json:
    explained = explain(engine, pod)
    leaders = [each for each in explained.nodes[:_LEADING_NODES] if each.feasible]
    data: Json = msgspec.to_builtins(msgspec.structs.replace(explained, nodes=leaders))
    _shorten_groups(data)
    if data["gang"]:
        _shorten_groups(data["gang"])
    return data


def _placed_pod(pod: PodRecord) -> Json:
    return {
        "pod": pod.key,
        "requests": pod.demand.requests,
        "limits": pod.demand.limits,
        "unbounded": pod.demand.unbounded,
        "qosClass": qos_class(pod.shape.spec),
        "addOn": pod.is_add_on,
        "terminating": pod.terminating,
        "gang": gang_key(pod),
    }


def _follow_nominations(engine: Engine) -> None:
    """An engine reads a pod's nomination only when it first sees it, as it makes the later ones itself."""
    for waiting in engine.queue.entries:
        engine.follow_nomination(waiting)


def _shorten_groups(holder: Json) -> None:
    groups = holder["groups"]
    holder["otherNodes"] = sum(len(each["nodes"]) for each in groups[_MOST_GROUPS:])
    holder["groups"] = [
        each | {"count": len(each["nodes"]), "nodes": each["nodes"][:_NAMES_IN_A_GROUP]}
        for each in groups[:_MOST_GROUPS]
    ]
