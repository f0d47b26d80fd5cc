"""Faults to plant in Loadline, one for each rule about devices, which the comparison must catch."""

import itertools
from unittest import mock

from scheduler.cache.devices import inventory
from scheduler.cache.devices.use import Stock
from scheduler.model.devices import classes
from scheduler.model.devices.asks import Option
from scheduler.rules.devices import alike, allocator, bodies, extended, search
from scheduler.rules.devices.search import Search
from tests.parity.devices.replay import replay
from tests.parity.subject import Subject


def _overlooking(kind, field, instead=None):
    """Wherever an object of that kind has the field, it is dropped, or has another value."""

    def altered(value):
        if isinstance(value, list):
            return list(map(altered, value))
        if not isinstance(value, dict):
            return value
        kept = {key: altered(each) for key, each in value.items() if key != field}
        return kept | {field: instead} if field in value and instead is not None else kept

    def observe(original, subject, obj):
        original(subject, altered(obj) if obj["kind"] == kind else obj)

    return _wrapping(Subject, "observe", observe)


def _wrapping(owner, name, wrapper):
    """`wrapper` takes the original, and then its arguments."""

    def plant():
        original = getattr(owner, name)
        return mock.patch.object(owner, name, lambda *arguments: wrapper(original, *arguments))

    return plant


def _replacing(owner, name, replacement):
    return lambda: mock.patch.object(owner, name, replacement)


def _altering(owner, name, change):
    return _wrapping(owner, name, lambda original, *arguments: change(original(*arguments)))


def _alternatives_reversed(original, self, index, ask):
    original(self, index, ask._replace(requests=tuple(each[::-1] for each in ask.requests)))


def _all_that_are_free(original, self, way):
    return (each for each in original(self, way) if each.error or self._left[each.device] is not None)


def _only_matching(original, self, index, ask):
    original(
        self, index, ask._replace(constraints=tuple(each for each in ask.constraints if not each.must_differ))
    )


def _only_distinct(original, self, index, ask):
    original(
        self, index, ask._replace(constraints=tuple(each for each in ask.constraints if each.must_differ))
    )


def _never_going_back(original, self, request, way, candidates, need):
    return itertools.islice(original(self, request, way, candidates, need), 1)


def _no_counters_drawn_before(original, self, pool, generation):
    return pool.counters(generation)


