"""Where kube-scheduler 1.34.3 is wrong about devices. docs/compatibility.md lists the same.

As for other pods, a disagreement is explained only if it vanishes once the faults are imitated.
"""

import re
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest import mock

import msgspec

from scheduler.cache.devices.inventory import Inventory
from scheduler.cache.memo import Memo
from scheduler.rules.devices import bodies, extended, prospects, search, selection
from scheduler.rules.kubernetes import fit
from tests.parity.devices import plain_search
from tests.parity.devices.comparison import differences, searched_nodes
from tests.parity.devices.outcomes import outcome_on
from tests.parity.devices.random_demand import IMPLICIT
from tests.parity.subject import key_of

NO_TOLERATIONS = "an allocation leaves out its request's tolerations"
IMPLICIT_NAME = "a class's implicit resource name is refused, or is granted with no device"
LISTED_AS_ZERO = "a node that lists none of an extended resource is not served by its class"
CHARGED_TWICE = "a pod with any claim is also given devices for a resource that its node lists"
TAINTS_ALL = "a taint rule with no selector taints every device"
SEEMS_INCOMPLETE = "a complete pool is being updated, on a node that some of its slices do not reach"
ERRS_AFAR = "a selector fails the pod by erring on a device that the node does not reach"
PREEMPTS_AT_ONCE = "preemption is tried before a stranding claim has been freed"
ANOTHER_DEVICE = "a search through every subset names another device that breaks a constraint on all devices"
_BREAKING = re.compile(r"cannot add device \S+")
_PREEMPTION = "deallocation of ResourceClaim completed, preemption: "


def explain(subject, step):
    """The names of the known differences that together account for a disagreement, or None."""
    pod, names = subject.cluster.pods[key_of(step.pod)], []
    if _PREEMPTION in step.message:
        ours = step.message.partition(_PREEMPTION)[0] + _PREEMPTION
        step = msgspec.structs.replace(step, message=ours + "not eligible until its claim is deallocated.")
        names.append(PREEMPTS_AT_ONCE)
    if names and not differences(subject, step):
        return names

    ours = subject.answer(pod.key).message
    if _BREAKING.search(ours) and _BREAKING.sub("", ours) == _BREAKING.sub("", step.message):
        return [ANOTHER_DEVICE]

    def account_for_it(faults):
        with _imitating(subject, pod, faults):
            return not differences(subject, step, order_matters=not faults <= _IMITATIONS.keys())

    present = {name for name, cause in _CAUSES.items() if cause(subject, pod)}
    # The plain search is slow, so it is left out if it can be.
    tries = dict.fromkeys(map(frozenset, (present & _IMITATIONS.keys(), present)))
    if not (needed := next((each for each in tries if each and account_for_it(each)), None)):
        return None
    for name in sorted(needed):
        if len(needed) > 1 and account_for_it(needed - {name}):
            needed -= {name}
    return (
        [*names, *needed]
        if needed <= _IMITATIONS.keys() or _short_cuts_change_nothing(subject, pod)
        else None
    )


def _short_cuts_change_nothing(subject, pod):
    """Or an imitation could hide a fault in them."""
    nodes = searched_nodes(subject, pod)
    usual = [outcome_on(subject.cluster, pod, each) for each in nodes]
    with mock.patch.object(prospects, "Search", plain_search.PlainSearch):
        return usual == [outcome_on(subject.cluster, pod, each) for each in nodes]


@contextmanager
def _imitating(subject, pod, chosen):
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(subject.cluster.devices, "memo", Memo(256)))
        for name in (each for each in _IMITATIONS if each in chosen):
            stack.enter_context(_IMITATIONS[name](subject, pod))
        if faults := set(chosen) - _IMITATIONS.keys():
            faulty = partial(plain_search.PlainSearch, faults=faults)
            stack.enter_context(mock.patch.object(prospects, "Search", faulty))
        if plain_search.SLIPS in chosen:
            stack.enter_context(_configuring_what_was_begun())
        yield


def _dropping_tolerations(*_):
    original = bodies._result
    return mock.patch.object(bodies, "_result", lambda pick: original(pick) | {"tolerations": None})


@contextmanager
def _mistaking_implicit_names(subject, pod):
    """One never gets a device. Beside an explicit name, it is refused if its class has one of those."""
    devices, original = subject.cluster.devices, extended.supplied
    is_alone = all(each.startswith(IMPLICIT) for each in pod.demand.requests if "/" in each)
    suppliers = {
        resource: name
        for resource, name in devices.suppliers.items()
        if is_alone or resource == devices.classes[name].supplies[-1]
    }

    def supplied(*arguments):
        return [each for each in original(*arguments) if not each.startswith(IMPLICIT)]

    with (
        mock.patch.object(devices, "suppliers", suppliers),
        mock.patch.object(extended, "supplied", supplied),
    ):
        yield


def _claiming_listed_resources_too(*_):
    original = extended.claim_for

    def claim_for(cluster, pod, resources):
        return original(cluster, pod, extended.supplied(cluster, pod) if resources or pod.claims else [])

    return mock.patch.object(extended, "claim_for", claim_for)


def _tainting_all(*_):
    original = selection._applies
    return mock.patch.object(selection, "_applies", lambda *each: each[1] is None or original(*each))


