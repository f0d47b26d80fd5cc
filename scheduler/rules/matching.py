"""Selectors and tolerations matched against every node at once."""

import numpy as np

from scheduler.cache.columns import Mask
from scheduler.cache.nodes import Nodes
from scheduler.model.node import BLOCKING_EFFECTS, NodeSelector, NodeSelectorTerm, Taint
from scheduler.model.selectors import Requirement, Selector
from scheduler.model.shape import Shape


def with_labels(nodes: Nodes, selector: Selector) -> Mask:
    mask = nodes.present.copy()
    for requirement in selector.requirements:
        mask &= _meeting(nodes, requirement)
    return mask


def with_term(nodes: Nodes, term: NodeSelectorTerm) -> Mask:
    if not (term.match_expressions or term.match_fields):
        return np.zeros_like(nodes.present)
    mask = with_labels(nodes, Selector(term.match_expressions))
    for field in term.match_fields:
        if field.key != "metadata.name" or field.operator not in ("In", "NotIn") or len(field.values) != 1:
            return np.zeros_like(mask)
        mask &= named(nodes, field.values) == (field.operator == "In")
    return mask


def with_any_term(nodes: Nodes, selector: NodeSelector) -> Mask:
    mask = np.zeros_like(nodes.present)
    for term in selector.node_selector_terms or ():
        mask |= with_term(nodes, term)
    return mask


def named(nodes: Nodes, names: tuple[str, ...] | frozenset[str]) -> Mask:
    mask = np.zeros_like(nodes.present)
    mask[[slot for name in names if (slot := nodes.slot_of(name)) is not None]] = True
    return mask


def selected_by(nodes: Nodes, shape: Shape) -> Mask:
    """The nodes that meet both the `nodeSelector` and the required node affinity."""

    def build() -> Mask:
        mask = with_labels(nodes, Selector.equal_to(shape.spec.node_selector))
        required = shape.constraints.required_nodes
        return mask if required is None else mask & with_any_term(nodes, required)

    return nodes.memo.get(("selected", shape.selection_key), build)


def untolerated(shape: Shape, taints: tuple[Taint, ...]) -> list[Taint]:
    tolerations = shape.spec.tolerations
    return [taint for taint in taints if not any(each.tolerates(taint) for each in tolerations)]


def blocking(shape: Shape, taints: tuple[Taint, ...]) -> list[Taint]:
    return [each for each in untolerated(shape, taints) if each.effect in BLOCKING_EFFECTS]


def tainted_against(nodes: Nodes, shape: Shape) -> Mask:
    return nodes.memo.get(
        ("tainted", shape.tolerations_key),
        lambda: nodes.taints.apply(lambda taints: len(blocking(shape, taints))) > 0,
    )


def _meeting(nodes: Nodes, requirement: Requirement) -> Mask:
    label = nodes.label(requirement.key)
    match requirement.operator:
        case "In":
            return label.among(requirement.values)
        case "NotIn":
            return ~label.among(requirement.values)
        case "Exists":
            return label.numbers > 0
        case "DoesNotExist":
            return label.numbers < 1
    return label.apply(requirement.admits) > 0
