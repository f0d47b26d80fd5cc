"""An ask is what a claim's spec requests. Claims from one template share one."""

from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from scheduler.model.devices.capacity import Consumed
from scheduler.model.devices.classes import WrittenSelector, counted_as, expressions
from scheduler.model.meta import Quantities, Wire
from scheduler.model.node import Toleration
from scheduler.model.quantity import QuantityError, milli

MOST_DEVICES = 32
"""That one claim can be given."""
ALL = 0
"""The count of an option that takes every matching device."""


class DeviceToleration(Toleration, frozen=True, omit_defaults=True):
    toleration_seconds: int | None = None


class _CapacityRequests(Wire):
    requests: Quantities = {}


class _Option(Wire):
    name: str = ""
    device_class_name: str = ""
    selectors: tuple[WrittenSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: _CapacityRequests = msgspec.field(default_factory=_CapacityRequests)


class _Request(Wire):
    name: str = ""
    exactly: _Option | None = None
    first_available: tuple[_Option, ...] = ()


class _Constraint(Wire):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class WrittenAsk(Wire):
    requests: tuple[_Request, ...] | None = ()
    constraints: tuple[_Constraint, ...] = ()
    config: tuple[dict[str, Any], ...] = ()


class Option(NamedTuple):
    """One way to meet a request."""

    name: str
    """The request's, or `request/alternative`."""
    class_name: str
    count_or_all: int = 1
    selectors: tuple[str, ...] = ()
    is_admin: bool = False
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: Consumed = ()

    def is_among(self, names: tuple[str, ...] | list[str]) -> bool:
        """An empty list names every request."""
        return not names or self.name in names or self.name.partition("/")[0] in names


class Constraint(NamedTuple):
    attribute: str
    must_differ: bool
    requests: tuple[str, ...]

    def __str__(self) -> str:
        return f"{'distinct' if self.must_differ else 'match'}Attribute {self.attribute}"


class Ask(NamedTuple):
    requests: tuple[tuple[Option, ...], ...] = ()
    """For each, its options in order of preference."""
    constraints: tuple[Constraint, ...] = ()
    problem: str = ""
    """Why Loadline cannot tell what it asks for."""

    @property
    def options(self) -> list[Option]:
        return [option for options in self.requests for option in options]


def first_asked(ask: Ask) -> Counter[str]:
    """By class, as if each request got its first option. One for `All` counts as one."""
    asked: Counter[str] = Counter()
    for option in (options[0] for options in ask.requests if not options[0].is_admin):
        asked[counted_as(option.class_name)] += option.count_or_all or 1
    return asked


def ask_of(written: WrittenAsk) -> Ask:
    return _ask(msgspec.msgpack.encode((written.requests or (), written.constraints)))


@lru_cache(4096)
def _ask(encoded: bytes) -> Ask:
    requests, constraints = msgspec.msgpack.decode(
        encoded, type=tuple[tuple[_Request, ...], tuple[_Constraint, ...]]
    )
    try:
        return Ask(tuple(map(_options, requests)), tuple(map(_constraint, constraints)))
    except (QuantityError, _Unknown) as error:
        return Ask(problem=str(error))


class _Unknown(Exception):
    pass


def _options(request: _Request) -> tuple[Option, ...]:
    if request.exactly:
        return (_option(request.name, request.exactly),)
    if not request.first_available:
        raise _Unknown(f"request {request.name} has neither exactly nor firstAvailable")
    return tuple(_option(f"{request.name}/{each.name}", each) for each in request.first_available)


def _option(name: str, written: _Option) -> Option:
    if written.allocation_mode not in ("", "ExactCount", "All"):
        raise _Unknown(f"request {name} has the unknown allocationMode {written.allocation_mode}")
    if written.count < 0:
        raise _Unknown(f"request {name} has a count below zero")
    return Option(
        name,
        written.device_class_name,
        ALL if written.allocation_mode == "All" else written.count or 1,
        expressions(written.selectors),
        written.admin_access,
        written.tolerations,
        tuple(sorted((key, milli(amount)) for key, amount in written.capacity.requests.items())),
    )


def _constraint(written: _Constraint) -> Constraint:
    if not (attribute := written.match_attribute or written.distinct_attribute):
        raise _Unknown("a constraint has neither matchAttribute nor distinctAttribute")
    return Constraint(attribute, not written.match_attribute, written.requests)