def _counting_only_slices_in_reach(*_):
    original = Inventory._offer

    def imitation(*arguments):
        offer = original(*arguments)
        in_reach = {each.slice_name for each in offer.shelves}
        return offer._replace(is_complete=len(in_reach) == offer.shelves[0].slices_in_pool)

    return mock.patch.object(Inventory, "_offer", imitation)


def _zeros(subject):
    for (kind, name), node in list(subject.objects.items()):
        listed = node["status"]["allocatable"] if kind == "Node" else {}
        if zeros := {each: "1" for each, amount in listed.items() if amount == "0"}:
            yield name, node, zeros


@contextmanager
def _taking_zero_as_listed(subject, _):
    """Such a node is made to list one, which no pod may have."""
    changed, original = list(_zeros(subject)), fit.within

    def within(attempt, resource, allowed, reason):
        allowed = allowed.copy()
        allowed[[subject.cluster.nodes.slot_of(name) for name, _, ones in changed if resource in ones]] = 0
        return original(attempt, resource, allowed, reason)

    for _, node, ones in changed:
        subject.observe(
            node | {"status": node["status"] | {"allocatable": node["status"]["allocatable"] | ones}}
        )
    try:
        with mock.patch.object(fit, "within", within):
            yield
    finally:
        for _, node, _ in changed:
            subject.observe(node)


def _selecting_beyond_reach(*_):
    original = search.selected

    def imitation(devices, option, offer):
        names = dict.fromkeys(each.slice_name for each in offer.shelves)
        whole = offer._replace(shelves=[shelf for name in names for shelf in offer.pool.slices[name].shelves])
        reaches = {each.reach for each in offer.shelves}
        return (each for each in original(devices, option, whole) if each[1] or each[0].reach in reaches)

    return mock.patch.object(search, "selected", imitation)


def _configuring_what_was_begun():
    """A request that slips to another alternative keeps the configuration of the one that it began with."""
    original = bodies._config

    def imitation(devices, claim, picks):
        first = {}
        for each in picks:
            first.setdefault(each.option.name.partition("/")[0], each)
        return original(devices, claim, tuple(first.values()))

    return mock.patch.object(bodies, "_config", imitation)


def _asks(subject, pod):
    cluster = subject.cluster
    further = extended.claim_for(cluster, pod, extended.supplied(cluster, pod))
    return [each.ask for each in (*prospects.Wants(cluster, pod).open, further) if each]


def _options(subject, pod):
    return [option for ask in _asks(subject, pod) for option in ask.options]


def _traits(subject):
    slices = subject.cluster.devices.inventory.slices.values()
    return {device.traits for each in slices for shelf in each.shelves for device in shelf.devices}


def _shares(subject):
    return any(each.is_shareable for each in _traits(subject))


_IMITATIONS = {
    NO_TOLERATIONS: _dropping_tolerations,
    LISTED_AS_ZERO: _taking_zero_as_listed,
    CHARGED_TWICE: _claiming_listed_resources_too,
    IMPLICIT_NAME: _mistaking_implicit_names,
    TAINTS_ALL: _tainting_all,
    ERRS_AFAR: _selecting_beyond_reach,
    SEEMS_INCOMPLETE: _counting_only_slices_in_reach,
}
_CAUSES = {
    NO_TOLERATIONS: lambda subject, pod: any(each.tolerations for each in _options(subject, pod)),
    IMPLICIT_NAME: lambda _, pod: any(each.startswith(IMPLICIT) for each in pod.demand.requests),
    LISTED_AS_ZERO: lambda subject, pod: any(
        ones.keys() & pod.demand.requests for *_, ones in _zeros(subject)
    ),
    CHARGED_TWICE: lambda subject, pod: bool(extended.supplied(subject.cluster, pod)),
    TAINTS_ALL: lambda subject, _: any(
        each.spec.device_selector is None for each in subject.cluster.devices.taint_rules.values()
    ),
    SEEMS_INCOMPLETE: lambda subject, pod: (
        not all(each.count_or_all for each in _options(subject, pod))
        and any(len(each.reaches) > 1 for each in subject.cluster.devices.inventory.pools.values())
    ),
    plain_search.MISCOUNTS_SHARES: lambda subject, _: any(
        each.draws and each.is_shareable for each in _traits(subject)
    ),
    ERRS_AFAR: lambda subject, _: any(
        each.shelves[1:] for each in subject.cluster.devices.inventory.slices.values()
    ),
    plain_search.BORROWS: lambda subject, pod: any(map(plain_search.twice_all, _asks(subject, pod))),
    plain_search.SLIPS: lambda subject, pod: any(
        not each.count_or_all
        for ask in _asks(subject, pod)
        for options in ask.requests
        for each in options[1:]
    ),
    plain_search.SHARED_TWICE: lambda subject, pod: (
        _shares(subject) and any(each.count_or_all > 1 for each in _options(subject, pod))
    ),
    plain_search.OVERDRAWN: lambda subject, pod: (
        _shares(subject) and not all(each.count_or_all for each in _options(subject, pod))
    ),
    plain_search.INDISTINCT: lambda subject, pod: any(
        each.must_differ for ask in _asks(subject, pod) for each in ask.constraints
    ),
    plain_search.LEAKS: lambda subject, _: any(each.draws for each in _traits(subject)),
}
