"""Kubernetes quantities, read exactly. CPU is counted in millicores and everything else in base units."""

import math
import re
from fractions import Fraction

from cachetools import LRUCache, cached

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
EPHEMERAL_STORAGE = "ephemeral-storage"
HUGE_PAGES_PREFIX = "hugepages-"

Quantity = str | int | float

_MAX_LENGTH = 100
# Far beyond any real amount, and small enough that `1e999999999` costs nothing to read.
_MAX_EXPONENT = 200
_BINARY_CAP = 2**63 - 1
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_PATTERN = re.compile(r"([+-]?)([0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE]([+-]?[0-9]+)|([KMGTPE]i|[numkMGTPE]?))")


class QuantityError(ValueError):
    """Text that is not a quantity."""


def parse(quantity: Quantity) -> Fraction:
    """The exact value, its magnitude rounded up to 10^-9 as Kubernetes does."""
    text = str(quantity).strip()
    match = _PATTERN.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if match is None:
        raise QuantityError(f"{text[:_MAX_LENGTH]!r} is not a quantity, such as 500m, 2 or 1.5Gi")
    sign, digits, exponent, suffix = match.groups()
    value = Fraction(digits)
    if suffix in _BINARY:
        value = min(value * 2 ** _BINARY[suffix], Fraction(_BINARY_CAP))
    else:
        power = int(exponent) if exponent else _DECIMAL[suffix]
        value *= Fraction(10) ** max(-_MAX_EXPONENT, min(power, _MAX_EXPONENT))
    value = Fraction(math.ceil(value * 10**9), 10**9)
    return -value if sign == "-" else value


@cached(LRUCache(4096), key=str)
def milli(quantity: Quantity) -> int:
    """Thousandths, rounded up: the precision at which the API server stores a resource."""
    return math.ceil(parse(quantity) * 1000)


def from_milli(resource: str, thousandths: int) -> int:
    return thousandths if resource == CPU else -(-thousandths // 1000)


def amount(resource: str, quantity: Quantity) -> int:
    """Millicores for CPU and base units otherwise, rounded up."""
    return from_milli(resource, milli(quantity))


def is_bytes(resource: str) -> bool:
    return resource in (MEMORY, EPHEMERAL_STORAGE) or resource.startswith(HUGE_PAGES_PREFIX)


def is_counted(resource: str) -> bool:
    """Whether the resource is an opaque counter, such as a GPU."""
    return resource not in (CPU, PODS) and not is_bytes(resource)


def to_quantity(resource: str, value: int) -> str:
    """The shortest quantity that `amount` reads back as exactly `value`."""
    if resource == CPU:
        return f"{value}m" if value % 1000 else str(value // 1000)
    forms = [str(value)]
    if value and is_bytes(resource):
        units = {suffix: 2**power for suffix, power in _BINARY.items()}
        units |= {suffix: 10**power for suffix, power in _DECIMAL.items() if power > 0}
        forms += [f"{value // unit}{suffix}" for suffix, unit in units.items() if value % unit == 0]
    return min(forms, key=len)
