"""Find: the nodes, pods, gangs and budgets that some text stands for."""

import heapq
from dataclasses import dataclass, field

from scheduler.analysis.overview import loads
from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import gang_key
from scheduler.kube.pacing import paced
from scheduler.model.figures import by_number
from scheduler.model.record import PodRecord
from scheduler.model.selectors import Labels
from scheduler.server.page.gauges import Json, name_of
from scheduler.server.page.node_map import states_of
from scheduler.server.page.waiting import reported_reason

_HITS_OF_A_KIND = 6
_PODS_IN_A_TURN = 1000


@dataclass
class Found:
    text: str
    nodes: dict[int, str] = field(default_factory=dict)
    """By slot, with what matched if not the name. The same goes for `pods`."""
    pods: dict[PodRecord, str] = field(default_factory=dict)
    budgets: set[str] = field(default_factory=set)

    @property
    def slots(self) -> set[int]:
        """The map keeps the nodes of the pods that were found too."""
        return self.nodes.keys() | {pod.slot for pod in self.pods}

    @property
    def gangs(self) -> set[str | None]:
        return {gang_key(pod) for pod in self.pods}


async def find(cluster: Cluster, text: str, prefix: str) -> Found:
    """`text` is in lower case. Pods are looked for only under `prefix`."""
    found, pods = Found(text), list(cluster.pods.values())
    # Replicas share their labels, which are kept here so that no id is used twice.
    by_labels: dict[int, tuple[Labels, str]] = {}
    async for start in paced(range(0, len(pods), _PODS_IN_A_TURN)):
        for pod in pods[start : start + _PODS_IN_A_TURN]:
            if not pod.key.startswith(prefix):
                continue
            if id(pod.labels) not in by_labels:
                by_labels[id(pod.labels)] = pod.labels, _matching_label(pod.labels, text)
            if text in pod.key:
                found.pods[pod] = ""
            elif why := by_labels[id(pod.labels)][1] or ("" if pod.placed else _matching_wait(pod, text)):
                found.pods[pod] = why
    labels = cluster.nodes.memo.get("searchable", lambda: _searchable(cluster))
    for slot, states in states_of(cluster).items():
        node = cluster.nodes.records[slot]
        if text in node.name:
            found.nodes[slot] = ""
        elif text in labels[slot]:
            found.nodes[slot] = _matching_label(node.labels, text)
        elif why := next((each for each in states if text in each), ""):
            found.nodes[slot] = why
    limits = loads.shared_limits(cluster)
    found.budgets = {
        name_of(each) for each in limits if text in f"budget {name_of(each)} {each.resource}".lower()
    }
    return found


def _searchable(cluster: Cluster) -> dict[int, str]:
    return {
        slot: "\n".join(map("=".join, node.labels.items())).lower()
        for slot, node in cluster.nodes.records.items()
    }


def _matching_label(labels: Labels, text: str) -> str:
    return next((pair for pair in map("=".join, labels.items()) if text in pair.lower()), "")


def _matching_wait(pod: PodRecord, text: str) -> str:
    reason = reported_reason(pod)
    said = f"{gang_key(pod) or ''} {reason} {pod.unscheduled.message if pod.unscheduled else ''}"
    return (reason or "gang") if text in said.lower() else ""


def hits(cluster: Cluster, found: Found) -> Json:
    """A few of each kind to open: whole names first, then parts of names, and waiting pods before others."""

    def closeness(name: str) -> int:
        return (
            0
            if found.text in (name.lower(), name.partition("/")[2])
            else 1
            if found.text in name.lower()
            else 2
        )

    def where(pod: PodRecord) -> str:
        return (
            f"on {cluster.node_of(pod)}" if pod.placed else pod.phase.lower() if pod.finished else "waiting"
        )

    names = cluster.slots.names
    slots = [slot for slot in loads.slots_by_name(cluster) if slot in found.nodes]
    slots = heapq.nsmallest(_HITS_OF_A_KIND, slots, key=lambda slot: closeness(names[slot]))
    pods = heapq.nsmallest(
        _HITS_OF_A_KIND,
        found.pods,
        key=lambda pod: (closeness(pod.key), pod.finished, pod.placed, len(pod.key), pod.key),
    )
    budgets = sorted(found.budgets, key=lambda name: (closeness(name), by_number(name)))[:_HITS_OF_A_KIND]
    rows = [
        *({"kind": "budget", "name": name, "note": ""} for name in budgets),
        *({"kind": "node", "name": names[slot], "note": found.nodes[slot]} for slot in slots),
        *(
            {"kind": "pod", "name": pod.key, "note": ", ".join(filter(None, [where(pod), found.pods[pod]]))}
            for pod in pods
        ),
    ]
    rows.sort(key=lambda row: closeness(row["name"]))
    return {"rows": rows, "more": len(found.nodes) + len(found.pods) + len(found.budgets) - len(rows)}
