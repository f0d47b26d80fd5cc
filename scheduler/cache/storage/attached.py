"""Which volumes each node has attached, and how many more each of its CSI drivers can take."""

import numpy as np

from scheduler.cache.columns import Mask, Vector, bump
from scheduler.cache.nodes import Nodes
from scheduler.cache.storage.places import PlaceCounts, add_under, by_name
from scheduler.model.volumes import Attachable

UNLIMITED = 2**40


class Attached:
    """Nodes go by name here, since a CSINode or a VolumeAttachment gives a node no slot."""

    def __init__(self) -> None:
        self.mounts: dict[Attachable, dict[str, int]] = {}
        """How often the pods of each node use each volume."""
        self.attachments: dict[tuple[Attachable, str], int] = {}
        self.used: dict[str, PlaceCounts[str]] = {}
        """By driver, each node's distinct volumes, mounted or attached."""
        self.limits: dict[str, PlaceCounts[str]] = {}
        """By driver, each node's limit less `UNLIMITED`, so that a node with no limit needs no entry."""
        self.migrated: dict[str, PlaceCounts[str]] = {}
        """By in-tree plugin, the nodes on which a CSI driver does its work."""

    def mount(self, volume: Attachable, node: str, amount: int) -> None:
        before = self.holders(volume, node)
        nodes = self.mounts.setdefault(volume, {})
        bump(nodes, node, amount)
        if not nodes:
            del self.mounts[volume]
        self._recount(volume, node, before)

    def attach(self, volume: Attachable, node: str, amount: int) -> None:
        before = self.holders(volume, node)
        bump(self.attachments, (volume, node), amount)
        self._recount(volume, node, before)

    def limit(self, driver: str, node: str, most: int, sign: int) -> None:
        add_under(self.limits, driver, node, sign * (most - UNLIMITED))

    def migrate(self, plugin: str, node: str, sign: int) -> None:
        add_under(self.migrated, plugin, node, sign)

    def migrated_nodes(self, nodes: Nodes, plugin: str) -> Mask:
        return self.migrated[plugin].vector(nodes, by_name) > 0

    def holders(self, volume: Attachable, node: str) -> int:
        return self.mounts.get(volume, {}).get(node, 0) + self.attachments.get((volume, node), 0)

    def limit_column(self, nodes: Nodes, driver: str) -> Vector:
        return self.limits[driver].vector(nodes, by_name) + UNLIMITED

    def used_column(self, nodes: Nodes, driver: str) -> Vector:
        used = self.used.get(driver)
        return used.vector(nodes, by_name) if used else np.zeros(nodes.slots.size, np.int64)

    def _recount(self, volume: Attachable, node: str, before: int) -> None:
        if change := bool(self.holders(volume, node)) - bool(before):
            add_under(self.used, volume.driver, node, change)
