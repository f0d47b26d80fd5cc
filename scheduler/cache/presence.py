"""Pods on nodes, summed by standing, so that what all the lesser pods or all the holders take is a column."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from scheduler.cache.columns import CEILING, Ledger, Slots, Tally, Vector
from scheduler.cache.peers import Carried, PodCounts, PodQuery, Terms
from scheduler.model.record import PodRecord, Standing
from scheduler.model.shape import HostPort

Where = slice | Vector
"""The slots to read."""

EVERYWHERE = slice(None)
COUNTED_PRIORITY = 2**31
"""Marks the stand-in of a pod that is only counted. No pod has one so high, and so none may evict it."""


class Ledgers(dict[Standing, Ledger]):
    """One for each standing that has any amount."""

    __slots__ = ("_slots",)

    def __init__(self, slots: Slots) -> None:
        self._slots = slots

    def add(self, standing: Standing, slot: int, amounts: Mapping[str, int], sign: int) -> None:
        ledger = self.get(standing)
        if ledger is None:
            ledger = self[standing] = Ledger(self._slots)
        ledger.add(slot, amounts, sign)
        if ledger.is_empty:
            del self[standing]

    def of(self, standings: Iterable[Standing], resource: str, where: Where = EVERYWHERE) -> Vector:
        """Not to be written to."""
        columns = [self[each][resource][where] for each in standings if each in self]
        total = columns[0] if columns else self._slots.zeros.values[where]
        for column in columns[1:]:
            total = total + column
            np.minimum(total, CEILING, out=total)
        return total


class Presence:
    def __init__(self, slots: Slots) -> None:
        self.slots = slots
        self.requests = Ledgers(slots)
        self.limits = Ledgers(slots)
        self.ports: Tally[tuple[HostPort, Standing]] = Tally()
        self.peers = PodCounts(slots)
        self.repelling = Terms(slots)
        """Required anti-affinity, which filters."""
        self.scoring = Terms(slots)

    @property
    def standings(self) -> Collection[Standing]:
        return self.requests.keys()

    def crowd(self, standings: Iterable[Standing], *, placed: bool = True) -> "Crowd":
        return Crowd(self, frozenset(standings), placed)

    @property
    def only_counted(self) -> "Crowd":
        return self.crowd(each for each in self.standings if each.priority == COUNTED_PRIORITY)

    def count_amounts(self, pod: PodRecord, sign: int) -> None:
        standing = pod.standing
        self.requests.add(standing, pod.slot, pod.demand.requests, sign)
        self.limits.add(standing, pod.slot, pod.demand.limits, sign)

    def count(self, pod: PodRecord, sign: int) -> None:
        standing = pod.standing
        self.count_amounts(pod, sign)
        for port in pod.shape.host_ports:
            self.ports.add((port, standing), pod.slot, sign)
        self.peers.count(pod, sign)
        constraints = pod.shape.constraints
        for term in constraints.anti_affinity:
            self.repelling.count(Carried(term, 1, standing), pod.slot, sign)
        for term in constraints.affinity:
            self.scoring.count(Carried(term, 1), pod.slot, sign)
        for term, weight in constraints.preferred_pods:
            self.scoring.count(Carried(term, weight), pod.slot, sign)


class Crowd(NamedTuple):
    """The pods of some standings: those that a pod may evict, or those whose holds it must respect."""

    presence: Presence
    standings: frozenset[Standing]
    placed: bool
    """Or else they only hold their places."""

    def requests(self, resource: str, where: Where = EVERYWHERE) -> Vector:
        return self.presence.requests.of(self.standings, resource, where)

    def limits(self, resource: str) -> Vector:
        return self.presence.limits.of(self.standings, resource)

    def matching(self, query: PodQuery) -> Vector:
        return self.presence.peers[query._replace(standings=self.standings)]
