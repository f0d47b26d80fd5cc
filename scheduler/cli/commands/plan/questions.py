"""The questions that `plan` answers: do these fit, can these nodes go, how many more are needed?"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from scheduler.analysis.plan import node_changes
from scheduler.analysis.plan.planner import Placement, Snapshot, Wanted, engine_of, plan
from scheduler.cli import output
from scheduler.cli.commands.plan.report import Added
from scheduler.cli.sources.inputs import Inputs
from scheduler.files.checkers import nearest
from scheduler.files.workloads import WORKLOAD_KINDS
from scheduler.model import figures
from scheduler.model.errors import UserError
from scheduler.model.node import ZONE_LABEL


class Question(NamedTuple):
    pending: bool
    drain: Sequence[str]
    lose_zone: Sequence[str]
    add_nodes_like: str | None


def answer(question: Question, inputs: Inputs, whole: Snapshot) -> tuple[list[Placement], Added | None]:
    nodes = {node.metadata.name: node for node in whole.nodes}
    _note_placed(inputs, nodes)
    snapshot = node_changes.with_pending(whole) if question.pending else whole
    if question.drain or question.lose_zone:
        snapshot = _without(snapshot, question.drain, question.lose_zone)
    elif not (question.pending or any(map(inputs.of_kind, WORKLOAD_KINDS))):
        output.warn("the files hold no pod, and no workload that makes pods")

    if (name := question.add_nodes_like) is not None:
        like = nodes[_known("node", name, nodes)]
        add_ons = node_changes.add_ons(whole, name)
        with output.progress("Trying numbers of nodes") as advance:
            count, placements = node_changes.fewest_added(snapshot, like, add_ons, advance)
        return placements, Added(name, count)
    # How many pods a DaemonSet has is not known yet.
    total = len(snapshot.wanted) if all(isinstance(each, Wanted) for each in snapshot.wanted) else None
    with output.progress("Placing pods", total) as advance:
        return plan(engine_of(snapshot), snapshot.wanted, advance), None


def _known(noun: str, name: str, names: Collection[str]) -> str:
    if name not in names:
        match = nearest(name, names)
        raise UserError(f"there is no {noun} {name!r}" + (f". Did you mean {match}?" if match else ""))
    return name


def _note_placed(inputs: Inputs, nodes: Collection[str]) -> None:
    placed = [each for each in inputs.of_kind("Pod") if each.body["spec"].get("nodeName") and not each.stored]
    for each in placed:
        if (name := each.body["spec"]["nodeName"]) not in nodes:
            raise UserError(f"{each}: spec.nodeName: there is no node {name!r}")
    if placed:
        output.note(f"Taking {figures.count(len(placed), 'pod')} with a nodeName to be running there already")


def _without(snapshot: Snapshot, drain: Sequence[str], zones: Sequence[str]) -> Snapshot:
    zone_of = {node.metadata.name: node.metadata.labels.get(ZONE_LABEL, "") for node in snapshot.nodes}
    drained = {_known("node", name, zone_of) for name in drain}
    lost_zones = {_known("zone", zone, set(zone_of.values()) - {""}) for zone in zones}
    for budget in node_changes.blocking_budgets(snapshot, drained):
        output.warn(f"PodDisruptionBudget {budget} allows no disruption now, so a drain would wait for it")
    after = node_changes.without_nodes(
        snapshot, drained, {name for name in zone_of if zone_of[name] in lost_zones}
    )
    bare = [
        each.pod.key
        for each in after.wanted
        if isinstance(each, Wanted) and each.moved_from and not each.pod.owner
    ]
    if bare:
        others = f" and {figures.count(len(bare) - 1, 'other')}" if bare[1:] else ""
        output.warn(f"no controller would create {bare[0]}{others} again")
    return after
