"""An allocator hands out what a pod needs beside a node, such as volumes or devices.

The cache calls every allocator whenever it places or unplaces a pod, so that trials, preemption and gangs
need no code for any of them. A filter of the allocator's own says on which nodes `choose` will succeed.
"""

from collections.abc import Hashable, Mapping
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, NamedTuple, Protocol, TypeVar

from scheduler.cache.columns import Slots
from scheduler.model.meta import Object
from scheduler.model.record import PodRecord

if TYPE_CHECKING:
    from scheduler.cache.cluster import Cluster

Allocation = TypeVar("Allocation")


class Write(NamedTuple):
    """It can safely be sent again: as a rule, because it names the version that it was decided on."""

    kind: str
    namespace: str
    name: str
    body: dict[str, Any]
    subresource: str = ""
    method: Literal["merge", "strategic-merge", "create"] = "merge"


class Answer(Enum):
    WRITTEN = auto()
    OVERTAKEN = auto()
    """Its object had changed, or had gone."""
    REFUSED = auto()
    """It certainly did not land, and the delivery ends."""


class DeliveryError(Exception):
    """Says why an allocation will not be ready on its pod's node."""


class Delivery(Protocol):
    """The writes that make an allocation real, before its pod is bound. The controller sends them."""

    noun: str
    """What is delivered, for messages."""
    can_be_undone: bool
    """If so, it goes first, and no member of a gang is bound until enough of them have theirs."""

    def outstanding(self) -> str:
        """What has yet to happen, worded for a timeout, or "" once the pod may be bound."""

    def next_write(self, now: str) -> Write | None:
        """None while it waits for the cluster. `now` is a timestamp. Each call may raise `DeliveryError`."""

    def answered(self, answer: Answer, body: bytes) -> None:
        """Of the last write."""


class Allocator(Generic[Allocation]):
    kinds: ClassVar[Mapping[str, type[Object]]] = {}
    """The objects that it follows, each of which is passed to `put`."""

    def __init__(self, slots: Slots) -> None:
        self.slots = slots
        self.allocations: dict[PodRecord, Allocation] = {}
        """Of the assumed pods. What a bound pod has is known from the cluster's objects."""

    def needs(self, pod: PodRecord) -> Hashable:
        """Equal for pods that ask it for the same. If this is false, it hears no more of the pod."""
        raise NotImplementedError

    def get(self, kind: str, key: str) -> Object | None:
        """What was last `put`, so that a trial can put it back."""
        return None

    def put(self, kind: str, key: str, obj: Object | None) -> bool:
        """Adds, updates or (with None) removes an object. Returns whether that could change a decision."""
        return False

    def count(self, pod: PodRecord, sign: int) -> None:
        """The pod, bound or assumed, was put on `pod.slot`, or is being taken off."""

    def choose(self, cluster: "Cluster", pod: PodRecord) -> Allocation | None:
        """For a pod that passed the filters, and was just put on `pod.slot`. Changes nothing."""
        return None

    def take(self, allocation: Allocation) -> None:
        """Keeps it from other pods."""

    def give_back(self, allocation: Allocation) -> bool:
        """Reverses `take`. Returns whether that could help a waiting pod."""
        return True

    def delivery(self, cluster: "Cluster", pod: PodRecord) -> Delivery | None:
        """For a pod in `allocations`. None if nothing need be written."""
        return None
