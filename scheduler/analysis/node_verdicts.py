"""An evaluation node by node: every reason or every score, and which refusals are alike."""

from typing import NamedTuple

import msgspec
import numpy as np

from scheduler.cache.columns import Reals
from scheduler.engine.placement.evaluation import Evaluation, Reason
from scheduler.model.figures import by_number
from scheduler.rules.devices.filter import FILTER as DEVICES
from scheduler.rules.rule import Scope

# How far a node is from passing a check that has no figures, where 1 is having none of what is needed.
_UNMEASURED_GAP = 0.5


class NodeVerdict(msgspec.Struct):
    name: str
    feasible: bool
    reasons: list[str]
    """In kube-scheduler's words."""
    details: list[str]
    """One for each reason, with this node's figures."""
    scores: dict[str, int]
    total: int | None


class Group(msgspec.Struct, rename="camel"):
    """Nodes that fail alike, the nearest miss first."""

    reasons: list[str]
    details: list[str]
    nodes: list[str]
    figures_of: str | None
    """The node that the details are of, if they differ among the nodes."""


class Misses(NamedTuple):
    nodes: list[NodeVerdict]
    groups: list[Group]
    """Like the nodes, the nearest first. They leave out what refuses the pod as a whole."""


class _Failure(NamedTuple):
    reason: str
    detail: str


def feasible_nodes(evaluation: Evaluation, chosen: str | None) -> list[NodeVerdict]:
    """By falling total. The chosen node leads those that tie with it."""
    if not evaluation.fits:
        return []
    slots, names = evaluation.feasible.nonzero()[0], evaluation.cluster.slots.names
    columns = {
        rule: np.broadcast_to(scores, evaluation.feasible.shape)[slots].astype(np.int64).tolist()
        for rule, scores in evaluation.scores().items()
    }
    verdicts = [
        NodeVerdict(names[slot], True, [], [], dict(zip(columns, row, strict=True)), sum(row))
        for slot, *row in zip(slots.tolist(), *columns.values(), strict=True)
    ]
    return sorted(verdicts, key=lambda each: (-(each.total or 0), each.name != chosen, by_number(each.name)))


def refused_nodes(evaluation: Evaluation) -> Misses:
    cluster, distance = evaluation.cluster, _distances(evaluation).tolist()
    names, slots = cluster.slots.names, (cluster.nodes.present & ~evaluation.feasible).nonzero()[0].tolist()
    # Nodes lack devices for different causes, which only the details tell.
    measured = {check.reason for rule, check in evaluation.checks if check.room and rule is not DEVICES}
    scopes = {rule.name: rule.scope for rule, _ in evaluation.checks}
    everywhere = {check.reason for _, check in evaluation.checks if check.whole_pod}
    verdicts, alike = [], dict[tuple[str, ...], dict[str, list[_Failure]]]()
    for slot in sorted(slots, key=lambda slot: (distance[slot], by_number(names[slot]))):
        found = _failures(evaluation.reasons(slot), scopes)
        reasons, details = [each.reason for each in found], [each.detail for each in found]
        verdicts.append(NodeVerdict(names[slot], False, reasons, details, {}, None))
        if own := [each for each in found if each.reason not in everywhere]:
            # Nodes short of different amounts fail alike. Nodes with different taints do not.
            likeness = tuple(each.reason if each.reason in measured else each.detail for each in own)
            alike.setdefault(likeness, {})[names[slot]] = own
    return Misses(verdicts, [_group(each) for each in alike.values()])


def largest_first(groups: list[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: -len(group.nodes))


def _failures(reasons: list[Reason], scopes: dict[str, Scope]) -> list[_Failure]:
    # Where a pool keeps nothing back, its check only repeats a plain shortage, and is not to blame.
    # A budget with the same figures is: it would refuse the pod on a new node too.
    plain = {each.detail for each in reasons if each.detail and scopes[each.rule] is Scope.KUBERNETES}
    kept = (each for each in reasons if not (scopes[each.rule] is Scope.POLICY and each.detail in plain))
    return list(dict.fromkeys(_failure(each, scopes[each.rule] is not Scope.KUBERNETES) for each in kept))


def _failure(found: Reason, of_policy: bool) -> _Failure:
    words = found.reason.removeprefix("node(s) ")
    if of_policy:
        # A shortage means little without the budget or pool that it is of.
        return _Failure(found.reason, f"policy: {words}" + (f" ({found.detail})" if found.detail else ""))
    return _Failure(found.reason, found.detail or words)


def _group(failures: dict[str, list[_Failure]]) -> Group:
    nodes, first = list(failures), next(iter(failures.values()))
    varies = any(each != first for each in failures.values())
    reasons, details = [each.reason for each in first], [each.detail for each in first]
    return Group(reasons, details, nodes, nodes[0] if varies else None)


def _distances(evaluation: Evaluation) -> Reals:
    """Two for each failed check, so that fewer failures come first, and up to one more for its shortfall."""
    distance = np.zeros(evaluation.cluster.slots.size)
    for rule, check in evaluation.checks:
        gap: Reals | float = _UNMEASURED_GAP
        if rule is DEVICES and check.hopeless is not None:
            gap = np.where(check.hopeless, 1, _UNMEASURED_GAP)
        elif (room := check.room) and room.need > 0:
            gap = np.clip(1 - room.spare / float(room.need), 0, 1)
        distance += check.refused * (2 + gap)
    return distance
