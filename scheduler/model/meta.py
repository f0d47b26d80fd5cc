"""What every Kubernetes object shares. Structs here and in sibling modules name only the fields we read."""

from typing import Any

import msgspec

from scheduler.model.quantity import Quantity

Quantities = dict[str, Quantity]
Amounts = dict[str, int]
Body = dict[str, Any]
"""An object, or a part of one, as plain values."""


class Wire(msgspec.Struct, rename="camel", gc=False):
    """An object as the API server sends it. None of them forms a cycle, so the collector can skip them."""


class FrozenWire(msgspec.Struct, rename="camel", gc=False, frozen=True):
    """The same, for the parts that serve as keys."""


class Owner(FrozenWire, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Meta(Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def controller(self) -> Owner | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class Object(Wire):
    metadata: Meta = msgspec.field(default_factory=Meta)


class Condition(Wire):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None
