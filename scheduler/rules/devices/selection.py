"""Which devices an option's selectors pick. Each runs once for each device that looks different to it."""

from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import groupby
from operator import attrgetter

from scheduler.cache.devices.inventory import Offer
from scheduler.cache.devices.store import Devices
from scheduler.cache.memo import Memo
from scheduler.model.cel.facts import Facts
from scheduler.model.cel.selector import DeviceSelector, SelectorError
from scheduler.model.devices.asks import Option
from scheduler.model.devices.classes import TaintedDevices, expressions
from scheduler.model.devices.slices import UNKNOWN_KIND, Device, Shelf
from scheduler.model.node import BLOCKING_EFFECTS, Taint

# About ten seconds in all.
_MOST_WORK = 500_000
_COMPILING_WORK = 50
_KNOWN_VERDICT_WORK = 0.15
_SPARE_VERDICTS = 1000
_MOST_SELECTIONS = 2048


class Verdicts:
    """Of one expression. A verdict is true, false, or the cause of an error."""

    def __init__(self, expression: str) -> None:
        self.problem = ""
        self._known: dict[Facts, bool | str] = {}
        self._seen: dict[str, bool] = {}
        try:
            self._selector = DeviceSelector(expression)
        except SelectorError as error:
            self.problem = str(error)

    def sees(self, name: str) -> bool:
        if name not in self._seen:
            self._seen[name] = not self.problem and self._selector.sees(name)
        return self._seen[name]

    def on(self, devices: Devices, device: Device) -> bool | str:
        if self.problem:
            return self.problem
        driver, attributes, capacity, allows_multiple = device.facts
        sees = self.sees
        facts = Facts(
            driver,
            tuple([each for each in attributes if sees(each[0])]),
            tuple([each for each in capacity if sees(each[0])]),
            allows_multiple,
        )
        verdict = self._known.get(facts)
        if verdict is None:
            if len(self._known) > 2 * devices.inventory.size + _SPARE_VERDICTS:
                self._known.clear()
            if len(self._known) * self._selector.weight > _MOST_WORK:
                return f"it is too costly to run on over {len(self._known):,} different devices"
            verdict = self._known[facts] = self._judge(facts)
            devices.work.spend(self._selector.weight)
        return verdict

    def _judge(self, facts: Facts) -> bool | str:
        if unknown := [name for name, kind, _ in facts.attributes if kind == UNKNOWN_KIND]:
            return f"Loadline cannot read the attribute {unknown[0]}"
        try:
            return self._selector.matches(facts)
        except SelectorError as error:
            return str(error)


def verdicts_of(devices: Devices, expression: str) -> Verdicts:
    is_new = not devices.selectors.find(expression)
    verdicts = devices.selectors.get(expression, lambda: Verdicts(expression))
    devices.work.spend(_COMPILING_WORK * is_new)
    return verdicts


def selectors_of(devices: Devices, option: Option) -> list[tuple[str, str]]:
    """Each with what a message calls it. The class's come first, and the claim's lack their claim's name."""
    found = devices.classes.get(option.class_name)
    of_class = expressions(found.spec.selectors) if found else ()
    return [
        *((f"class {option.class_name}: selector #{index}", each) for index, each in enumerate(of_class)),
        *((f"{{claim}}: selector #{index}", each) for index, each in enumerate(option.selectors)),
    ]


class Selection:
    def __init__(self, devices: Devices, option: Option) -> None:
        self._devices = devices
        self.selectors = [
            (title, expression, verdicts_of(devices, expression))
            for title, expression in selectors_of(devices, option)
        ]

    def __call__(self, device: Device) -> bool | str:
        for title, _, verdicts in self.selectors:
            if (verdict := verdicts.on(self._devices, device)) is not True:
                return verdict and f"{title}: {verdict}"
        return True


def selected(devices: Devices, option: Option, offer: Offer) -> Iterator[tuple[Device, str]]:
    """The devices that match, and those on which a selector errs, with the cause, in their slices' order."""
    memo = devices.memo.get("selected", lambda: Memo(_MOST_SELECTIONS))
    for _, shelves in groupby(offer.shelves, attrgetter("slice_name")):
        found = [_selected_on(devices, option, each, memo) for each in shelves]
        yield from merge(*found, key=lambda each: each[0].position) if found[1:] else found[0]


def _selected_on(devices: Devices, option: Option, shelf: Shelf, memo: Memo) -> list[tuple[Device, str]]:
    key = option.class_name, option.selectors, shelf
    found: list[tuple[Device, str]] | None = memo.find(key)
    if found is None:
        selection = Selection(devices, option)
        verdicts = zip(shelf.devices, map(selection, shelf.devices), strict=True)
        found = memo.get(
            key, lambda: [(device, "" if each is True else each) for device, each in verdicts if each]
        )
        devices.work.spend(len(shelf.devices) * len(selection.selectors) * _KNOWN_VERDICT_WORK)
    return found


def blocking_taints(devices: Devices, device: Device) -> tuple[Taint, ...]:
    taints: Iterable[Taint] = device.traits.taints
    if devices.taint_rules:
        rules = (devices.taint_rules[name].spec for name in sorted(devices.taint_rules))
        taints = [*taints, *(each.taint for each in rules if _applies(devices, each.device_selector, device))]
    return tuple([each for each in taints if each.effect in BLOCKING_EFFECTS])


def untolerated(devices: Devices, option: Option, device: Device) -> Taint | None:
    for taint in blocking_taints(devices, device):
        if not any(each.tolerates(taint) for each in option.tolerations):
            return taint
    return None


def _applies(devices: Devices, tainted: TaintedDevices | None, device: Device) -> bool:
    if tainted is None or (tainted.device_class_name and tainted.device_class_name not in devices.classes):
        return False
    names = zip((tainted.driver, tainted.pool, tainted.device), device.id, strict=True)
    if not all(wanted in ("", name) for wanted, name in names):
        return False
    option = Option("", tainted.device_class_name, selectors=expressions(tainted.selectors))
    return Selection(devices, option)(device) is True
