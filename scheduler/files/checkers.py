"""The pieces that `schema` is built from. Each checks a value and returns it tidied.

Tidied means that nulls are gone, as Helm leaves them everywhere, and that quantities are strings.
"""

import difflib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from scheduler.model import quantity

# A chain of (parent, key) pairs, which costs less to extend than a string.
Path = tuple["Path", str | int] | None


@dataclass
class Findings:
    """What the check of one object has to go on, and the warnings that it gathers."""

    # An API server wrote the object, so what looks unknown may be a newer Kubernetes' work.
    stored: bool
    warnings: list[tuple[Path, str]] = field(default_factory=list)
    # The fields that change no answer.
    unread: set[Path] = field(default_factory=set)


Checker = Callable[[Any, Path, Findings], Any]

# Found in the wrong place, one of these was indented wrongly, and ignoring it would change the answer.
_SCHEDULING_NAMES = """affinity allocatable containers cpu hostNetwork initContainers limits memory
    nodeAffinity nodeName nodeSelector overhead parallelism podAffinity podAntiAffinity priorityClassName
    replicas requests resourceClaims resources runtimeClassName schedulerName schedulingGates taints
    tolerations topologySpreadConstraints unschedulable"""
_SCHEDULING_FIELDS = frozenset(_SCHEDULING_NAMES.split())
_MISPLACED = "does not belong here. Check its indentation"
_field_names: set[str] = set()


class FieldError(Exception):
    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{spell(path)}: {problem}")


def steps(path: Path) -> list[str | int]:
    return [] if path is None else [*steps(path[0]), path[1]]


def spell(path: Path) -> str:
    return "".join(
        f"[{key}]" if isinstance(key, int) else f".{key[:100]}" for key in steps(path)
    ).removeprefix(".")


def nearest(word: str, known: Iterable[str], likeness: float = 0.75) -> str | None:
    by_lower_case = {name.lower(): name for name in sorted(known)}
    matches = difflib.get_close_matches(word[:100].lower(), by_lower_case, n=1, cutoff=likeness)
    return by_lower_case[matches[0]] if matches else None


def _expected(what: str, value: Any, path: Path) -> FieldError:
    if isinstance(value, dict | list):
        found = "a list" if isinstance(value, list) else "a mapping"
        return FieldError(path, f"expected {what}, found {found}. Check the indentation and the dashes")
    return FieldError(path, f"expected {what}, found {json.dumps(value)[:60]}")


def text(value: Any, path: Path, findings: Findings) -> str:
    if type(value) is not str:
        if isinstance(value, int | float):
            raise FieldError(path, f"expected text, but this reads as {json.dumps(value)}. Put it in quotes")
        raise _expected("text", value, path)
    if not value.isascii() and any("\ud800" <= each <= "\udfff" for each in value):
        raise FieldError(path, "holds half of a surrogate pair, which is not text")
    return value


def flag(value: Any, path: Path, findings: Findings) -> bool:
    if type(value) is not bool:
        raise _expected("true or false, without quotes", value, path)
    return value


def integer(least: int = -(2**31), most: int = 2**31 - 1) -> Checker:
    def check(value: Any, path: Path, findings: Findings) -> int:
        if type(value) is float and value.is_integer():
            value = int(value)
        if type(value) is not int:
            raise _expected("a whole number, without quotes", value, path)
        if not least <= value <= most:
            raise FieldError(path, f"must be from {least:,} to {most:,}")
        return value

    return check


def one_of(words: str) -> Checker:
    """Empty text passes too: to Kubernetes it means that the field is unset."""
    choices = words.split()

    def check(value: Any, path: Path, findings: Findings) -> Any:
        if text(value, path, findings) and value not in choices and not findings.stored:
            raise FieldError(path, f"{value[:60]!r} is not one of {', '.join(choices)}")
        return value

    return check


def amount(value: Any, path: Path, findings: Findings) -> str:
    if type(value) not in (str, int, float):
        raise _expected("a quantity, such as 500m, 2 or 1.5Gi", value, path)
    try:
        thousandths = quantity.milli(value)
    except ValueError as error:
        raise FieldError(path, str(error)) from error
    if thousandths < 0:
        raise FieldError(path, f"{value} is negative")
    return str(value).strip()


def amounts(plain_names: str, *, others: bool = False) -> Checker:
    """Quantities by resource. A name without a domain must be a plain name, unless `others` may be."""
    plain = plain_names.split()

    def check(value: Any, path: Path, findings: Findings) -> dict[str, str]:
        if type(value) is not dict:
            raise _expected("resources and their quantities", value, path)
        tidy = {}
        for name, written in value.items():
            at = (path, text(name, path, findings))
            if name not in plain and "/" not in name and not name.startswith(quantity.HUGE_PAGES_PREFIX):
                if match := nearest(name, plain):
                    raise FieldError(at, f"unknown resource. Did you mean {match}?")
                if name in _field_names and plain:
                    raise FieldError(at, _MISPLACED)
                if not (others or findings.stored):
                    raise FieldError(at, "unknown resource. A counted one has a domain, as in nvidia.com/gpu")
            if written is None:
                advice = "has no value. Taken as unset, as by `kubectl apply`; `kubectl create` makes it 0"
                findings.warnings.append((at, advice))
                continue
            tidy[name] = written = amount(written, at, findings)
            # The API server itself writes 1.2Gi as 1288490188800m.
            if written[-1] == "m" and quantity.is_bytes(name) and 0 < quantity.milli(written) < 10**9:
                advice = f"{written} counts thousandths of a byte. Did you mean {written[:-1]}Mi?"
                findings.warnings.append((at, advice))
        return tidy

    return check


