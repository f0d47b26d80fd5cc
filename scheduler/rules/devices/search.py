"""Finds devices for some claims on one node: the first solution, depth first, as kube-scheduler does.

Devices that no request can tell apart are tried once at each step, so their subsets are never searched.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from itertools import islice
from operator import le, sub
from typing import NamedTuple

from scheduler.cache.devices.choices import Pick
from scheduler.cache.devices.inventory import Offer
from scheduler.cache.devices.store import Devices
from scheduler.cache.devices.use import Stock
from scheduler.model.devices.asks import ALL, MOST_DEVICES, Ask, Constraint, Option
from scheduler.model.devices.capacity import Consumed, consumed_by
from scheduler.model.devices.slices import UNKNOWN_KIND, CounterId, Device, PoolId
from scheduler.rules.devices.selection import selected, untolerated

# Looks at a device, beyond what one pass needs. That is some 30 ms.
_MOST_LOOKS = 20_000
_MOST_PARTS = 8
_LOOKS_A_UNIT = 10
_SMALL_POOL = 32

_Steps = Iterator["_Steps | None"]
"""Each is a choice that has been made, and gives the next to make. None means that all are made."""


class AllocationError(Exception):
    """The claims can be neither met nor refused. The text has `{claim}` for the name of claim `index`."""

    def __init__(self, text: str, index: int) -> None:
        self.text, self.index = text, index


class TooHard(Exception):
    pass


class _Candidate(NamedTuple):
    device: Device
    consumed: Consumed
    values: tuple[Hashable, ...]
    """One for each of its option's constraints."""
    error: str = ""
    """The search fails if it gets this far."""


class _Way(NamedTuple):
    """An option, on this node."""

    claim: int
    option: Option
    constraints: list[tuple[Constraint, list[Hashable]]]
    """Each with the values of the devices picked so far."""
    candidates: list[_Candidate]

    @property
    def need(self) -> int:
        return self.option.count_or_all or len(self.candidates)

    @property
    def may_err(self) -> bool:
        is_constrained_all = self.constraints and self.option.count_or_all == ALL
        return bool(is_constrained_all) or any(each.error for each in self.candidates)

    def error(self, text: str) -> AllocationError:
        return AllocationError(
            f"{{claim}}, request {self.option.name.rpartition('/')[2]}: {text}", self.claim
        )


