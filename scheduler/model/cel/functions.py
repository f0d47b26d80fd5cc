"""The functions written in Python: those that Kubernetes adds to CEL, and those that the guards call."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from scheduler.model.cel import patterns, quantities, strings, versions
from scheduler.model.cel.errors import SelectorError, lacking, no_overload


class Function(NamedTuple):
    name: str
    # `object` takes any value.
    parameters: tuple[type, ...]
    run: Callable[..., object]
    is_method: bool = False


def _compare(left: bytes, right: bytes) -> int:
    rank: Callable[[bytes], Any] = (
        quantities.billionths if left[:1] == quantities.TAG else versions.precedence
    )
    first, second = rank(left), rank(right)
    return int(first > second) - int(first < second)


def _same(left: bytes, right: object) -> bool:
    return isinstance(right, bytes) and left[0] == right[0] and _compare(left, right) == 0


def _equal(left: bytes, right: object) -> bool:
    """Unlike `!=` and `in`, `==` fails on a value of another type."""
    if right is not None and not (isinstance(right, bytes) and left[0] == right[0]):
        raise no_overload()
    return _same(left, right)


def _among(value: bytes, items: object) -> bool:
    # Against plain values, kube-scheduler's answer depends on how it has optimized the expression.
    if not isinstance(items, list) or not all(isinstance(item, bytes) for item in items):
        raise lacking("a search for a quantity or version among other values")
    return any(_same(value, item) for item in items)


def _holds_no_tagged(value: object) -> bool:
    if isinstance(value, bytes):
        raise lacking("a comparison of lists, maps or optionals that hold a quantity or version")
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return all(map(_holds_no_tagged, items))


def _fail(error: SelectorError) -> None:
    raise SelectorError(str(error))


def _of_integers(name: str, reduce: Callable[[list[int]], int]) -> Function:
    def run(items: list[Any]) -> int:
        if any(type(item) is not int for item in items):
            raise lacking(f"{name}() of anything but integers")
        if not items and name in ("min", "max"):
            raise SelectorError(f"{name} called on empty list")
        if sum(map(abs, items)) >= 2**63 and name == "sum":
            raise SelectorError("integer overflow")
        return reduce(items)

    return Function(name, (list,), run, True)


OF_KUBERNETES = (
    Function("quantity", (str,), quantities.from_text),
    Function("isQuantity", (str,), quantities.is_quantity),
    Function("sign", (bytes,), quantities.sign),
    Function("isInteger", (bytes,), quantities.is_integer, True),
    Function("asInteger", (bytes,), quantities.as_integer, True),
    Function("asApproximateFloat", (bytes,), quantities.as_float, True),
    *(Function("add", (bytes, other), quantities.add, True) for other in (bytes, int)),
    *(Function("sub", (bytes, other), quantities.subtract, True) for other in (bytes, int)),
    *(Function("semver", given, versions.from_text) for given in ((str,), (str, bool))),
    *(Function("isSemver", given, versions.is_version) for given in ((str,), (str, bool))),
    Function("major", (bytes,), partial(versions.part, 0), True),
    Function("minor", (bytes,), partial(versions.part, 1), True),
    Function("patch", (bytes,), partial(versions.part, 2), True),
    Function("compareTo", (bytes, bytes), _compare, True),
    Function("isGreaterThan", (bytes, bytes), lambda left, right: _compare(left, right) > 0, True),
    Function("isLessThan", (bytes, bytes), lambda left, right: _compare(left, right) < 0, True),
    _of_integers("sum", sum),
    _of_integers("min", min),
    _of_integers("max", max),
    _of_integers("isSorted", lambda items: items == sorted(items)),
)

OF_GUARDS = (
    Function("tagged_equal", (bytes, object), _equal),
    Function("tagged_same", (bytes, object), _same),
    Function("tagged_among", (bytes, object), _among),
    Function("holds_no_tagged", (object,), _holds_no_tagged),
    Function("no_overload", (), partial(_fail, no_overload())),
    Function("lacks", (str,), lambda what: _fail(lacking(what))),
    Function("numeral", (str,), strings.numeral),
    Function("affordable", (str,), patterns.affordable),
    Function("plain_format", (str, list), strings.formatted),
    Function("plain_substring", (str, int, int), strings.substring),
    Function("index_from", (str, str, int, bool), strings.index_from),
)
