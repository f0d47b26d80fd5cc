"""Which devices each node reaches."""

from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask, Vector
from scheduler.cache.devices.inventory import Offer
from scheduler.cache.memo import Memo
from scheduler.model.devices.slices import Reach, Shelf
from scheduler.model.node import NodeSelector
from scheduler.rules.matching import with_any_term


class Neighbourhoods(NamedTuple):
    """Nodes that reach the same remote shelves are in one."""

    numbers: Vector
    reaches: list[tuple[Reach, ...]]
    """By number."""


def neighbourhoods(cluster: Cluster) -> Neighbourhoods:
    def build() -> Neighbourhoods:
        of_slot: list[tuple[int, ...]] = [()] * cluster.slots.size
        for index, reach in enumerate(remote):
            assert not isinstance(reach, str)
            for slot in reached(cluster, reach).nonzero()[0].tolist():
                of_slot[slot] += (index,)
        numbers: dict[tuple[int, ...], int] = {}
        column = np.array([numbers.setdefault(each, len(numbers)) for each in of_slot], np.int64)
        return Neighbourhoods(column, [tuple(remote[index] for index in each) for each in numbers])

    inventory = cluster.devices.inventory
    remote = list(inventory.remote)
    return cluster.nodes.memo.get("neighbourhoods", lambda: Memo(1)).get(inventory.stamps.remote_offer, build)


def reached(cluster: Cluster, selector: NodeSelector | None) -> Mask:
    return cluster.nodes.present if selector is None else with_any_term(cluster.nodes, selector)


def local_shelves(cluster: Cluster, slot: int) -> list[Shelf]:
    return cluster.devices.inventory.local.get(cluster.slots.names[slot], [])


def remote_shelves(cluster: Cluster, reaches: tuple[Reach, ...]) -> list[Shelf]:
    return [shelf for reach in reaches for shelf in cluster.devices.inventory.remote[reach]]


def offers_on(cluster: Cluster, slot: int) -> list[Offer]:
    inventory, shelves = cluster.devices.inventory, local_shelves(cluster, slot)
    if inventory.remote:
        numbers, reaches = neighbourhoods(cluster)
        shelves = shelves + remote_shelves(cluster, reaches[numbers[slot]])
    return inventory.offers(shelves)
