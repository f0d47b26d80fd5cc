"""Devices as dimensions of a `Problem`, measured by allocating them on an empty node of each type.

No amount overstates what a pod takes, so a lower bound holds. Where one understates it, the engine finds out.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Reals
from scheduler.cache.devices.choices import Choice, Pick
from scheduler.model.quantity import PODS
from scheduler.model.record import PodRecord
from scheduler.rules.devices import extended
from scheduler.rules.devices.reach import local_shelves
from scheduler.rules.devices.tally import tally

# Pods that share a claim each take a part of a device.
_WHOLE = 1000
_ANY_DEVICE = "devices"


class _OfClass(NamedTuple):
    name: str


class _OfCapacity(NamedTuple):
    driver: str
    name: str


class _Load(NamedTuple):
    """Of alike pods, on one node."""

    pods: int
    first: tuple[Choice, ...]


class DeviceSizes:
    def __init__(self, cluster: Cluster, slots: list[int], pods: Sequence[PodRecord]) -> None:
        self.spare: dict[Hashable, Reals] = {}
        """By dimension, for each of the nodes."""
        self.needs: dict[str, tuple[tuple[Hashable, int], ...]] = {}
        self.shared: dict[str, str] = {}
        """By a pod's key, a claim that holds it to one node with other pods."""
        self._cluster, self._slots = cluster, slots
        with cluster.trial():
            needy = [cluster.put_pod(pod.unseen()) for pod in pods if cluster.devices.needs(pod)]
            alike = defaultdict(list)
            for pod in needy:
                counted = [(name, pod.demand.requests[name]) for name in extended.supplied(cluster, pod)]
                alike[cluster.devices.needs(pod), *counted].append(pod)
            for asked, group in alike.items():
                self._measure(asked, group)

    def _measure(self, asked: Hashable, pods: list[PodRecord]) -> None:
        loads = [self._load(pods, slot) for slot in self._slots]
        if not (taken := [self._taken(each.first) for each in loads if each.pods]):
            return
        needs = {name: least for name in taken[0] if (least := min(each[name] for each in taken))}
        held = np.array([each.pods for each in loads], float)
        # More fit than the amounts allow if some go on to shares, or to devices that many nodes reach.
        needs = {name: need for name, need in needs.items() if (self._room(name) >= held * need).all()}
        self.spare |= {name: self._room(name) for name in needs}
        implied = np.min(
            [np.full(len(held), len(pods)), *(self.spare[name] // needs[name] for name in needs)], axis=0
        )
        # Selectors, constraints and partitions show only in how many were seen to fit.
        if ((held > 0) & (held < implied)).any():
            needs[asked], self.spare[asked] = 1, held
        self.needs |= dict.fromkeys((pod.key for pod in pods), tuple(needs.items()))
        choices = (choice for load in loads for choice in load.first if self._sharers(choice) > 1)
        if tied := next(
            (each for each in choices if any(pick.device.is_local for pick in each.picks or ())), None
        ):
            self.shared |= dict.fromkeys((pod.key for pod in pods), tied.claim.key)

    def _load(self, pods: list[PodRecord], slot: int) -> _Load:
        cluster, first = self._cluster, tuple[Choice, ...]()
        most = min(len(pods), int(cluster.nodes.allocatable[PODS][slot]))
        with cluster.trial():
            for count, pod in enumerate(pods[:most]):
                cluster.place(pod, slot)
                if (choices := cluster.devices.allocations[pod]).problem:
                    return _Load(count, first)
                first = first if count else choices.of_claims
        return _Load(most, first)

    def _taken(self, choices: tuple[Choice, ...]) -> Counter[Hashable]:
        taken: Counter[Hashable] = Counter()
        for choice in choices:
            certain = {options[0] for options in choice.claim.ask.requests if not options[1:]}
            for pick in choice.picks or ():
                if pick.option in certain and pick.device.is_local and not pick.option.is_admin:
                    taken.update({name: amount // self._sharers(choice) for name, amount in _amounts(pick)})
        return taken

    def _sharers(self, choice: Choice) -> int:
        return len(self._cluster.devices.naming.get(choice.claim.key, ())) or 1

    def _room(self, dimension: Hashable) -> Reals:
        if dimension in self.spare:
            return self.spare[dimension]
        if isinstance(dimension, _OfClass):
            total, used = tally(self._cluster, dimension.name)
            return (total - used)[self._slots] * float(_WHOLE)
        return np.array([self._left(slot)[dimension] for slot in self._slots], float)

    def _left(self, slot: int) -> Counter[Hashable]:
        stock, left = self._cluster.devices.stock(), Counter[Hashable]()
        for device in (device for shelf in local_shelves(self._cluster, slot) for device in shelf.devices):
            left[_ANY_DEVICE] += 0 if stock.grants(device.id) else _WHOLE
            for capacity, amount in zip(device.traits.capacity, stock.left_of(device) or (), strict=False):
                left[_OfCapacity(device.id[0], capacity.name)] += amount
        return left


def _amounts(pick: Pick) -> Iterator[tuple[Hashable, int]]:
    if pick.share_id:
        yield from ((_OfCapacity(pick.device.id[0], name), amount) for name, amount in pick.consumed)
    else:
        # Classes may overlap.
        yield from ((_OfClass(pick.option.class_name), _WHOLE), (_ANY_DEVICE, _WHOLE))
