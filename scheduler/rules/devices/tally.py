"""A class's devices counted as a resource of each node. Remote ones are left out, since nodes share them."""

from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Vector
from scheduler.cache.devices.use import Stock
from scheduler.model.devices.asks import Ask, Option
from scheduler.model.devices.classes import class_counted, counted_as
from scheduler.rules.devices.by_node import by_node
from scheduler.rules.devices.reach import local_shelves
from scheduler.rules.devices.selection import selected

_SHIFT = 32


class Tally(NamedTuple):
    total: Vector
    used: Vector
    """Through any class, in part or whole, or by way of the counters that they draw on."""


def tally(cluster: Cluster, class_name: str) -> Tally:
    devices, option = cluster.devices, Option("", class_name)

    def figure(slot: int, stock: Stock) -> tuple[int, float]:
        total = used = 0
        for offer in devices.inventory.offers(local_shelves(cluster, slot)):
            left = stock.counters_left(offer.pool, offer.generation)
            for device in (device for device, error in selected(devices, option, offer) if not error):
                total += 1
                used += device.overdraws(left) or bool(stock.grants(device.id))
        return total << _SHIFT | used, 2 + total / 8

    if class_name not in devices.classes:
        return Tally(cluster.slots.zeros.values, cluster.slots.zeros.values)
    both = by_node(cluster, "tally", [Ask(((option,),))], figure) * cluster.nodes.present
    return Tally(both >> _SHIFT, both & (1 << _SHIFT) - 1)


def tally_of(cluster: Cluster, resource: str) -> Tally | None:
    """For a class's own name, or for an extended resource that one supplies."""
    class_name = class_counted(resource) or cluster.devices.suppliers.get(resource)
    return tally(cluster, class_name) if class_name else None


def class_resources(cluster: Cluster) -> list[str]:
    """Of the classes that some node has devices of."""
    return [counted_as(name) for name in sorted(cluster.devices.classes) if tally(cluster, name).total.any()]