class Search:
    def __init__(
        self,
        devices: Devices,
        offers: list[Offer],
        stock: Stock,
        asks: Sequence[Ask],
        is_last_resort: Callable[[Device], bool] = lambda device: False,
    ) -> None:
        self._devices, self._offers, self._stock = devices, offers, stock
        self._asks, self._is_last_resort = asks, is_last_resort
        self._left: dict[Device, tuple[int, ...] | None] = {}
        self._counters: dict[PoolId, dict[CounterId, int]] = {
            each.id: stock.counters_left(each.pool, each.generation) for each in offers
        }
        self._takers: dict[Device, list[int]] = {}
        self._kinds: dict[Device, Hashable] = {}
        self._picks: list[list[Pick]] = [[] for _ in asks]
        self._requests: list[list[_Way]] = []
        self._looks, self._is_part = 0, False
        wanted = sum(each.count_or_all or MOST_DEVICES for ask in asks for each in ask.options)
        self._plenty = max(wanted, _SMALL_POOL)

    @property
    def work(self) -> float:
        return 2 + self._looks / _LOOKS_A_UNIT

    def run(self) -> list[list[Pick]] | None:
        """For each ask, its devices. May raise `AllocationError` or `TooHard`."""
        for index, ask in enumerate(self._asks):
            self._read(index, ask)
        may_err = any(way.may_err for ways in self._requests for way in ways)
        if not (may_err or all(any(map(self._has_enough, ways)) for ways in self._requests)):
            return None
        most = sum(max(way.need for way in ways) for ways in self._requests)
        if most > 1:
            self._drop_surplus(most)
        limit = self._looks + _MOST_LOOKS // (_MOST_PARTS if self._is_part else 1) + most * len(self._kinds)
        stack: list[_Steps] = [self._meet(0)]
        while stack:
            if self._looks > limit:
                if not self._is_part and any(map(self._fails_alone, islice(self._parts(), _MOST_PARTS))):
                    return None
                raise TooHard
            try:
                step = next(stack[-1])
            except StopIteration:
                stack.pop()
                continue
            if step is None:
                return self._picks
            stack.append(step)
        return None

    def _parts(self) -> Iterator[Ask]:
        """The requests of each constraint, and each claim. A hopeless one may hide behind earlier choices."""
        for ask in self._asks:
            parts = [
                Ask(
                    tuple(each for each in ask.requests if any(one.is_among(rule.requests) for one in each)),
                    (rule,),
                )
                for rule in ask.constraints
            ]
            yield from (each for each in dict.fromkeys([*parts, ask]) if [each] != list(self._asks))

    def _fails_alone(self, ask: Ask) -> bool:
        search = Search(self._devices, self._offers, self._stock, [ask])
        search._is_part = True
        with suppress(AllocationError, TooHard):
            return search.run() is None
        return False

    def _read(self, index: int, ask: Ask) -> None:
        constraints = [(each, list[Hashable]()) for each in ask.constraints]
        requests = []
        for options in ask.requests:
            requests.append(ways := list[_Way]())
            for option in options:
                own = [each for each in constraints if option.is_among(each[0].requests)]
                ways.append(way := _Way(index, option, own, []))
                way.candidates.extend(self._candidates(way))
                way.candidates.sort(key=lambda each: self._is_last_resort(each.device))
        if (least := sum(min(way.need for way in ways) for ways in requests)) > MOST_DEVICES:
            text = f"{{claim}}: number of requested devices {least} exceeds the claim limit of {MOST_DEVICES}"
            raise AllocationError(text, index)
        self._requests += requests

    def _candidates(self, way: _Way) -> Iterator[_Candidate]:
        option, takes_all = way.option, way.option.count_or_all == ALL
        for offer in self._offers:
            pool = "/".join(offer.id)
            if takes_all and (offer.repeated or not offer.is_complete):
                state = "invalid" if offer.is_complete else "being updated"
                raise way.error(f"asks for all devices, but resource pool {pool} is currently {state}")
            if offer.repeated:
                yield self._invalid(offer)
                return
            plain = 0
            for device, error in selected(self._devices, option, offer):
                # Whatever the other requests take of these, enough are left.
                if plain >= self._plenty:
                    break
                self._looks += 1
                if takes_all and error:
                    raise AllocationError(error, way.claim)
                if device not in self._left:
                    self._left[device] = self._stock.left_of(device)
                if self._left[device] is None and not (takes_all or option.is_admin):
                    continue
                if error:
                    yield _Candidate(device, (), (), error)
                    continue
                consumed = consumed_by(option.capacity, device.traits.capacity)
                if consumed is None or not self._has_capacity(device, consumed):
                    continue
                values = tuple(_value(device, each) for each, _ in way.constraints)
                candidate = _Candidate(device, consumed, values)
                if takes_all or self._is_usable(way, candidate):
                    is_bound_up = way.constraints or device.traits.draws or device.traits.is_shareable
                    plain += not (takes_all or is_bound_up or self._is_last_resort(device))
                    yield candidate

    def _invalid(self, offer: Offer) -> _Candidate:
        """Stands for the whole pool, whatever is asked of it, with a device that nobody can have taken."""
        device = copy(next(device for shelf in offer.shelves for device in shelf.devices))
        self._left[device] = ()
        return _Candidate(
            device, (), (), f"pool {offer.id[1]} is invalid: duplicate device name {offer.repeated}"
        )

    def _is_usable(self, way: _Way, candidate: _Candidate) -> bool:
        return not untolerated(self._devices, way.option, candidate.device) and self._admits(way, candidate)

    def _has_enough(self, way: _Way) -> bool:
        return 0 < way.need <= len(way.candidates)

    def _drop_surplus(self, most: int) -> None:
        """Of devices that are alike, no solution needs more than so many."""
        ways = [way for ways in self._requests for way in ways]
        kinds: dict[Device, list[Hashable]] = {}
        for number, way in enumerate(ways):
            for each in way.candidates:
                kinds.setdefault(each.device, []).append((number, each[1:]))
        seen, surplus = Counter[Hashable](), set()
        for device, kind in kinds.items():
            draws = device.traits.draws and (device.id[:2], device.traits.draws, self._is_drawing(device))
            self._kinds[device] = key = (*kind, draws, device.traits.is_shareable)
            seen[key, self._left[device]] += 1
            if seen[key, self._left[device]] > most:
                surplus.add(device)
        for way in ways if surplus else ():
            way.candidates[:] = [each for each in way.candidates if each.device not in surplus]

    def _meet(self, request: int) -> _Steps:
        if request == len(self._requests):
            yield None
        for way in self._requests[request]:
            if not way.need or len(self._picks[way.claim]) + way.need > MOST_DEVICES:
                continue
            if way.option.count_or_all == ALL:
                yield self._pick_all(request, way)
            else:
                yield self._pick(request, way, way.candidates, way.need)

    def _pick(self, request: int, way: _Way, candidates: list[_Candidate], need: int) -> _Steps:
        if not need:
            yield self._meet(request + 1)
            return
        self._looks += len(candidates)
        usable = [each for each in candidates if self._admits(way, each)]
        if not self._may_suffice(way, usable, need):
            return
        tried = set()
        for index, candidate in enumerate(usable):
            if candidate.error:
                raise AllocationError(candidate.error, way.claim)
            device = candidate.device
            kind = self._kinds.get(device), self._left[device], tuple(self._takers.get(device, ()))
            if kind not in tried:
                tried.add(kind)
                self._take(way, candidate, 1)
                yield self._pick(request, way, usable[index + 1 :], need - 1)
                self._take(way, candidate, -1)

    def _may_suffice(self, way: _Way, usable: list[_Candidate], need: int) -> bool:
        if any(each.error for each in usable):
            return True
        distinct = (index for index, (each, _) in enumerate(way.constraints) if each.must_differ)
        return len(usable) >= need and all(
            len({each.values[at] for each in usable}) >= need for at in distinct
        )

    def _pick_all(self, request: int, way: _Way) -> _Steps:
        taken = []
        self._looks += len(way.candidates)
        for each in way.candidates:
            if untolerated(self._devices, way.option, each.device) or not self._is_free(way, each):
                break
            if not self._agrees(way, each):
                raise self._unsatisfied(way, each)
            self._take(way, each, 1)
            taken.append(each)
        else:
            yield self._meet(request + 1)
        for each in reversed(taken):
            self._take(way, each, -1)

    def _unsatisfied(self, way: _Way, candidate: _Candidate) -> AllocationError:
        device = "/".join(candidate.device.id)
        return way.error(f"cannot add device {device} because a claim constraint would not be satisfied")

    def _admits(self, way: _Way, candidate: _Candidate) -> bool:
        if candidate.error:
            return not self._is_taken(way, candidate.device)
        return self._is_free(way, candidate) and self._agrees(way, candidate)

    def _is_taken(self, way: _Way, device: Device) -> bool:
        takers = () if device.traits.is_shareable else self._takers.get(device, ())
        return way.claim in takers if way.option.is_admin else bool(takers) or self._left[device] is None

    def _is_free(self, way: _Way, candidate: _Candidate) -> bool:
        device, traits = candidate.device, candidate.device.traits
        if self._is_taken(way, device):
            return False
        if traits.draws and not self._is_drawing(device) and device.overdraws(self._counters[device.id[:2]]):
            return False
        return self._has_capacity(device, candidate.consumed)

    def _has_capacity(self, device: Device, consumed: Consumed) -> bool:
        left = self._left[device]
        return not left or all(map(le, (amount for _, amount in consumed), left))

    def _is_drawing(self, device: Device) -> bool:
        """Only the first share of a device draws on its pool's counters."""
        return device.traits.is_shareable and bool(self._takers.get(device) or self._stock.grants(device.id))

    def _agrees(self, way: _Way, candidate: _Candidate) -> bool:
        for (constraint, picked), value in zip(way.constraints, candidate.values, strict=True):
            if value is None or (picked and (value in picked) == constraint.must_differ):
                return False
        return True

    def _take(self, way: _Way, candidate: _Candidate, sign: int) -> None:
        device = candidate.device
        takers = self._takers.setdefault(device, [])
        if sign < 0:
            del takers[-1], self._picks[way.claim][-1]
            for _, picked in way.constraints:
                picked.pop()
        for counter, amount in () if self._is_drawing(device) else device.traits.draws:
            self._counters[device.id[:2]][counter] -= sign * amount
        if left := self._left[device]:
            self._left[device] = tuple(map(sub, left, (sign * amount for _, amount in candidate.consumed)))
        if sign > 0:
            takers.append(way.claim)
            self._picks[way.claim].append(Pick(way.option, device, candidate.consumed))
            for (_, picked), value in zip(way.constraints, candidate.values, strict=True):
                picked.append(value)


def _value(device: Device, constraint: Constraint) -> Hashable:
    value = device.attribute(constraint.attribute)
    return None if value == (UNKNOWN_KIND, "") else value
