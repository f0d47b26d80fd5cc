"""A plan as data, and for people."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from scheduler.analysis.caveats import on_reported_waits
from scheduler.analysis.plan.planner import Placement
from scheduler.cli import output
from scheduler.model import figures
from scheduler.model.meta import Body

# What follows this in a scheduler's message is about preemption, and rarely the point.
_PREEMPTION_TAIL = " no new claims to deallocate, preemption: "
_NODES_SHOWN = 4


class Added(NamedTuple):
    like: str
    nodes: int


def as_data(placements: Sequence[Placement], added: Added | None, caveats: Sequence[str]) -> Body:
    pods = [
        {
            "namespace": each.pod.namespace,
            "name": each.pod.name,
            "node": each.node,
            "message": each.message,
            "reason": each.reason or None,
            "workload": each.workload,
            "movedFrom": each.moved_from or None,
            "preemptedBy": each.preempted_by or None,
        }
        for each in placements
    ]
    return {
        "pods": pods,
        "addedNodes": added and {"like": added.like, "count": added.nodes},
        "caveats": [*_contradictions(placements, added), *caveats],
    }


def show(
    placements: Sequence[Placement], added: Added | None, caveats: Sequence[str], *, each_pod: bool
) -> None:
    if placements:
        (_pods if each_pod else _workloads)(placements)
        output.line()
    waiting = [each for each in placements if each.node is None]
    _refusals(waiting)
    for each in placements:
        if each.preempted_by:
            output.line(
                f"{each.pod.key} is preempted from {each.moved_from} by {each.preempted_by}.", colour="yellow"
            )
    if added and added.nodes:
        output.line(f"Add {figures.count(added.nodes, 'node')} like {added.like}.", bold=True)
    elif added:
        output.line(
            f"More nodes like {added.like} would not help." if waiting else "No more nodes are needed.",
            bold=True,
        )
    contradictions = _contradictions(placements, added)
    colour = "red" if waiting else "yellow" if contradictions else "green"
    output.line(_verdict(len(placements), len(waiting)), colour=colour)
    output.caveats([*contradictions, *caveats])


def _contradictions(placements: Sequence[Placement], added: Added | None) -> list[str]:
    """New nodes are meant to place what the scheduler could not."""
    return [] if added and added.nodes else on_reported_waits([each.pod for each in placements if each.node])


def _verdict(pods: int, waiting: int) -> str:
    if waiting:
        return f"{waiting:,} of {figures.count(pods, 'pod')} {'does' if waiting == 1 else 'do'} not fit."
    return {0: "No pod needs a node.", 1: "The pod fits."}.get(pods, f"All {pods:,} pods fit.")


def _pods(placements: Sequence[Placement]) -> None:
    moves = any(each.moved_from for each in placements)
    rows = (
        [
            each.pod.namespace,
            each.pod.name,
            *([each.moved_from or "<new>"] if moves else []),
            each.node or "<none>",
        ]
        for each in placements
    )
    output.table(["NAMESPACE", "POD", *(["FROM"] if moves else []), "NODE"], rows)


def _workloads(placements: Sequence[Placement]) -> None:
    groups: dict[tuple[str, str], Counter[str | None]] = defaultdict(Counter)
    for each in placements:
        groups[each.pod.namespace, each.workload][each.node] += 1
    rows = []
    for (namespace, workload), counts in groups.items():
        nodes = sorted((node, count) for node, count in counts.items() if node)
        listed = [node if count == 1 else f"{node} ({count})" for node, count in nodes[:_NODES_SHOWN]]
        if len(nodes) > _NODES_SHOWN:
            listed.append(f"and {len(nodes) - _NODES_SHOWN:,} more")
        placed = f"{counts.total() - counts[None]}/{counts.total()}"
        rows.append([namespace, workload, placed, ", ".join(listed) or "<none>"])
    output.table(["NAMESPACE", "WORKLOAD", "PLACED", "NODES"], rows)


def _refusals(waiting: Sequence[Placement]) -> None:
    groups: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for each in waiting:
        groups[each.pod.namespace, each.workload, _brief(each.message)].append(each.pod.key)
    for (_, workload, message), keys in groups.items():
        output.line(keys[0] + (f" and {len(keys) - 1:,} more of {workload}:" if keys[1:] else ":"), bold=True)
        output.line(f"  {message}")
    if groups:
        output.line()


def _brief(message: str) -> str:
    """Drops the sentence on preemption and keeps any after it."""
    reasons, _, tail = message.partition(_PREEMPTION_TAIL)
    return f"{reasons} {tail.partition('. ')[2]}".rstrip()
