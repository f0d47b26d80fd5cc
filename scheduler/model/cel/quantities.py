"""CEL's quantities, carried as bytes. Some functions go by how one was written, so that is carried too."""

import re
from functools import lru_cache
from typing import NamedTuple

from scheduler.model.cel.errors import SelectorError, no_overload
from scheduler.model.quantity import QuantityError, parse

TAG = b"q"

_ONE = 10**9
_INT64 = range(-(2**63), 2**63)
_FORM = re.compile(r"[+-]?0*([0-9]*)\.?([0-9]*)(.*)")
# No digits, which Kubernetes may take for zero, or an exponent that `parse` would cut short.
_UNREADABLE = re.compile(r"[+-]?\.?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?|[0-9.+-]+[eE][+-]?[0-9]{3,}")
_LONGEST = 100


class _Quantity(NamedTuple):
    billionths: int
    # Kubernetes holds it as digits times ten to this power,
    exponent: int
    # and the digits in either 64 bits or a big number.
    is_big: int

    def packed(self) -> bytes:
        return TAG + b"%d %d %d" % self


@lru_cache(4096)
def from_text(text: str) -> bytes:
    if not is_quantity(text):
        raise SelectorError(f"{text!r} is not a quantity")
    exponent = _exponent_in_64_bits(text)
    return _Quantity(int(parse(text) * _ONE), -9 if exponent is None else exponent, exponent is None).packed()


def is_quantity(text: str) -> bool:
    if len(text) > _LONGEST or (text and _UNREADABLE.fullmatch(text)):
        raise SelectorError(f"Loadline cannot read {text[:_LONGEST]!r} as a quantity")
    try:
        parse(text)
    except QuantityError:
        return False
    return text == text.strip()


def billionths(quantity: bytes) -> int:
    return _unpacked(quantity).billionths


def sign(quantity: bytes) -> int:
    amount = billionths(quantity)
    return (amount > 0) - (amount < 0)


def is_integer(quantity: bytes) -> bool:
    """True of 1k and 1536Mi, but not of 1000m, 1.5Gi or 100Ti."""
    amount, exponent, is_big = _unpacked(quantity)
    return not is_big and exponent >= 0 and amount // _ONE in _INT64


def as_integer(quantity: bytes) -> int:
    if not is_integer(quantity):
        raise SelectorError("cannot convert value to integer")
    return billionths(quantity) // _ONE


def as_float(quantity: bytes) -> float:
    """Rounded twice, as in Kubernetes, where 700m is a little over 0.7."""
    amount, exponent, _ = _unpacked(quantity)
    power = float(10 ** abs(exponent))
    return float(amount // 10 ** (exponent + 9)) * (power if exponent >= 0 else 1 / power)


def add(quantity: bytes, other: bytes | int, times: int = 1) -> bytes:
    first = _unpacked(quantity)
    second = _unpacked(other) if isinstance(other, bytes) else _Quantity(other * _ONE, 0, False)
    total = first.billionths + times * second.billionths
    is_big = first.is_big or second.is_big
    # A zero leaves the other term as it was written.
    terms = [term for term in (first, second) if term.billionths or is_big] or [first]
    exponent = min(term.exponent for term in terms)
    return _Quantity(total, exponent, is_big or total // 10 ** (exponent + 9) not in _INT64).packed()


def subtract(quantity: bytes, other: bytes | int) -> bytes:
    return add(quantity, other, -1)


@lru_cache(4096)
def _unpacked(quantity: bytes) -> _Quantity:
    if quantity[:1] != TAG:
        raise no_overload()
    return _Quantity(*map(int, quantity[1:].split()))


def _exponent_in_64_bits(text: str) -> int | None:
    """None for a spelling that Kubernetes reads into a big number."""
    form = _FORM.fullmatch(text)
    assert form
    whole, fraction, suffix = form[1] or "0", form[2], form[3]
    if suffix.endswith("i"):
        return 0 if not fraction and len(whole) + 3 * ("KMGTPE".index(suffix[0]) + 1) <= 14 else None
    power = int(suffix[1:]) if len(suffix) > 1 else len(str(parse("1" + suffix) * _ONE)) - 10
    exponent = power - len(fraction)
    return exponent if len(whole + fraction) <= 18 and exponent >= -9 else None