def text_map(value: Any, path: Path, findings: Findings) -> dict[str, str]:
    if type(value) is not dict:
        raise _expected("a mapping of `key: value`", value, path)
    for key, written in value.items():
        if not (type(written) is str and written.isascii() and key.isascii()):
            break
    else:
        return value
    for key, written in value.items():
        if written is None and key in _SCHEDULING_FIELDS:
            raise FieldError((path, key), _MISPLACED)
    return {
        text(key, path, findings): "" if written is None else text(written, (path, key), findings)
        for key, written in value.items()
    }


def mapping(value: Any, path: Path, findings: Findings) -> dict[str, Any]:
    if type(value) is not dict:
        raise _expected("a mapping", value, path)
    return value


def list_of(checker: Checker) -> Checker:
    def check(value: Any, path: Path, findings: Findings) -> list[Any]:
        if type(value) is not list:
            raise _expected("a list", value, path)
        return [
            checker(item, (path, index), findings) for index, item in enumerate(value) if item is not None
        ]

    return check


def map_of(checker: Checker) -> Checker:
    def check(value: Any, path: Path, findings: Findings) -> dict[str, Any]:
        return {
            text(key, path, findings): checker(item, (path, key), findings)
            for key, item in mapping(value, path, findings).items()
        }

    return check


def with_one_of(names: str, checker: Checker) -> Checker:
    """A record that has exactly one of some fields."""
    choices = names.split()

    def check(value: Any, path: Path, findings: Findings) -> Any:
        tidy = checker(value, path, findings)
        found = [name for name in choices if tidy.get(name)]
        if len(found) != 1 and not findings.stored:
            has = " and ".join(found) or "none"
            raise FieldError(path, f"needs exactly one of {', '.join(choices)}, and has {has}")
        return tidy

    return check


def unread(value: Any, path: Path, findings: Findings) -> Any:
    """A field that changes no answer, unless it has swallowed one that does."""
    findings.unread.add(path)
    if findings.stored or type(value) not in (dict, list):
        return value
    for key, item in value.items() if type(value) is dict else enumerate(value):
        if key in _SCHEDULING_FIELDS:
            raise FieldError((path, key), _MISPLACED)
        unread(item, (path, key), findings)
    return value


def anything(value: Any, path: Path, findings: Findings) -> Any:
    return without_nulls(value)


def without_nulls(value: Any) -> Any:
    if type(value) is dict:
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if type(value) is list:
        return [without_nulls(item) for item in value if item is not None]
    return value


def record(*, needs: str = "", also: str = "", growing: bool = False, **fields: Checker) -> Checker:
    """A mapping with known `fields`, of which it `needs` some. Those named in `also` are `unread`.

    Kubernetes adds fields to a `growing` record in most releases, so one that looks like no slip of the
    hand draws only a warning there.
    """
    checkers = dict.fromkeys(also.split(), unread) | fields
    required = needs.split()
    _field_names.update(checkers)

    def check(value: Any, path: Path, findings: Findings) -> dict[str, Any]:
        tidy = {}
        for name, written in mapping(value, path, findings).items():
            checker = checkers.get(name)
            if checker is None:
                _judge_unknown(name, value, checkers, growing, path, findings)
                checker = anything
            if written is not None:
                tidy[name] = checker(written, (path, name), findings)
        for name in required:
            if tidy.get(name) in (None, "", []):
                raise FieldError((path, name), "is missing or empty. If it is there, check its indentation")
        return tidy

    return check


def _judge_unknown(
    name: str, siblings: dict[str, Any], known: Iterable[str], growing: bool, path: Path, findings: Findings
) -> None:
    at = (path, text(name, path, findings))
    is_misplaced = name in _field_names and not findings.stored and not _likely_parent(name, siblings)
    if name in _SCHEDULING_FIELDS or is_misplaced:
        hint = nearest(name, known)
        raise FieldError(at, _MISPLACED + (f", or did you mean {hint}?" if hint else ""))
    match = nearest(name, known)
    # A newer Kubernetes names a field by extending an old name, as hostnameOverride did hostname.
    if match and not (findings.stored and abs(len(name) - len(match)) > 2):
        raise FieldError(at, f"unknown field. Did you mean {match}?")
    if not findings.stored:
        if parent := _likely_parent(name, siblings):
            raise FieldError(at, f"unknown field. Should it be indented under {parent}?")
        if not name.isalnum():
            raise FieldError(at, _MISPLACED)
        if not growing:
            raise FieldError(at, f"unknown field. The fields here are {', '.join(sorted(known))}")
        unread(siblings[name], at, findings)
    findings.warnings.append((at, "unknown field, which may be a newer Kubernetes' own"))


def _likely_parent(name: str, siblings: dict[str, Any]) -> str | None:
    """The field that ends on the line before `name`, if it has no value, or holds labels like this one."""
    key, above = None, dict(takewhile(lambda pair: pair[0] != name, siblings.items()))
    while isinstance(above, dict | list) and above:
        if isinstance(above, list):
            above = above[-1]
            continue
        key, above = next(reversed(above.items()))
        if key in ("nodeSelector", "matchLabels") and type(siblings[name]) is str:
            return key
    return key if above is None else None
