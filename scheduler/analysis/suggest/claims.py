"""The changes to a pod's device claims that might let one node meet them."""

from collections.abc import Callable, Iterator
from functools import partial

from scheduler.analysis.suggest.edits import GRAVE, MARKED, SLIGHT, Edit
from scheduler.cache.cluster import Cluster
from scheduler.model.devices.asks import Ask, Constraint, DeviceToleration, Option
from scheduler.model.devices.claims import Claim
from scheduler.model.figures import count
from scheduler.model.record import PodRecord
from scheduler.rules.devices.prospects import Prospects
from scheduler.rules.devices.reach import offers_on
from scheduler.rules.devices.search import AllocationError, Search, TooHard
from scheduler.rules.devices.selection import selected, untolerated
from scheduler.rules.devices.wording import shown

FEWER_DEVICES = "DeviceCount"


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


def _changes(
    prospects: Prospects, claim: Claim, slot: int
) -> Iterator[tuple[str, str, float, Callable[[Ask], Ask]]]:
    """The gravest first, since the earlier a change is, the sooner it is given up."""
    devices, offers = prospects.cluster.devices, offers_on(prospects.cluster, slot)
    options = [each[-1] for each in claim.ask.requests]
    for option in options:
        of_class = (
            device for each in offers for device, _ in selected(devices, option._replace(selectors=()), each)
        )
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
        if fewer := _most_that_fit(prospects, claim, option, slot):
            asked = option.count_or_all or "all"
            text = f"ask for {count(fewer, 'device')}, not {asked}, for request {option.name}"
            cost = 2 * (1 - fewer / (option.count_or_all or fewer + 1))
            yield FEWER_DEVICES, text, cost, partial(_of_option, option, partial(_counting, fewer))


def _most_that_fit(prospects: Prospects, claim: Claim, option: Option, slot: int) -> int:
    """Of one request, if that is fewer than it asks for. With its selectors and constraints if it can be."""
    devices, offers = prospects.cluster.devices, offers_on(prospects.cluster, slot)
    matching = sum(1 for each in offers for _ in selected(devices, option._replace(selectors=()), each))

    def fits(ask: Ask) -> bool:
        try:
            return Search(devices, offers, prospects.stock(slot), [ask]).run() is not None
        except (AllocationError, TooHard):
            return False

    for ask in (claim.ask, Ask(((option,),)), Ask(((option._replace(selectors=()),),))):
        if fits(ask):
            return 0
        for fewer in range(
            min(option.count_or_all - 1 if option.count_or_all else matching, matching), 0, -1
        ):
            if fits(_of_option(option, partial(_counting, fewer), ask)):
                return fewer
    return 0


def _of_option(option: Option, change: Callable[[Option], Option], ask: Ask) -> Ask:
    requests = [
        tuple(change(each) if each.name == option.name else each for each in one) for one in ask.requests
    ]
    return ask._replace(requests=tuple(requests))


def _tolerating(added: DeviceToleration, option: Option) -> Option:
    return option._replace(tolerations=(*option.tolerations, added))


def _without_selector(selector: str, option: Option) -> Option:
    return option._replace(selectors=tuple(each for each in option.selectors if each != selector))


def _counting(number: int, option: Option) -> Option:
    return option._replace(count_or_all=number)


def _without(constraint: Constraint, ask: Ask) -> Ask:
    return ask._replace(constraints=tuple(each for each in ask.constraints if each != constraint))
