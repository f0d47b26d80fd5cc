"""A pod with its explanation."""

import msgspec

from scheduler.analysis.explain import wording
from scheduler.analysis.explain.explanation import explain
from scheduler.analysis.node_verdicts import Group
from scheduler.engine.engine import Engine
from scheduler.kube.pacing import paced
from scheduler.model import figures
from scheduler.model.record import PodRecord
from scheduler.server.page.gauges import Json
from scheduler.server.page.source import Source

_MOST_GROUPS = 12
_NAMES_IN_A_GROUP = 6
_LEADING_NODES = 5
_MOST_CHOICES = 100


async def pod_panel(source: Source, key: str) -> Json | None:
    pods = source.cluster.pods
    if "/" not in key and source.prefix:
        key = source.prefix + key
    elif "/" not in key:
        keys = sorted([each async for each in paced(list(pods)) if each.endswith(f"/{key}")])
        if keys[1:]:
            return {"choices": keys[:_MOST_CHOICES]}
        key = keys[0] if keys else key
    if (record := pods.get(key)) is None:
        return None
    source.follow_nominations()
    # An explanation can take seconds, and the page asks again and again.
    data = source.explained.get((key, record.version, source.cluster.revision)) or _explain(
        source.engine, record
    )
    source.explained[key, record.version, source.cluster.revision] = data
    return data if record.finished else data | {"caveats": [*data["caveats"], *source.caveats]}


def _explain(engine: Engine, pod: PodRecord) -> Json:
    told = explain(engine, pod)
    leaders = [each for each in told.nodes[:_LEADING_NODES] if each.feasible]
    data: Json = msgspec.to_builtins(msgspec.structs.replace(told, nodes=leaders, groups=[]))
    for shown, suggestion in zip(data["suggestions"], told.suggestions, strict=True):
        shown["effect"] = wording.effect(suggestion)
    if told.gang:
        data["gang"] |= {
            "requests": figures.requested(told.gang.requests),
            "groups": _refusals(told.gang.groups),
        }
    return data | {
        "title": pod.key,
        "requests": figures.requested(told.requests),
        "groups": _refusals(told.groups),
        "words": {
            "suggestions": wording.over_suggestions(told),
            "scores": wording.over_scores(told, len(leaders)),
            "ties": wording.on_ties(told),
            "refusals": wording.over_refusals(told),
            "blocked": wording.before_blocked_member(told),
        },
    }


def _refusals(groups: list[Group]) -> Json:
    shown = [
        msgspec.to_builtins(each) | {"count": len(each.nodes), "nodes": each.nodes[:_NAMES_IN_A_GROUP]}
        for each in groups[:_MOST_GROUPS]
    ]
    return {"shown": shown, "otherNodes": sum(len(each.nodes) for each in groups[_MOST_GROUPS:])}
