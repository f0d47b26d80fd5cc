"""Amounts as a person reads them, on the command line and on the page."""

import re
from collections.abc import Mapping, Sequence

from scheduler.model import quantity
from scheduler.model.devices.classes import class_counted
from scheduler.model.quantity import CPU, PODS, is_bytes, to_quantity

_UNITS = ("Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_MOST_DIGITS = 12
_DIGITS = re.compile(r"([0-9]+)")


def figure(resource: str, amount: int, digits: int = 1) -> str:
    """CPU in cores. Bytes are rounded to the largest binary unit, so that they can be compared by eye."""
    if resource == CPU:
        return f"{amount // 1000}.{amount % 1000:03}".rstrip("0").rstrip(".")
    power = min((amount.bit_length() - 1) // 10, len(_UNITS))
    if power < 1 or not is_bytes(resource):
        return str(amount)
    return f"{amount / 1024**power:.{digits}f}".rstrip("0").rstrip(".") + _UNITS[power - 1]


def told_apart(resource: str, one: int, other: int) -> tuple[str, str]:
    """With as many digits as it takes for two different amounts not to read the same."""
    for digits in range(1, _MOST_DIGITS):
        both = figure(resource, one, digits), figure(resource, other, digits)
        if one == other or both[0] != both[1]:
            break
    return both


def settable(resource: str, amount: int) -> str:
    """Exact, for a reader to put in a manifest. It is in the units of `figure` wherever it can be."""
    text = figure(resource, amount, 3)
    return (
        text
        if quantity.milli(text) == quantity.milli(to_quantity(resource, amount))
        else to_quantity(resource, amount)
    )


def percent(amount: int, whole: int) -> str:
    """Rounded away from 100%, which then means exactly full. Empty for a share of nothing."""
    if not whole:
        return ""
    return f"{amount * 100 // whole if amount <= whole else -(-amount * 100 // whole)}%"


def with_percent(resource: str, amount: int, whole: int) -> str:
    return figure(resource, amount) + (f" ({percent(amount, whole)})" if whole else "")


def out_of(resource: str, amount: int, whole: int) -> str:
    return f"{figure(resource, amount)} of {figure(resource, whole)}"


def noun(resource: str, *, of_one: bool = False) -> str:
    if class_name := class_counted(resource):
        return f"{class_name} device{'' if of_one else 's'}"
    return {CPU: "CPU", PODS: "pod slot"}.get(resource, resource)


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def first_of(names: Sequence[str], shown: int = 1) -> str:
    """Such as `web and 2 others`."""
    return ", ".join(names[:shown]) + (f" and {count(len(names) - shown, 'other')}" if names[shown:] else "")


def requested(requests: Mapping[str, int]) -> str:
    """Such as `0.5 CPU, 1Gi memory`."""
    listed = (
        f"{figure(name, requests[name])} {noun(name, of_one=requests[name] == 1)}"
        for name in sorted(requests)
        if name != PODS
    )
    return ", ".join(listed) or "no resources"


def shortage(resource: str, need: int, free: int) -> str:
    needed, left = told_apart(resource, need, max(int(free), 0))
    return f"needs {needed} {noun(resource, of_one=need == 1)}, {left} free"


def by_number(name: str) -> list[str]:
    """A sort key that puts gpu-2 before gpu-10."""
    parts = _DIGITS.split(name)
    parts[1::2] = [each.zfill(20) for each in parts[1::2]]
    return [*parts, "", name]
