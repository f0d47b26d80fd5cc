"""Label selectors, as they are written and as they are matched."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

Labels = Mapping[str, str]

LABEL_OPERATORS = frozenset({"In", "NotIn", "Exists", "DoesNotExist"})
NODE_OPERATORS = LABEL_OPERATORS | {"Gt", "Lt"}

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def as_int64(text: str) -> int | None:
    if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    return None


class Requirement(msgspec.Struct, frozen=True, order=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def admits(self, value: str | None) -> bool:
        """Whether a label with this value, or None for an absent label, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                have, bound = as_int64(value), as_int64(self.values[0])
                if have is None or bound is None:
                    return False
                return have > bound if self.operator == "Gt" else have < bound
        return False


class Selector(NamedTuple):
    """Requirements that must all hold, in a canonical order. With none, everything matches."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, requirements: Iterable[Requirement]) -> "Selector":
        return cls(tuple(sorted(set(requirements))))

    @classmethod
    def equal_to(cls, labels: Labels) -> "Selector":
        return cls.of(Requirement(key, "In", (value,)) for key, value in labels.items())

    @property
    def keys(self) -> list[str]:
        return [each.key for each in self.requirements]

    def both(self, other: "Selector") -> "Selector":
        return Selector.of(self.requirements + other.requirements)

    def matches(self, labels: Labels) -> bool:
        for each in self.requirements:  # noqa: SIM110 (a generator would take three times as long)
            if not each.admits(labels.get(each.key)):
                return False
        return True


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", "In", ()),))


class LabelSelector(msgspec.Struct, rename="camel"):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


def compile_selector(written: LabelSelector | None) -> Selector:
    """An absent selector matches nothing, and an empty one everything."""
    if written is None:
        return NOTHING
    return Selector.equal_to(written.match_labels).both(Selector(written.match_expressions))
