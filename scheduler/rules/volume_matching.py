"""Finds, on every node at once, a volume or a provisioner for each claim that waits for its pod."""

from collections.abc import Iterator
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask, Vector
from scheduler.cache.storage import Promise
from scheduler.cache.storage_supply import Stock
from scheduler.model.volumes_storage import Label, PersistentVolume, PersistentVolumeClaim
from scheduler.rules.matching import named
from scheduler.rules.volume_reach import locate, within


class _Lot(NamedTuple):
    """A stock, and which of the pod's claims select its volumes."""

    stock: Stock
    selected_by: frozenset[str]


class Matching:
    """Smaller claims choose first, and each takes the smallest volume that serves it."""

    def __init__(self, cluster: Cluster, claims: list[PersistentVolumeClaim]) -> None:
        self._cluster, self._nodes, self._storage = cluster, cluster.nodes, cluster.storage
        self.unmet: dict[str, Mask] = {}
        """By claim, the nodes where it is the first to find neither a volume nor a provisioner."""
        self.short_of_space: dict[str, Mask] = {}
        self._claims = claims
        self._sources: dict[str, list[tuple[PersistentVolume | Stock, Mask]]] = {}
        self._lots: dict[str, list[_Lot]] = {}
        self._left: dict[Stock, Vector] = {}
        self._open = self._nodes.present
        pins = {claim.metadata.key: node for claim in claims if (node := self._pinned_to(claim)) is not None}
        for key, node in pins.items():
            self._refuse(self.unmet, key, ~named(self._nodes, (node,)))
        pinned = [claim for claim in claims if claim.metadata.key in pins]
        for claim in pinned:
            self._provision(claim, self._nodes.present)
        others = [claim for claim in claims if claim.metadata.key not in pins]
        for claim in sorted(others, key=lambda each: each.wanted.size):
            self._match(claim)

    def promises(self, slot: int) -> Iterator[Promise]:
        """For a node on which every claim is met."""
        taken: set[str] = set()
        for claim in self._claims:
            key, uid = claim.metadata.key, claim.metadata.uid
            source = next((each for each, where in self._sources.get(key, ()) if where[slot]), None)
            if source is None:
                yield Promise(key, uid, node=self._cluster.slots.names[slot])
                continue
            volumes = self._reachable(source, slot) if isinstance(source, Stock) else [source]
            name = next(each.metadata.name for each in volumes if each.metadata.name not in taken)
            taken.add(name)
            yield Promise(key, uid, volume=name)

    def _pinned_to(self, claim: PersistentVolumeClaim) -> str | None:
        promise = self._storage.promise_to(claim)
        return promise.node or None if promise else claim.selected_node

    def _refuse(self, refusals: dict[str, Mask], key: str, nodes: Mask) -> None:
        refused = nodes & self._open
        refusals[key] = refusals[key] | refused if key in refusals else refused
        self._open = self._open & ~refused

    def _match(self, claim: PersistentVolumeClaim) -> None:
        key, storage = claim.metadata.key, self._storage
        sources = self._sources[key] = []
        unmatched = self._nodes.present
        promise = storage.promise_to(claim)
        own = storage.volumes.get(promise.volume) if promise else storage.set_aside_for(claim)
        if own and (own.available or own.is_for(claim)):
            sources.append((own, within(self._nodes, own.reach)))
            unmatched = ~sources[0][1]
        if promise:
            # Another pod is binding it to that volume, so it will get no other.
            self._refuse(self.unmet, key, unmatched)
            return
        wanted = claim.wanted
        for stock, selected_by in () if own else self._lots_of(claim.class_name):
            if key in selected_by and stock.offer.serves(wanted):
                left = self._left[stock] if stock in self._left else stock.counts.vector(self._nodes, locate)
                where = unmatched & (left > 0)
                self._left[stock], unmatched = left - where, unmatched & ~where
                sources.append((stock, where))
        self._provision(claim, unmatched)

    def _provision(self, claim: PersistentVolumeClaim, nodes: Mask) -> None:
        key, storage = claim.metadata.key, self._storage
        storage_class = storage.classes[claim.class_name]
        if not storage_class.provisions:
            self._refuse(self.unmet, key, nodes)
            return
        if storage_class.allowed_topologies:
            self._refuse(self.unmet, key, nodes & ~within(self._nodes, storage_class.reach))
        driver = storage.drivers.get(storage_class.provisioner)
        if driver and driver.spec.storage_capacity:
            enough = storage.capacities.enough_for(claim.class_name, claim.wanted.size)
            self._refuse(self.short_of_space, key, nodes & (enough.vector(self._nodes, locate) == 0))

    def _lots_of(self, class_name: str) -> list[_Lot]:
        if class_name not in self._lots:
            stocks = self._storage.free.by_class.get(class_name, {})
            self._lots[class_name] = [
                lot for offer in sorted(stocks) for lot in self._split(stocks[offer], class_name)
            ]
        return self._lots[class_name]

    def _split(self, stock: Stock, class_name: str) -> list[_Lot]:
        """Volumes are visited one by one only for the rare claim that has a selector."""
        claims = [claim for claim in self._claims if claim.class_name == class_name]
        if not any(claim.spec.selector for claim in claims):
            return [_Lot(stock, frozenset(claim.metadata.key for claim in claims))]
        selectors = {claim.metadata.key: claim.selector for claim in claims}
        parts: dict[frozenset[str], Stock] = {}
        for volume in stock:
            keys = frozenset(key for key, each in selectors.items() if each.matches(volume.metadata.labels))
            if keys:
                (parts.get(keys) or parts.setdefault(keys, Stock(stock.offer))).count(volume, 1)
        # A claim that could have either leaves the volume that more claims want.
        return [_Lot(parts[keys], keys) for keys in sorted(parts, key=lambda each: (len(each), sorted(each)))]

    def _reachable(self, stock: Stock, slot: int) -> Iterator[PersistentVolume]:
        for label in self._nodes.records[slot].labels.items():
            yield from stock.by_reach.get(Label(*label), {}).values()
        for reach, volumes in stock.by_reach.items():
            if not isinstance(reach, Label) and within(self._nodes, reach)[slot]:
                yield from volumes.values()
