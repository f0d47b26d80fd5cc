"""Numbers that are equal for nodes whose devices are alike to some asks, so that such nodes share one search.

A node has three: for what its own devices are, for their use, and for the remote ones that it reaches.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask, Vector
from scheduler.cache.devices.claim_book import Foresight
from scheduler.cache.devices.inventory import Offer
from scheduler.cache.devices.use import Stock
from scheduler.cache.memo import Memo
from scheduler.model.devices.asks import MOST_DEVICES, Ask
from scheduler.model.devices.slices import Device, Reach
from scheduler.rules.devices.reach import local_shelves, neighbourhoods, remote_shelves
from scheduler.rules.devices.selection import blocking_taints, selected, selectors_of, verdicts_of

_MOST_VIEWS = 64
_MOST_POOLS = 256
_SPARE_NUMBERS = 1024


class Numbers:
    """Gives equal things one number. It may forget a thing, but never gives its number to another."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._next = itertools.count(1)

    def of(self, thing: Hashable, most: int) -> int:
        if (number := self._numbers.get(thing)) is None:
            if len(self._numbers) > most + _SPARE_NUMBERS:
                self._numbers.clear()
            number = self._numbers[thing] = next(self._next)
        return number


class _Numbering:
    """A column of such numbers. Only the nodes whose stamp has changed are described again."""

    def __init__(
        self, cluster: Cluster, describe: Callable[[int], Hashable], numbers: Numbers | None = None
    ) -> None:
        self._cluster, self._describe, self._numbers = cluster, describe, numbers or Numbers()
        self._column, self._seen = cluster.slots.column(), cluster.slots.column()

    def at(self, stamps: Vector, among: Mask | bool = True) -> Vector:
        cluster, seen = self._cluster, self._seen.values
        for slot in ((stamps != seen) & among).nonzero()[0].tolist():
            cluster.pace()
            self._column.values[slot] = self._numbers.of(self._describe(slot), 2 * len(seen))
            seen[slot] = stamps[slot]
            cluster.devices.work.spend(
                1 + sum(len(each.devices) for each in local_shelves(cluster, slot)) / 8
            )
        return self._column.values


class View:
    """The attributes that some asks can see."""

    def __init__(self, cluster: Cluster, asks: Sequence[Ask]) -> None:
        devices, self._cluster = cluster.devices, cluster
        options = [option for ask in asks for option in ask.options]
        written = {expression for each in options for _, expression in selectors_of(devices, each)}
        self._verdicts = [verdicts_of(devices, each) for each in written]
        self._constrained = {each.attribute for ask in asks for each in ask.constraints}
        self._seen: dict[str, bool] = {}
        self._key: tuple[int, frozenset[str]] = (-1, frozenset())
        self._most = sum(each.count_or_all or MOST_DEVICES + 1 for each in options)
        self._options = options
        self._remote: list[dict[tuple[Reach, ...], tuple[int, int]]] = [{} for _ in Foresight]
        self._kinds = Memo(_MOST_POOLS)
        self._kind_numbers = Numbers()
        self._remote_numbers = Numbers()

    def of_offers(self) -> Vector:
        devices = self._cluster.devices
        names = devices.inventory.attribute_names
        if self._key[0] != len(names):
            self._key = len(names), frozenset(filter(self._sees, names))
        visible = self._key[1]
        numbering = devices.memo.get("views", lambda: Memo(_MOST_VIEWS)).get(
            visible, lambda: _Numbering(self._cluster, partial(_local_offer, self._cluster, visible))
        )
        return numbering.at(devices.inventory.stamps.offer.values)

    def of_remote(self, stock: Stock) -> Vector:
        """Each call must be given a stock with the same changes."""
        cluster, stamps = self._cluster, self._cluster.devices.inventory.stamps
        if not stamps.remote:
            return cluster.slots.zeros.values
        numbers, all_reaches = neighbourhoods(cluster)
        known = self._remote[cluster.devices.foresight if cluster.devices.foreseen() else Foresight.NONE]
        for reaches in all_reaches:
            stamp = max((stamps.remote[each] for each in reaches), default=0)
            if known.get(reaches, (-1,))[0] != stamp:
                cluster.pace()
                number = self._remote_numbers.of(self._describe_remote(reaches, stock), len(all_reaches))
                known[reaches] = stamp, number
                cluster.devices.work.spend(5)
        for gone in known.keys() - all_reaches:
            del known[gone]
        return np.array([known[each][1] for each in all_reaches], np.int64)[numbers]

    def _sees(self, name: str) -> bool:
        return name in self._constrained or any(each.sees(name) for each in self._verdicts)

    def _describe_remote(self, reaches: tuple[Reach, ...], stock: Stock) -> Hashable:
        """It stays the same while there are more free devices of each kind than the asks could use."""
        devices, described = self._cluster.devices, list[Hashable]()
        for offer in devices.inventory.offers(remote_shelves(self._cluster, reaches)):
            relevant = self._kinds.get(tuple(offer.shelves), partial(self._relevant, offer))
            kinds = Counter([(kind, stock.state(device)) for device, kind in relevant])
            if kinds or offer.repeated or not offer.is_complete or offer.pool.is_mixed:
                capped = tuple((kind, min(count, self._most)) for kind, count in kinds.items())
                described.append((_pool(self._cluster, offer), _counters(offer, stock), frozenset(capped)))
        return tuple(described)

    def _relevant(self, offer: Offer) -> list[tuple[Device, int]]:
        """The devices that some option picks, each with a number for all that the asks can tell of it."""
        devices, verdicts = self._cluster.devices, dict[Device, list[Hashable]]()
        for index, option in enumerate(self._options):
            for device, error in selected(devices, option, offer):
                verdicts.setdefault(device, []).append((index, error))

        def kind(device: Device) -> int:
            values = map(device.attribute, self._constrained)
            told = *verdicts[device], *values, device.traits, blocking_taints(devices, device)
            return self._kind_numbers.of(told, devices.inventory.size)

        return [(device, kind(device)) for device in verdicts]


