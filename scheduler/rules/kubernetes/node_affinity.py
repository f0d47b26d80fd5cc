"""`nodeSelector` and node affinity."""

from collections.abc import Iterator

import numpy as np

from scheduler.cache.changes import Change
from scheduler.cache.columns import Mask, Vector
from scheduler.model.node import NodeSelector
from scheduler.rules.matching import named, selected_by, with_term
from scheduler.rules.rule import Attempt, Check, Filter, Score, Scores, scaled_to_best

REASON = "node(s) didn't match Pod's node affinity/selector"
NOT_NAMED_REASON = "node(s) didn't satisfy plugin(s) [NodeAffinity]"
CONFLICT_REASON = "pod affinity terms conflict"


def name_checks(attempt: Attempt) -> Iterator[Check]:
    """When every term names its nodes, as a DaemonSet's does, the others are refused before any filter."""
    required = attempt.pod.shape.constraints.required_nodes
    names = _pinned_names(required) if required else None
    if names:
        # A nominated node is put to the filters whatever its name.
        hold = attempt.cluster.holds.get(attempt.pod)
        refused = ~named(attempt.cluster.nodes, names | {hold.node} if hold else names)
        yield Check(refused, NOT_NAMED_REASON, lambda _: f"is not {' or '.join(sorted(names))}")
    elif names is not None:
        yield Check.of_pod(attempt, CONFLICT_REASON)


def checks(attempt: Attempt) -> Iterator[Check]:
    nodes, shape = attempt.cluster.nodes, attempt.pod.shape

    def detail(slot: int) -> str:
        labels = nodes.records[slot].labels
        missing = [
            f"{key}={value}" for key, value in shape.spec.node_selector.items() if labels.get(key) != value
        ]
        return (
            f"lacks label {', '.join(missing)}"
            if missing
            else "matches no term of the required node affinity"
        )

    if shape.spec.node_selector or shape.constraints.required_nodes:
        yield Check(~selected_by(nodes, shape), REASON, detail)


def scores(attempt: Attempt, feasible: Mask) -> Scores | None:
    nodes, preferred = attempt.cluster.nodes, attempt.pod.shape.constraints.preferred_nodes
    if not preferred:
        return None

    def weights() -> Vector:
        total = np.zeros(nodes.slots.size, np.int64)
        for each in preferred:
            total += with_term(nodes, each.preference) * each.weight
        return total

    return scaled_to_best(nodes.memo.get(("preferred", preferred), weights), feasible)


def _pinned_names(required: NodeSelector) -> frozenset[str] | None:
    names: frozenset[str] = frozenset()
    for term in required.node_selector_terms or ():
        pins = [
            frozenset(each.values)
            for each in term.match_fields
            if (each.key, each.operator) == ("metadata.name", "In")
        ]
        if not pins:
            return None
        names |= frozenset.intersection(*pins)
    return names if required.node_selector_terms else None


NAME_FILTER = Filter("NodeAffinity", name_checks, Change.NOTHING, node_local=True)
FILTER = Filter("NodeAffinity", checks, Change.NODE_LABELS, node_local=True)
SCORE = Score("NodeAffinity", scores, 2)
