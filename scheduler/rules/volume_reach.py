"""Which nodes can use a piece of storage."""

import numpy as np

from scheduler.cache.columns import Mask
from scheduler.cache.nodes import Nodes
from scheduler.cache.storage_places import Where
from scheduler.model.volumes_storage import Label, Reach
from scheduler.rules.matching import with_any_term


def within(nodes: Nodes, reach: Reach) -> Mask:
    """Not to be written to."""
    if reach is None:
        return nodes.present
    if isinstance(reach, Label):
        return nodes.label(reach.key).among((reach.value,))
    return with_any_term(nodes, reach)


def locate(nodes: Nodes, reach: Reach) -> Where:
    """The same nodes as an index, at a cost that suits thousands of volumes with one node each."""
    if not isinstance(reach, Label):
        return within(nodes, reach)

    def slots_by_value() -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for slot, node in nodes.records.items():
            if reach.key in node.labels:
                found.setdefault(node.labels[reach.key], []).append(slot)
        return found

    return np.array(nodes.memo.get(("slots by", reach.key), slots_by_value).get(reach.value, ()), np.int64)
