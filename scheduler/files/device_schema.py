"""The fields of the kinds of resource.k8s.io."""

from collections import Counter
from typing import Any

from scheduler.files.checkers import (
    Checker,
    FieldError,
    Findings,
    Path,
    amount,
    anything,
    flag,
    integer,
    list_of,
    map_of,
    one_of,
    record,
    text,
    with_one_of,
)
from scheduler.files.pod_schema import METADATA, NODE_SELECTOR, TEXTS, TOLERATIONS

_LARGEST = 2**63 - 1


def _uniquely_named(item: Checker) -> Checker:
    items = list_of(item)

    def check(value: Any, path: Path, findings: Findings) -> Any:
        tidy = items(value, path, findings)
        for name, count in Counter(each["name"] for each in tidy).items():
            if count > 1:
                raise FieldError(path, f"{count} are named {name[:60]!r}")
        return tidy

    return check


_SELECTORS = list_of(record(cel=record(expression=text, needs="expression"), needs="cel"))
_TAINT = record(
    key=text, value=text, effect=one_of("None NoSchedule NoExecute"), also="timeAdded", needs="key effect"
)

CLASS_SPEC = record(selectors=_SELECTORS, config=anything, extendedResourceName=text, growing=True)
TAINT_RULE_SPEC = record(
    deviceSelector=record(driver=text, pool=text, device=text, deviceClassName=text, selectors=_SELECTORS),
    taint=_TAINT,
    needs="taint",
)

_REACH: dict[str, Any] = {"nodeName": text, "nodeSelector": NODE_SELECTOR, "allNodes": flag}
_COUNTERS = map_of(record(value=amount, needs="value"))
_ATTRIBUTE = record(int=integer(-_LARGEST - 1, _LARGEST), bool=flag, string=text, version=text)
_REQUEST_POLICY = record(
    default=amount,
    validValues=list_of(amount),
    validRange=record(min=amount, max=amount, step=amount, needs="min"),
)
_DEVICE = record(
    name=text,
    attributes=map_of(_ATTRIBUTE),
    capacity=map_of(record(value=amount, requestPolicy=_REQUEST_POLICY, needs="value")),
    consumesCounters=list_of(record(counterSet=text, counters=_COUNTERS, needs="counterSet")),
    taints=list_of(_TAINT),
    allowMultipleAllocations=flag,
    bindsToNode=flag,
    bindingConditions=TEXTS,
    bindingFailureConditions=TEXTS,
    **_REACH,
    needs="name",
    growing=True,
)
SLICE_SPEC = with_one_of(
    "nodeName nodeSelector allNodes perDeviceNodeSelection",
    record(
        driver=text,
        pool=record(
            name=text,
            generation=integer(0, _LARGEST),
            resourceSliceCount=integer(1, _LARGEST),
            needs="name resourceSliceCount",
        ),
        devices=_uniquely_named(_DEVICE),
        perDeviceNodeSelection=flag,
        sharedCounters=_uniquely_named(record(name=text, counters=_COUNTERS, needs="name")),
        **_REACH,
        needs="driver pool",
        growing=True,
    ),
)

_OPTION: dict[str, Any] = {
    "deviceClassName": text,
    "selectors": _SELECTORS,
    "allocationMode": one_of("ExactCount All"),
    "count": integer(0, _LARGEST),
    "tolerations": TOLERATIONS,
    "capacity": record(requests=map_of(amount)),
}
_REQUEST = record(
    name=text,
    exactly=record(adminAccess=flag, **_OPTION, needs="deviceClassName"),
    firstAvailable=_uniquely_named(record(name=text, **_OPTION, needs="name deviceClassName")),
    needs="name",
)
_CONSTRAINT = record(requests=TEXTS, matchAttribute=text, distinctAttribute=text)
_ASK = record(
    requests=_uniquely_named(with_one_of("exactly firstAvailable", _REQUEST)),
    constraints=list_of(with_one_of("matchAttribute distinctAttribute", _CONSTRAINT)),
    config=anything,
)


def _ask(value: Any, path: Path, findings: Findings) -> Any:
    """A constraint on a misspelt request would hold nothing back."""
    tidy = _ASK(value, path, findings)
    names = []
    for request in tidy.get("requests", ()):
        alternatives = request.get("firstAvailable", ())
        names += [request["name"], *(f"{request['name']}/{each['name']}" for each in alternatives)]
    for index, constraint in enumerate(tidy.get("constraints", ())):
        if strays := [each for each in constraint.get("requests", ()) if each not in names]:
            raise FieldError(((path, "constraints"), index), f"there is no request {strays[0][:60]!r}")
    return tidy


CLAIM_SPEC = record(devices=_ask)
TEMPLATE_SPEC = record(metadata=METADATA, spec=CLAIM_SPEC, needs="spec")
