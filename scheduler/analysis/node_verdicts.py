"""An evaluation node by node: every reason or every score, and which refusals are alike."""

from typing import NamedTuple

import msgspec
import numpy as np

from scheduler.cache.columns import Reals
from scheduler.engine.placement.evaluation import Evaluation, Reason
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


class Group(msgspec.Struct):
    """Nodes that fail alike, the nearest miss first. A detail that varies among them names its node."""

    reasons: list[str]
    details: list[str]
    nodes: list[str]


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
    return sorted(verdicts, key=lambda each: (-(each.total or 0), each.name != chosen, each.name))


def refused_nodes(evaluation: Evaluation) -> Misses:
    cluster, distance = evaluation.cluster, _distances(evaluation).tolist()
    names, slots = cluster.slots.names, (cluster.nodes.present & ~evaluation.feasible).nonzero()[0].tolist()
    measured = {check.reason for _, check in evaluation.checks if check.room}
    of_policy = {rule.name for rule, _ in evaluation.checks if rule.scope is not Scope.KUBERNETES}
    everywhere = {check.reason for _, check in evaluation.checks if check.whole_pod}
    verdicts, alike = [], dict[tuple[str, ...], dict[str, list[_Failure]]]()
    for slot in sorted(slots, key=lambda slot: (distance[slot], names[slot])):
        found = _failures(evaluation.reasons(slot), of_policy)
        reasons, details = [each.reason for each in found], [each.detail for each in found]
        verdicts.append(NodeVerdict(names[slot], False, reasons, details, {}, None))
        if own := [each for each in found if each.reason not in everywhere]:
            # Nodes short of different amounts fail alike. Nodes with different taints do not.
            likeness = tuple(each.reason if each.reason in measured else each.detail for each in own)
            alike.setdefault(likeness, {})[names[slot]] = own
    return Misses(verdicts, [_group(each) for each in alike.values()])


def largest_first(groups: list[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: -len(group.nodes))


def _failures(reasons: list[Reason], of_policy: set[str]) -> list[_Failure]:
    # Where the policy keeps nothing back, its check only repeats a plain shortage, and is not to blame.
    plain = {each.detail for each in reasons if each.detail and each.rule not in of_policy}
    kept = (each for each in reasons if not (each.rule in of_policy and each.detail in plain))
    return list(dict.fromkeys(_failure(each, each.rule in of_policy) for each in kept))


def _failure(found: Reason, of_policy: bool) -> _Failure:
    words = found.reason.removeprefix("node(s) ")
    if of_policy:
        # A shortage means little without the budget or pool that it is of.
        return _Failure(found.reason, f"policy: {words}" + (f" ({found.detail})" if found.detail else ""))
    return _Failure(found.reason, found.detail or words)


def _group(failures: dict[str, list[_Failure]]) -> Group:
    nodes, columns = list(failures), list(zip(*failures.values(), strict=True))
    details = [each[0].detail + (f" (on {nodes[0]})" if len(set(each)) > 1 else "") for each in columns]
    return Group([each[0].reason for each in columns], details, nodes)


def _distances(evaluation: Evaluation) -> Reals:
    """Two for each failed check, so that fewer failures come first, and up to one more for its shortfall."""
    distance = np.zeros(evaluation.cluster.slots.size)
    for _, check in evaluation.checks:
        gap: Reals | float = _UNMEASURED_GAP
        if (room := check.room) and room.need > 0:
            gap = np.clip(1 - room.spare / float(room.need), 0, 1)
        distance += check.refused * (2 + gap)
    return distance
