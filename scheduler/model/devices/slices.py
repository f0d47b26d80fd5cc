"""ResourceSlices. A slice is kept as shelves: its devices, grouped by the nodes that reach them."""

import sys
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

import msgspec
from cachetools import FIFOCache

from scheduler.model.cel.facts import Facts
from scheduler.model.devices.capacity import Capacity, WrittenCapacity
from scheduler.model.meta import Object, Wire
from scheduler.model.node import NodeSelector, Taint
from scheduler.model.quantity import Quantity, QuantityError, milli

PoolId = tuple[str, str]
"""A driver, and the name of one of its pools."""
DeviceId = tuple[str, str, str]
"""The same, and the name of a device."""
CounterId = tuple[str, str]
"""A counter set of a pool, and one of its counters."""
Reach = str | NodeSelector | None
"""A node's name, a selector, or all nodes."""

UNKNOWN_KIND = "unknown"
"""Of an attribute from a newer Kubernetes, such as a list."""

_Part = TypeVar("_Part", bound=Hashable)
# The devices of one model differ in little but their serial numbers.
_parts: FIFOCache[Hashable, Hashable] = FIFOCache(8192)


class _Attribute(Wire):
    number: int | None = msgspec.field(default=None, name="int")
    truth: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class _Counter(Wire):
    value: Quantity = 0


class _CounterSet(Wire):
    name: str = ""
    counters: dict[str, _Counter] = {}


class _Consumption(Wire):
    counter_set: str = ""
    counters: dict[str, _Counter] = {}


class _Reaching(Wire):
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False

    @property
    def reach(self) -> Reach:
        # A form from a newer Kubernetes reaches no node.
        return None if self.all_nodes else self.node_name or self.node_selector or NodeSelector()


class _Device(_Reaching):
    name: str = ""
    attributes: dict[str, _Attribute] = {}
    capacity: dict[str, WrittenCapacity] = {}
    consumes_counters: tuple[_Consumption, ...] = ()
    taints: tuple[Taint, ...] = ()
    allow_multiple_allocations: bool = False
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class _Pool(Wire):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(_Reaching):
    driver: str = ""
    pool: _Pool = msgspec.field(default_factory=_Pool)
    devices: tuple[_Device, ...] | None = ()
    per_device_node_selection: bool = False
    shared_counters: tuple[_CounterSet, ...] = ()


class ResourceSlice(Object):
    spec: _SliceSpec = msgspec.field(default_factory=_SliceSpec)


class Traits(NamedTuple):
    """What bears on a device's use, beside what selectors see."""

    capacity: tuple[Capacity, ...]
    draws: tuple[tuple[CounterId, int], ...]
    taints: tuple[Taint, ...]
    is_shareable: bool
    binds_to_node: bool
    binding_conditions: tuple[str, ...]
    failure_conditions: tuple[str, ...]


@dataclass(slots=True, eq=False)
class Device:
    id: DeviceId
    facts: Facts
    traits: Traits
    reach: Reach
    position: int = 0
    """In its slice."""

    @property
    def is_local(self) -> bool:
        return isinstance(self.reach, str)

    def overdraws(self, counters_left: dict[CounterId, int]) -> bool:
        """A counter that its pool lacks cannot be drawn on."""
        return any(amount > counters_left.get(counter, -1) for counter, amount in self.traits.draws)

    def attribute(self, name: str) -> Hashable:
        """Its kind and value, or None."""
        return next((each[1:] for each in self.facts.attributes if each[0] == name), None)


@dataclass(slots=True, eq=False)
class Shelf:
    slice_name: str
    pool: PoolId
    generation: int
    slices_in_pool: int
    reach: Reach
    devices: tuple[Device, ...]


class SliceRecord(NamedTuple):
    pool: PoolId
    generation: int
    counters: dict[CounterId, int]
    shelves: tuple[Shelf, ...]

    @classmethod
    def of(cls, written: ResourceSlice) -> "SliceRecord":
        spec, name = written.spec, written.metadata.name
        pool, generation = (sys.intern(spec.driver), sys.intern(spec.pool.name)), spec.pool.generation
        by_reach: dict[Reach, list[Device]] = {} if spec.per_device_node_selection else {spec.reach: []}
        try:
            for position, each in enumerate(spec.devices or ()):
                device = _device(pool, each, each.reach if spec.per_device_node_selection else spec.reach)
                device.position = position
                by_reach.setdefault(device.reach, []).append(device)
            counters = {
                key: amount for each in spec.shared_counters for key, amount in _amounts(each.name, each)
            }
        except QuantityError:
            # Devices of unknown size are given to nobody.
            by_reach, counters = {}, {}
        count = spec.pool.resource_slice_count
        shelves = [
            Shelf(name, pool, generation, count, reach, tuple(each)) for reach, each in by_reach.items()
        ]
        return cls(pool, generation, counters, tuple(shelves))


def _device(pool: PoolId, written: _Device, reach: Reach) -> Device:
    driver = pool[0]

    def qualified(name: str) -> str:
        return sys.intern(name if "/" in name else f"{driver}/{name}")

    attributes = [_shared((qualified(name), *_typed(each))) for name, each in written.attributes.items()]
    capacity = sorted(written.capacity.items())
    facts = Facts(
        driver,
        tuple(sorted(attributes, key=lambda each: each[0])),
        _shared(tuple((qualified(name), str(each.value)) for name, each in capacity)),
        written.allow_multiple_allocations,
    )
    traits = Traits(
        tuple(Capacity.of(*each) for each in capacity),
        tuple(
            sorted(draw for each in written.consumes_counters for draw in _amounts(each.counter_set, each))
        ),
        written.taints,
        written.allow_multiple_allocations,
        written.binds_to_node,
        written.binding_conditions,
        written.binding_failure_conditions,
    )
    return Device((*pool, sys.intern(written.name)), facts, _shared(traits), reach)


def _typed(attribute: _Attribute) -> tuple[str, int | bool | str]:
    if attribute.string is not None:
        return "string", attribute.string
    if attribute.number is not None:
        return "int", attribute.number
    if attribute.truth is not None:
        return "bool", attribute.truth
    return ("version", attribute.version) if attribute.version else (UNKNOWN_KIND, "")


def _amounts(counter_set: str, written: _CounterSet | _Consumption) -> list[tuple[CounterId, int]]:
    return [(_shared((counter_set, name)), milli(each.value)) for name, each in written.counters.items()]


def _shared(part: _Part) -> _Part:
    return cast(_Part, _parts.setdefault(part, part))
