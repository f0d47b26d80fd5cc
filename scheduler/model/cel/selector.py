"""A device selector, compiled once and put to many devices."""

import math
from contextlib import suppress

from scheduler.model.cel import library, quantities, versions
from scheduler.model.cel.errors import SelectorError, too_deep
from scheduler.model.cel.facts import Facts
from scheduler.model.cel.translation import Translation

__all__ = ["DeviceSelector", "Facts", "SelectorError"]

MAX_BYTES = 10 * 1024

_MICROSECONDS_PER_WEIGHT = 20


class DeviceSelector:
    def __init__(self, expression: str) -> None:
        encoded = expression[: MAX_BYTES + 1].encode(errors="replace")
        if len(encoded) > MAX_BYTES:
            raise SelectorError("the selector is longer than 10 KiB")
        try:
            translation = Translation(library.parse(encoded.decode()))
        except RecursionError:
            raise too_deep() from None
        self._run = library.load(translation.tree)
        self._names = translation.names
        self._whole_domains = translation.whole_domains
        self._sees_everything = translation.sees_everything
        # A bound on the time of one evaluation, in units of 20 µs.
        self.weight: int = math.ceil(translation.microseconds / _MICROSECONDS_PER_WEIGHT)
        # The library plans at the first evaluation, which the weight does not cover.
        with suppress(SelectorError):
            self.matches(Facts("", (), (), False))

    def sees(self, name: str) -> bool:
        """False only if this attribute or capacity, given as "domain/name", cannot bear on the result."""
        return self._sees_everything or name in self._names or name.partition("/")[0] in self._whole_domains

    def matches(self, facts: Facts) -> bool:
        attributes: dict[str, dict[str, object]] = {}
        capacity: dict[str, dict[str, object]] = {}
        for name, kind, value in facts.attributes:
            if self.sees(name):
                _put(attributes, name, versions.from_text(str(value)) if kind == "version" else value)
        for name, amount in facts.capacity:
            if self.sees(name):
                _put(capacity, name, quantities.from_text(amount))
        return self._run(
            {
                "driver": facts.driver,
                "attributes": attributes,
                "capacity": capacity,
                "allowMultipleAllocations": facts.allows_multiple,
            }
        )


def _put(domains: dict[str, dict[str, object]], qualified_name: str, value: object) -> None:
    domain, _, name = qualified_name.partition("/")
    domains.setdefault(domain, {})[name] = value
