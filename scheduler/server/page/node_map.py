"""The map: every node's load, in groups and in order. It reads columns, and never walks the placed pods."""

from collections.abc import Callable, Collection
from functools import cache, partial
from typing import NamedTuple

from scheduler.analysis.overview import loads
from scheduler.cache.cluster import Cluster
from scheduler.model import figures
from scheduler.model.node import HOSTNAME_LABEL, ZONE_LABEL
from scheduler.model.quantity import CPU
from scheduler.server.page.gauges import Json, label_of
from scheduler.server.page.names import short_names

AT_RISK = "memory at risk"
_MOST_GROUPS = 500
_FEW_GROUPS = 50
_MOST_NAMED_TILES = 48
# Not a valid label key, so it cannot be taken for one.
_BY_POOL = "(pool)"


class MapChoice(NamedTuple):
    resource: str = ""
    measure: str = ""
    group: str = ""
    sort: str = ""


def states_of(cluster: Cluster) -> dict[int, list[str]]:
    """For each node, what is wrong with it."""
    at_risk = loads.memory_at_risk(cluster).tolist()
    return {
        slot: ["not ready"] * node.not_ready + [AT_RISK] * at_risk[slot] + ["cordoned"] * node.cordoned
        for slot, node in cluster.nodes.records.items()
    }


def node_map(cluster: Cluster, choice: MapChoice, only: Collection[int] | None) -> Json:
    resource = choice.resource if choice.resource in loads.node_resources(cluster) else CPU
    measure = "limits" if choice.measure == "limits" else "requests"
    groupings = _groupings(cluster)
    key = choice.group if choice.group in groupings else ""
    columns = loads.load_columns(cluster, resource)
    amounts, wholes, states = columns[measure].tolist(), columns["allocatable"].tolist(), states_of(cluster)
    slots = [slot for slot in loads.slots_by_name(cluster) if only is None or slot in only]
    if choice.sort:
        slots.sort(key=lambda slot: -_load(amounts[slot], wholes[slot]))
    names = [cluster.nodes.records[slot].name for slot in slots]
    short = dict(zip(slots, short_names(names), strict=True)) if len(slots) <= _MOST_NAMED_TILES else {}
    tile = cache(partial(_tile, resource))

    def group(title: str, members: list[int]) -> Json:
        full = figures.percent(sum(amounts[slot] for slot in members), sum(wholes[slot] for slot in members))
        return {
            "title": title,
            "caption": " · ".join(filter(None, [figures.count(len(members), "node"), full])),
            "nodes": [
                [cluster.slots.names[slot], short.get(slot), states[slot], *tile(amounts[slot], wholes[slot])]
                for slot in members
            ],
        }

    return {
        "resource": resource,
        "measure": measure,
        "what": f"{label_of(resource)} {measure}",
        "groupings": groupings,
        "group": key,
        "groups": [group(*each) for each in _grouped(cluster, key, slots)],
    }


def _load(amount: int, whole: int) -> float:
    return amount / whole if whole else float("inf") if amount else -1


def _tile(resource: str, amount: int, whole: int) -> tuple[str, str, str]:
    load = _load(amount, whole)
    level = (
        "none" if load < 0 else "far" if load > 1.5 else "over" if load > 1 else str(-(-amount * 5 // whole))
    )
    return level, figures.out_of(resource, amount, whole), figures.percent(amount, whole)


def _grouped(cluster: Cluster, key: str, slots: list[int]) -> list[tuple[str, list[int]]]:
    records = cluster.nodes.records
    value_of: Callable[[int], str | None] = (
        loads.pool_names(cluster).get if key == _BY_POOL else lambda slot: records[slot].labels.get(key)
    )
    groups: dict[str | None, list[int]] = {}
    for slot in slots:
        groups.setdefault(value_of(slot), []).append(slot)
    order = sorted(groups, key=lambda value: (value is None, figures.by_number(value or "")))
    titles = {None: "(none)" if key else "All nodes", "": "(empty)"}
    return [(titles.get(value) or str(value), groups[value]) for value in order]


def _groupings(cluster: Cluster) -> list[str]:
    """The label keys that sort the nodes into a few groups."""

    def build() -> list[str]:
        values: dict[str, list[str]] = {}
        for node in cluster.nodes.records.values():
            for key, value in node.labels.items():
                values.setdefault(key, []).append(value)
        nodes = len(cluster.nodes)
        most = min(max(_FEW_GROUPS, nodes // 4), _MOST_GROUPS)
        groups = {key: len(set(each)) + (len(each) < nodes) for key, each in values.items()}
        keys = sorted(
            key
            for key, count in groups.items()
            if key == ZONE_LABEL or (1 < count <= most and key != HOSTNAME_LABEL)
        )
        return [_BY_POOL, *keys] if cluster.policy.node_pools else keys

    return cluster.nodes.memo.get("groupings", build)
