"""What the drivers offer. A shelf is *local* if one named node reaches it, and otherwise *remote*."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, NamedTuple

from scheduler.cache.columns import Slots, bump
from scheduler.model.devices.slices import CounterId, Device, DeviceId, PoolId, Reach, Shelf, SliceRecord

_INDEXED_FROM = 64


class Pool:
    """Of every generation."""

    __slots__ = ("_by_name", "generations", "has_counters", "reaches", "slices")

    def __init__(self) -> None:
        self.slices: dict[str, SliceRecord] = {}
        self.generations: dict[int, int] = {}
        self.reaches: dict[Reach, int] = {}
        self.has_counters = 0
        self._by_name: dict[str, list[tuple[int, Device]]] | None = None

    def count(self, name: str, record: SliceRecord, sign: int) -> None:
        if sign > 0:
            self.slices[name] = record
        else:
            del self.slices[name]
        bump(self.generations, record.generation, sign)
        for shelf in record.shelves:
            bump(self.reaches, shelf.reach, sign)
        self.has_counters += sign * bool(record.counters)
        self._by_name = None

    def named(self, name: str) -> list[tuple[int, Device]]:
        """Each device of that name with its generation, the newest first."""
        if self._by_name is not None:
            return self._by_name.get(name, [])
        by_name: dict[str, list[tuple[int, Device]]] = {}
        for record in sorted(self.slices.values(), key=lambda each: -each.generation):
            for device in (device for shelf in record.shelves for device in shelf.devices):
                by_name.setdefault(device.id[2], []).append((record.generation, device))
        # An index of each node's own few devices would only take memory.
        self._by_name = by_name if len(by_name) > _INDEXED_FROM else None
        return by_name.get(name, [])

    @property
    def is_mixed(self) -> bool:
        return len(self.reaches) > 1 and not all(isinstance(each, str) for each in self.reaches)

    def of(self, generation: int) -> list[SliceRecord]:
        return [each for each in self.slices.values() if each.generation == generation]

    def counters(self, generation: int) -> dict[CounterId, int]:
        slices = self.of(generation) if self.has_counters else ()
        return {key: amount for each in slices for key, amount in each.counters.items()}

    def drawing(self, generation: int) -> list[Device]:
        shelves = [shelf for each in self.of(generation) for shelf in each.shelves]
        return [device for shelf in shelves for device in shelf.devices if device.traits.draws]


class Offer(NamedTuple):
    """One pool as one node sees it."""

    id: PoolId
    pool: Pool
    generation: int
    shelves: list[Shelf]
    is_complete: bool
    repeated: str
    """A device name that it has twice, which makes it invalid."""


class Stamps:
    """When the offer and the use of devices last changed, for each node and for each remote reach."""

    def __init__(self, slots: Slots) -> None:
        self.now = 0
        self.offer, self.use = slots.column(), slots.column()
        self.remote: dict[Reach, int] = {}
        self.any_offer = self.remote_offer = self.any_remote = 0
        self.on_touch: Callable[[int], None] = lambda slot: None
        self._slots = slots

    def touch(self, reach: Reach, *, of_offer: bool) -> None:
        self.now += 1
        if of_offer:
            self.any_offer = self.now
        if not isinstance(reach, str):
            self.remote[reach] = self.any_remote = self.now
            self.remote_offer = self.now if of_offer else self.remote_offer
        elif (slot := self._slots.index.get(reach)) is not None:
            self.use.values[slot] = self.now
            if of_offer:
                self.offer.values[slot] = self.now
            self.on_touch(slot)


class Inventory:
    def __init__(self, slots: Slots) -> None:
        self.slices: dict[str, SliceRecord] = {}
        self.pools: dict[PoolId, Pool] = {}
        self.local: dict[str, list[Shelf]] = {}
        self.remote: dict[Reach, list[Shelf]] = {}
        self.size = 0
        """How many devices there are."""
        self.attribute_names: set[str] = set()
        """Of every device so far."""
        self._stamps = Stamps(slots)
        self._stale: dict[PoolId, bool] = {}
        """Pools that span nodes and have changed, and whether in their offer. Each is gone through once."""

    @property
    def stamps(self) -> Stamps:
        while self._stale:
            pool_id, of_offer = self._stale.popitem()
            for reach in self.pools[pool_id].reaches if pool_id in self.pools else ():
                self._stamps.touch(reach, of_offer=of_offer)
        return self._stamps

    def put(self, name: str, record: SliceRecord | None) -> None:
        if old := self.slices.pop(name, None):
            self._count(name, old, -1)
        if record:
            self.slices[name] = record
            self._count(name, record, 1)
            devices = (device for shelf in record.shelves for device in shelf.devices)
            self.attribute_names.update(each[0] for device in devices for each in device.facts.attributes)

    def node_changed(self, name: str) -> None:
        """It came or went, and its slot may have been another's."""
        if self._stamps.now:
            self._stamps.touch(name, of_offer=True)

    def touch_all(self) -> None:
        self._stale |= dict.fromkeys(self.pools, True)

    def use_changed(self, pool_id: PoolId, name: str) -> None:
        pool = self.pools.get(pool_id)
        if pool is None:
            return
        if len(pool.reaches) == 1:
            self._stamps.touch(next(iter(pool.reaches)), of_offer=False)
        elif pool.has_counters:
            self._stale.setdefault(pool_id, False)
        else:
            for _, device in pool.named(name):
                self._stamps.touch(device.reach, of_offer=False)

    def is_local(self, device: DeviceId) -> bool:
        pool = self.pools.get(device[:2])
        if pool is None or len(pool.reaches) == 1:
            return pool is None or isinstance(next(iter(pool.reaches)), str)
        return all(each.is_local for _, each in pool.named(device[2]))

    def offers(self, shelves: Iterable[Shelf]) -> list[Offer]:
        """Of these shelves, each pool's newest, in the order in which they are tried."""
        by_pool: dict[PoolId, list[Shelf]] = {}
        for shelf in shelves:
            by_pool.setdefault(shelf.pool, []).append(shelf)
        offers = [self._offer(*each) for each in sorted(by_pool.items())]
        # A device that must first be attached is the last resort.
        return sorted(offers, key=_makes_pods_wait) if offers[1:] else offers

    def _offer(self, pool_id: PoolId, shelves: list[Shelf]) -> Offer:
        pool, repeated = self.pools[pool_id], ""
        generation = max(each.generation for each in shelves)
        if shelves[1:]:
            shelves = sorted((each for each in shelves if each.generation == generation), key=_slice_name)
            whole = (each for name in set(map(_slice_name, shelves)) for each in pool.slices[name].shelves)
            names = sorted(device.id[2] for each in whole for device in each.devices)
            repeated = next((one for one, other in pairwise(names) if one == other), "")
        expected = shelves[0].slices_in_pool
        is_complete = expected in (len(set(map(_slice_name, shelves))), pool.generations[generation])
        return Offer(pool_id, pool, generation, shelves, is_complete, repeated)

    def _count(self, name: str, record: SliceRecord, sign: int) -> None:
        pool = self.pools.get(record.pool) or self.pools.setdefault(record.pool, Pool())
        pool.count(name, record, sign)
        for shelf in record.shelves:
            self.size += sign * len(shelf.devices)
            self._shelve(shelf, sign)
            self._stamps.touch(shelf.reach, of_offer=True)
            if shelf.reach not in self.remote:
                self._stamps.remote.pop(shelf.reach, None)
        if not pool.slices:
            del self.pools[record.pool]
        elif len(pool.slices) > 1 or sign < 0:
            self._stale[record.pool] = True

    def _shelve(self, shelf: Shelf, sign: int) -> None:
        by_reach: dict[Any, list[Shelf]] = self.local if isinstance(shelf.reach, str) else self.remote
        others = [each for each in by_reach.pop(shelf.reach, ()) if each is not shelf]
        if shelves := [*others, shelf] if sign > 0 else others:
            by_reach[shelf.reach] = sorted(shelves, key=_slice_name)


def _slice_name(shelf: Shelf) -> str:
    return shelf.slice_name


def _makes_pods_wait(offer: Offer) -> bool:
    return any(device.traits.binding_conditions for shelf in offer.shelves for device in shelf.devices)
