"""Which nodes can use a piece of storage."""

from scheduler.cache.columns import Mask
from scheduler.cache.nodes import Nodes
from scheduler.model.node import NodeSelectorTerm
from scheduler.model.selectors import Selector
from scheduler.model.storage import Reach
from scheduler.rules.matching import with_any_term

_FEW_NODES = 16


def within(nodes: Nodes, reach: Reach) -> Mask:
    """Not to be written to."""
    return nodes.present if reach is None else with_any_term(nodes, reach)


def locate(nodes: Nodes, reach: Reach) -> list[int]:
    """The slots of the same nodes, at a cost that suits thousands of volumes with one node each."""
    terms = reach.node_selector_terms or () if reach else ()
    if len(terms) == 1 and (few := _few_candidates(nodes, terms[0])) is not None:
        selector = Selector(terms[0].match_expressions)
        return [slot for slot in few if selector.matches(nodes.records[slot].labels)]
    slots: list[int] = within(nodes, reach).nonzero()[0].tolist()
    return slots


def _few_candidates(nodes: Nodes, term: NodeSelectorTerm) -> list[int] | None:
    for requirement in () if term.match_fields else term.match_expressions:
        if requirement.operator == "In":
            by_value = _slots_by_value(nodes, requirement.key)
            groups = [by_value.get(value, ()) for value in set(requirement.values)]
            if sum(map(len, groups)) <= _FEW_NODES:
                return [slot for group in groups for slot in group]
    return None


def _slots_by_value(nodes: Nodes, key: str) -> dict[str, list[int]]:
    def build() -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for slot, node in nodes.records.items():
            if key in node.labels:
                found.setdefault(node.labels[key], []).append(slot)
        return found

    return nodes.memo.get(("slots by", key), build)
