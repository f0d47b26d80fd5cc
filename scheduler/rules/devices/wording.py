"""Why a node cannot meet a pod's claims: the devices that match and are free, and what rules out the rest."""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cached_property
from textwrap import shorten

from scheduler.cache.columns import Vector
from scheduler.cache.devices.inventory import Offer
from scheduler.model.devices.asks import Ask, Option
from scheduler.model.devices.capacity import as_quantity, consumed_by
from scheduler.model.devices.claims import Claim
from scheduler.model.devices.slices import Device
from scheduler.model.figures import count
from scheduler.rules.devices.alike import View, of_use
from scheduler.rules.devices.prospects import Prospects
from scheduler.rules.devices.reach import neighbourhoods, offers_on
from scheduler.rules.devices.search import AllocationError, Search, TooHard
from scheduler.rules.devices.selection import Selection, untolerated

_EXPRESSION_LENGTH = 120
_FREE, _IN_USE = "free", "in use"


class Shortfalls:
    """Nodes whose devices are alike share one text."""

    def __init__(self, prospects: Prospects) -> None:
        self._prospects = prospects
        self._texts: dict[Hashable, str] = {}

    def __call__(self, slot: int) -> str:
        prospects = self._prospects
        claims = [each.key for each in prospects.wants.on(slot)]
        key = *(each[slot] for each in self._numbers), prospects.held.local.get(slot), *claims
        if key not in self._texts:
            self._texts[key] = _Shortfall(prospects, slot).told()
        return self._texts[key]

    @cached_property
    def _numbers(self) -> list[Vector]:
        cluster, variants = self._prospects.cluster, self._prospects.wants.variants()
        view = View(cluster, [claim.ask for claims, _ in variants for claim in claims])
        return [view.of_offers(), of_use(cluster), neighbourhoods(cluster).numbers]


class _Shortfall:
    def __init__(self, prospects: Prospects, slot: int) -> None:
        self._devices, self._claims = prospects.cluster.devices, prospects.wants.on(slot)
        self._offers, self._stock = offers_on(prospects.cluster, slot), prospects.stock(slot)
        self._unheld = self._devices.stock()

    def told(self) -> str:
        for claim in self._claims:
            for options in claim.ask.requests:
                if not self._fits(Ask((options,))):
                    return "; or ".join(self._figures(claim, each) for each in options)
        for claim in self._claims:
            if not self._fits(claim.ask):
                return self._together([claim])
        return self._together(self._claims)

    def _together(self, claims: list[Claim]) -> str:
        figures = "; ".join(self._figures(claim, option) for claim in claims for option in claim.ask.options)
        constraints = [each for claim in claims for each in claim.ask.constraints]
        if not self._fits(*(each.ask._replace(constraints=()) for each in claims)):
            return f"{figures}; too few for all of these together"
        for constraint in constraints:
            others = [
                each.ask._replace(constraints=tuple(set(each.ask.constraints) - {constraint}))
                for each in claims
            ]
            if self._fits(*others):
                return f"{figures}; the constraint {constraint} rules them out"
        return f"{figures}; the constraints {' and '.join(map(str, constraints))} rule them out"

    def _fits(self, *asks: Ask) -> bool:
        try:
            return Search(self._devices, self._offers, self._stock, asks).run() is not None
        except (AllocationError, TooHard):
            return False

    def _figures(self, claim: Claim, option: Option) -> str:
        states, selection = Counter[str](), Selection(self._devices, option)
        for offer in self._offers:
            for device in (device for shelf in offer.shelves for device in shelf.devices):
                states.update(self._states(option, selection, offer, device))
        matching, free = states.pop("", 0), states.pop(_FREE, 0)
        states.pop(_IN_USE, None)
        wanted = count(option.count_or_all, "device") if option.count_or_all else "all devices"
        needs = f"request {option.name} needs {wanted} of class {option.class_name}"
        if self._claims[1:]:
            needs = f"claim {claim.name}, {needs}"
        rest = "".join(f", {number:,} {state}" for state, number in sorted(states.items()))
        return f"{needs}: {matching:,} matching, {free:,} free{rest}"

    def _states(self, option: Option, selection: Selection, offer: Offer, device: Device) -> Iterator[str]:
        """Nothing for a device of another class. One that matches has an empty state too."""
        for title, expression, verdicts in selection.selectors:
            if verdicts.on(self._devices, device) is not True:
                if expression in option.selectors and not title.startswith("class"):
                    yield f"ruled out by the selector {shown(expression)}"
                return
        consumed = consumed_by(option.capacity, device.traits.capacity)
        if consumed is None:
            asked = " and ".join(f"{as_quantity(amount)} of {name}" for name, amount in option.capacity)
            yield f"unable to give {asked}"
            return
        yield ""
        left = () if option.is_admin else self._stock.left_of(device)
        counters = self._stock.counters_left(offer.pool, offer.generation)
        if taint := untolerated(self._devices, option, device):
            yield f"with the taint {taint}"
        elif left is None or any(amount > rest for (_, amount), rest in zip(consumed, left, strict=False)):
            is_held = len(self._stock.grants(device.id)) > len(self._unheld.grants(device.id))
            yield "held for another pod" if is_held else _IN_USE
        elif not self._stock.grants(device.id) and device.overdraws(counters):
            yield "short of shared counters"
        else:
            yield _FREE


def shown(expression: str) -> str:
    return f"`{shorten(expression, _EXPRESSION_LENGTH, placeholder='...', break_on_hyphens=False)}`"
