"""How much of a device's capacity a request takes. Amounts are in thousandths."""

from typing import NamedTuple

from scheduler.model.meta import FrozenWire
from scheduler.model.quantity import Quantity, milli, to_quantity

Consumed = tuple[tuple[str, int], ...]
"""By the name of each capacity, in order."""


class _Range(FrozenWire, frozen=True):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity | None = None


class _RequestPolicy(FrozenWire, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: _Range | None = None


class WrittenCapacity(FrozenWire, frozen=True):
    value: Quantity = 0
    request_policy: _RequestPolicy = _RequestPolicy()


class Capacity(NamedTuple):
    name: str
    """As the device has it, with or without a domain."""
    total: int
    default: int
    choices: tuple[int, ...]
    least: int
    most: int
    step: int

    @classmethod
    def of(cls, name: str, written: WrittenCapacity) -> "Capacity":
        total, policy = milli(written.value), written.request_policy
        bounds = policy.valid_range or _Range()
        return cls(
            name,
            total,
            total if policy.default is None else milli(policy.default),
            tuple(sorted(map(milli, policy.valid_values))),
            milli(bounds.min),
            total if bounds.max is None else milli(bounds.max),
            milli(bounds.step or 0),
        )

    def cost(self, asked: int | None) -> int | None:
        """What a request takes once it is rounded up. None if the device allows no such amount."""
        if asked is None:
            return self.default
        if self.choices:
            return next((each for each in self.choices if each >= asked), None)
        over = max(asked - self.least, 0)
        amount = self.least + (-(-over // self.step) * self.step if self.step else over)
        return amount if amount <= self.most else None


def consumed_by(asked: Consumed, capacities: tuple[Capacity, ...]) -> Consumed | None:
    """None if even an unused device could not give that."""
    wanted, consumed = dict(asked), []
    for each in capacities:
        cost = each.cost(wanted.pop(each.name, None))
        if cost is None or cost > each.total:
            return None
        consumed.append((each.name, cost))
    return None if wanted else tuple(consumed)


def as_quantity(thousandths: int) -> str:
    return f"{thousandths}m" if thousandths % 1000 else to_quantity("memory", thousandths // 1000)
