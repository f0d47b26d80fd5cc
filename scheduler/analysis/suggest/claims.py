"""The changes to a pod's device claims that might let one node meet them."""

from collections.abc import Callable, Iterator
from functools import partial

from scheduler.analysis.suggest.edits import GRAVE, MARKED, SLIGHT, Edit
from scheduler.cache.cluster import Cluster
from scheduler.model.devices.asks import MOST_DEVICES, Ask, Constraint, DeviceToleration, Option
from scheduler.model.devices.capacity import as_quantity
from scheduler.model.devices.claims import Claim
from scheduler.model.devices.slices import Device
from scheduler.model.figures import count
from scheduler.model.record import PodRecord
from scheduler.rules.devices.prospects import Prospects
from scheduler.rules.devices.reach import offers_on
from scheduler.rules.devices.selection import selected, untolerated
from scheduler.rules.devices.wording import shown

FEWER_DEVICES = "DeviceCount"

_Change = tuple[str, str, float, Callable[[Ask], Ask]]
"""The kind, the text and the cost of an `Edit`, and what it does."""


def claim_edits(cluster: Cluster, pod: PodRecord, slot: int) -> Iterator[Edit]:
    prospects = Prospects(cluster, pod)
    for claim in prospects.wants.open:
        template = next(each.template for each in pod.claims if each.key == claim.key)
        where = f"template {template}" if template else f"claim {claim.name}"
        for kind, text, cost, change in _changes(prospects, claim, slot):
            yield Edit(kind, f"{text} in {where}", cost, claim=template or claim.name, of_ask=change)


def edited_claims(cluster: Cluster, pod: PodRecord, edit: Edit) -> Iterator[Claim]:
    """Those of the pod's claims that the edit bears on."""
    for _, key, template in pod.claims:
        if (claim := cluster.devices.claims.get(key)) and edit.claim == (template or claim.name):
            yield claim


def _changes(prospects: Prospects, claim: Claim, slot: int) -> Iterator[_Change]:
    """The gravest first, since the earlier a change is, the sooner it is given up."""
    devices = prospects.cluster.devices
    options = [each[-1] for each in claim.ask.requests]
    for option in options:
        of_class = _of_class(prospects, option, slot)
        for taint in dict.fromkeys(filter(None, (untolerated(devices, option, each) for each in of_class))):
            added = DeviceToleration(taint.key, "Equal", taint.value, taint.effect)
            change = partial(_of_option, option, partial(_tolerating, added))
            yield (
                "DeviceToleration",
                f"tolerate the device taint {taint} for request {option.name}",
                GRAVE,
                change,
            )
    for option in options:
        for selector in option.selectors:
            change = partial(_of_option, option, partial(_without_selector, selector))
            yield (
                "DeviceSelector",
                f"remove the selector {shown(selector)} of request {option.name}",
                MARKED,
                change,
            )
    for constraint in claim.ask.constraints:
        yield "DeviceConstraint", f"remove the constraint {constraint}", SLIGHT, partial(_without, constraint)
    for option in options:
        yield from _smaller(prospects, option, slot)


def _smaller(prospects: Prospects, option: Option, slot: int) -> Iterator[_Change]:
    """Every smaller count, of which the largest that will do is kept."""
    stock, of_class = prospects.stock(slot), _of_class(prospects, option, slot)
    for name, asked in option.capacity:
        left = (
            rest
            for device in of_class
            if (amounts := stock.left_of(device)) is not None
            for each, rest in zip(
                device.traits.capacity,
                amounts or [each.total for each in device.traits.capacity],
                strict=True,
            )
            if each.name == name
        )
        if 0 < (most := max(left, default=0)) < asked:
            text = (
                f"ask for {as_quantity(most)} of {name}, not {as_quantity(asked)}, for request {option.name}"
            )
            yield (
                "DeviceCapacity",
                text,
                2 * (1 - most / asked),
                partial(_of_option, option, partial(_capped, name, most)),
            )
    asked_for = option.count_or_all or len(of_class)
    for fewer in range(1, min(asked_for, len(of_class) + 1, MOST_DEVICES + 1)):
        text = f"ask for {count(fewer, 'device')}, not {option.count_or_all or 'all'},"
        change = partial(_of_option, option, partial(_at_most, fewer))
        yield FEWER_DEVICES, f"{text} for request {option.name}", 2 * (1 - fewer / asked_for), change


def _of_class(prospects: Prospects, option: Option, slot: int) -> list[Device]:
    devices, any_of_them = prospects.cluster.devices, option._replace(selectors=())
    return [
        device
        for each in offers_on(prospects.cluster, slot)
        for device, _ in selected(devices, any_of_them, each)
    ]


def _of_option(option: Option, change: Callable[[Option], Option], ask: Ask) -> Ask:
    requests = [
        tuple(change(each) if each.name == option.name else each for each in one) for one in ask.requests
    ]
    return ask._replace(requests=tuple(requests))


def _tolerating(added: DeviceToleration, option: Option) -> Option:
    return option._replace(tolerations=(*option.tolerations, added))


def _without_selector(selector: str, option: Option) -> Option:
    return option._replace(selectors=tuple(each for each in option.selectors if each != selector))


def _at_most(number: int, option: Option) -> Option:
    return option._replace(count_or_all=min(option.count_or_all or number, number))


def _capped(name: str, amount: int, option: Option) -> Option:
    return option._replace(capacity=tuple((dict(option.capacity) | {name: amount}).items()))


def _without(constraint: Constraint, ask: Ask) -> Ask:
    return ask._replace(constraints=tuple(each for each in ask.constraints if each != constraint))
