"""Whether each node can meet the claims that one pod has yet to have allocated."""

from collections.abc import Collection, Hashable
from contextlib import suppress
from enum import IntEnum
from functools import partial

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Vector
from scheduler.cache.devices.choices import Pick
from scheduler.cache.devices.use import Stock
from scheduler.cache.memo import Memo
from scheduler.model.devices.asks import Ask
from scheduler.model.devices.claims import Grant
from scheduler.model.devices.slices import Device
from scheduler.model.record import PodRecord
from scheduler.rules.devices.by_node import by_node
from scheduler.rules.devices.held import grants_of, held_against
from scheduler.rules.devices.reach import offers_on
from scheduler.rules.devices.search import AllocationError, Search, TooHard
from scheduler.rules.devices.wants import Wants

_MOST_HELD_OUTCOMES = 16_384


class Outcome(IntEnum):
    LACKS = 0
    FITS = 1
    TOO_HARD = 2
    ERRS = 3


class Prospects:
    """Valid until the cache changes."""

    def __init__(self, cluster: Cluster, pod: PodRecord) -> None:
        self.cluster, self.wants, self.held = cluster, Wants(cluster, pod), held_against(cluster, pod)
        self._pod = pod
        self.held_for: list[PodRecord] = []
        """The holders without which some node would do, once `outcomes` has been called."""

    def outcomes(self) -> Vector:
        outcomes = self._columns(unused=False)
        devices, stamps = self.cluster.devices, self.cluster.devices.inventory.stamps
        memo = devices.memo.get("held outcomes", lambda: Memo(_MOST_HELD_OUTCOMES))
        holders = set(self.held.holders)
        for slot in (slot for slot in self.held.local if outcomes[slot] == Outcome.FITS):
            asks = [each.ask for each in self.wants.on(slot)]
            key: Hashable = (
                slot,
                int(stamps.use.values[slot]),
                stamps.any_remote,
                devices.foresight,
                self.held.on(slot),
                *asks,
            )
            outcomes[slot] = memo.get(key, partial(self.outcome, slot))
            if outcomes[slot] != Outcome.FITS:
                self.held_for += filter(holders.__contains__, self.cluster.holds.on[slot])
        return outcomes

    def if_unused(self) -> Vector:
        return self._columns(unused=True)

    def outcome(self, slot: int, without: Collection[str] = ()) -> Outcome:
        """Were these claims cleared."""
        return self._judge([each.ask for each in self.wants.on(slot)], slot, self.stock(slot, without))[0]

    def picks(self, slot: int) -> list[list[Pick]] | None:
        """It keeps to what its own hold names, and off what lesser pods' do. May raise what a search does."""
        holds, asks = self.cluster.holds, [each.ask for each in self.wants.on(slot)]
        own = {each.device for each in holds[self._pod].devices} if self._pod in holds else set()
        kept = {each.device for holder in holds.on.get(slot, ()) for each in holds[holder].devices}

        def is_last_resort(device: Device) -> bool:
            return device.id not in own if own else device.id in kept

        offers = offers_on(self.cluster, slot)
        return Search(self.cluster.devices, offers, self.stock(slot), asks, is_last_resort).run()

    def grants(self, slot: int) -> tuple[Grant, ...]:
        """Empty if there are none to be had."""
        with suppress(AllocationError, TooHard):
            found = zip(self.wants.on(slot), self.picks(slot) or (), strict=False)
            return tuple(grant for each in found for grant in grants_of(*each))
        return ()

    def error(self, slot: int) -> str:
        try:
            self.picks(slot)
        except AllocationError as error:
            return error.text.replace("{claim}", f"claim {self.wants.on(slot)[error.index].key}", 1)
        except TooHard:
            pass
        return "a selector errs on a device that is held for another pod"

    def stock(self, slot: int, without: Collection[str] = ()) -> Stock:
        return self.cluster.devices.stock(without, self.held.on(slot))

    def _columns(self, *, unused: bool) -> Vector:
        outcomes = np.full(self.cluster.slots.size, Outcome.FITS, np.int64)
        for claims, nodes in self.wants.variants():
            if asks := [each.ask for each in claims]:
                held = None if unused else self.held.remote
                found = by_node(self.cluster, "outcome", asks, partial(self._judge, asks), held=held)
                np.copyto(outcomes, found, where=nodes)
        return outcomes

    def _judge(self, asks: list[Ask], slot: int, stock: Stock) -> tuple[Outcome, float]:
        search = Search(self.cluster.devices, offers_on(self.cluster, slot), stock, asks)
        try:
            outcome = Outcome.LACKS if search.run() is None else Outcome.FITS
        except AllocationError:
            outcome = Outcome.ERRS
        except TooHard:
            outcome = Outcome.TOO_HARD
        return outcome, search.work