_SLICE, _CLAIM, _CLASS, _RULE = "ResourceSlice", "ResourceClaim", "DeviceClass", "DeviceTaintRule"
FAULTS = {
    "a class's last selector is skipped": _wrapping(
        Subject,
        "observe",
        lambda original, subject, obj: original(
            subject,
            obj | {"spec": obj["spec"] | {"selectors": obj["spec"]["selectors"][:-1]}}
            if (obj["kind"], obj["metadata"]["name"]) == (_CLASS, "big")
            else obj,
        ),
    ),
    "a request's selectors are skipped": _overlooking(_CLAIM, "selectors"),
    "a selector that errs is false": _altering(
        search, "selected", lambda found: (each for each in found if not each[1])
    ),
    "old generations count": _overlooking(_SLICE, "generation"),
    "every pool is complete": _altering(
        inventory.Inventory, "_offer", lambda each: each._replace(is_complete=True)
    ),
    "every pool is valid": _altering(inventory.Inventory, "_offer", lambda each: each._replace(repeated="")),
    "a slice's matchFields are overlooked": _overlooking(_SLICE, "matchFields"),
    "a slice's NotIn is In": _overlooking(_SLICE, "operator", "In"),
    "allNodes reaches none": _overlooking(_SLICE, "allNodes"),
    "a device's own reach is overlooked": _overlooking(_SLICE, "perDeviceNodeSelection"),
    "a count is one": _overlooking(_CLAIM, "count"),
    "All is one": _overlooking(_CLAIM, "allocationMode"),
    "All is those that are free": _wrapping(Search, "_candidates", _all_that_are_free),
    "a claim holds any number of devices": _replacing(search, "MOST_DEVICES", 100),
    "the last alternative is preferred": _wrapping(Search, "_read", _alternatives_reversed),
    "the search never goes back": _wrapping(Search, "_pick", _never_going_back),
    "matchAttribute is overlooked": _wrapping(Search, "_read", _only_distinct),
    "distinctAttribute is overlooked": _wrapping(Search, "_read", _only_matching),
    "an attribute's type is overlooked": _altering(search, "_value", lambda value: value and str(value[1])),
    "a device need not have a constrained attribute": _altering(search, "_value", lambda value: value or 0),
    "a parent's name does not name its alternatives": _replacing(
        Option, "is_among", lambda option, names: not names or option.name in names
    ),
    "admin access is overlooked": _overlooking(_CLAIM, "adminAccess"),
    "devices in use are free": _altering(Stock, "left_of", lambda left: left or ()),
    "an allocated claim is reached from anywhere": _overlooking(_CLAIM, "nodeSelector"),
    "a claim that others reserve is freed": _overlooking(_CLAIM, "reservedFor"),
    "counters are overlooked": _overlooking(_SLICE, "consumesCounters"),
    "other claims draw no counters": _wrapping(Stock, "counters_left", _no_counters_drawn_before),
    "no device is shareable": _overlooking(_SLICE, "allowMultipleAllocations"),
    "requests for capacity are overlooked": _overlooking(_CLAIM, "capacity"),
    "other claims' shares take nothing": _overlooking(_CLAIM, "consumedCapacity"),
    "a policy's default is overlooked": _overlooking(_SLICE, "default"),
    "a policy's values are overlooked": _overlooking(_SLICE, "validValues"),
    "a policy's minimum is overlooked": _overlooking(_SLICE, "min"),
    "a policy's maximum is overlooked": _overlooking(_SLICE, "max"),
    "a policy's step is overlooked": _overlooking(_SLICE, "step"),
    "a device's taints are overlooked": _overlooking(_SLICE, "taints"),
    "tolerations are overlooked": _overlooking(_CLAIM, "tolerations"),
    "a toleration's effect is overlooked": _overlooking(_CLAIM, "effect"),
    "taint rules are overlooked": _overlooking(_RULE, "deviceSelector"),
    "a taint rule's class is overlooked": _overlooking(_RULE, "deviceClassName"),
    "a taint rule's selectors are overlooked": _overlooking(_RULE, "selectors"),
    "a taint rule's pool is overlooked": _overlooking(_RULE, "pool"),
    "binding conditions are overlooked": _overlooking(_SLICE, "bindingConditions"),
    "a pool that must be attached is not tried last": _replacing(
        inventory, "_makes_pods_wait", lambda _: False
    ),
    "a failed binding is overlooked": _overlooking(_CLAIM, "bindingFailureConditions"),
    "bindsToNode is overlooked": _overlooking(_SLICE, "bindsToNode"),
    "no class supplies a named resource": _overlooking(_CLASS, "extendedResourceName"),
    "no class has an implicit name": _replacing(classes, "_IMPLICIT_PREFIX", "none/"),
    "a node that lists a resource gets a claim too": _replacing(
        extended,
        "claim_on",
        lambda cluster, pod, _: extended.claim_for(cluster, pod, extended.supplied(cluster, pod)),
    ),
    "init containers get no devices": _altering(
        extended, "mappings", lambda found: (each for each in found if each.container != "init")
    ),
    "a class's config is left out": _overlooking(_CLASS, "config"),
    "a claim's config is left out": _overlooking(_CLAIM, "config"),
    "an allocation names no nodes": _replacing(allocator, "_nodes", lambda *_: None),
    "a share has no ID": _altering(bodies, "_result", lambda result: result | {"shareID": None}),
    "nodes are alike whatever is in use": _replacing(alike, "_local_use", lambda *_: ()),
    "nodes are alike whatever they offer": _replacing(alike, "_local_offer", lambda *_: ()),
    "nodes are alike whatever they reach": _replacing(alike.View, "_describe_remote", lambda *_: ()),
}


def first_to_catch(fault, judged):
    """The first recording and step that the fault leaves unexplained. Each recording has the pods to try."""
    with FAULTS[fault]():
        for recording, names in judged:
            for decision in replay(recording, names):
                if decision.differences and not decision.explanation:
                    return recording, decision.step
    return None