class _Use:
    """What a trial foresees is numbered apart, and only on the nodes where it makes a difference."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._differs, numbers = cluster, cluster.slots.column(np.bool_), Numbers()
        self._numberings = [_Numbering(cluster, partial(self._describe, each), numbers) for each in Foresight]

    def now(self) -> Vector:
        devices = self._cluster.devices
        stamps, differs = devices.inventory.stamps.use.values, self._differs.values
        present = self._numberings[Foresight.NONE].at(stamps)
        if not devices.foreseen():
            return present
        return np.where(differs, self._numberings[devices.foresight].at(stamps, differs), present)

    def _describe(self, foresight: Foresight, slot: int) -> Hashable:
        cluster, devices = self._cluster, self._cluster.devices
        use = _local_use(cluster, devices.stock(foresight=foresight), slot)
        if not foresight:
            most = Foresight.UNCOUNTED
            later = (
                _local_use(cluster, devices.stock(foresight=most), slot) if devices.foreseen(most) else use
            )
            self._differs.values[slot] = later != use
        return use


def of_use(cluster: Cluster) -> Vector:
    return cluster.devices.memo.get("use", lambda: _Use(cluster)).now()


def _local_offer(cluster: Cluster, visible: frozenset[str], slot: int) -> Hashable:
    def look(device: Device) -> Hashable:
        driver, attributes, capacity, _ = device.facts
        shown = [each for each in attributes if each[0] in visible]
        return driver, capacity, device.traits, blocking_taints(cluster.devices, device), *shown

    return tuple(
        (
            _pool(cluster, offer),
            frozenset(offer.pool.counters(offer.generation).items()),
            *(look(device) for shelf in offer.shelves for device in shelf.devices),
        )
        for offer in cluster.devices.inventory.offers(local_shelves(cluster, slot))
    )


def _local_use(cluster: Cluster, stock: Stock, slot: int) -> Hashable:
    return tuple(
        (
            _counters(offer, stock),
            *[stock.state(device) for shelf in offer.shelves for device in shelf.devices],
        )
        for offer in cluster.devices.inventory.offers(local_shelves(cluster, slot))
    )


def _pool(cluster: Cluster, offer: Offer) -> Hashable:
    # What a node sees of a pool that is partly local and partly remote is like nothing else.
    if offer.pool.is_mixed:
        return cluster.devices.inventory.stamps.any_offer, *offer.shelves
    return offer.is_complete, bool(offer.repeated)


def _counters(offer: Offer, stock: Stock) -> Hashable:
    return offer.pool.has_counters and frozenset(stock.counters_left(offer.pool, offer.generation).items())
