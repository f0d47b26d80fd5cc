"""ResourceClaims and their templates."""

import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from scheduler.model.devices.asks import Ask, WrittenAsk, ask_of
from scheduler.model.devices.capacity import Consumed
from scheduler.model.devices.slices import DeviceId
from scheduler.model.meta import Condition, FrozenWire, Meta, Object, Quantities, Wire
from scheduler.model.node import NodeSelector
from scheduler.model.quantity import QuantityError, milli

FINALIZER = "resource.kubernetes.io/delete-protection"
"""The claim controller frees only the claims that have it."""
EXTENDED_ANNOTATION = "resource.kubernetes.io/extended-resource-claim"
MOST_CONSUMERS = 256


class _ClaimMeta(Meta):
    finalizers: tuple[str, ...] = ()


class ClaimSpec(Wire):
    devices: WrittenAsk = msgspec.field(default_factory=WrittenAsk)


class _OfDevice(Wire):
    driver: str = ""
    pool: str = ""
    device: str = ""
    share_id: str = msgspec.field(default="", name="shareID")

    @property
    def id(self) -> DeviceId:
        return sys.intern(self.driver), sys.intern(self.pool), sys.intern(self.device)


class _Result(_OfDevice):
    request: str = ""
    admin_access: bool | None = False
    consumed_capacity: Quantities = {}
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class _DeviceStatus(_OfDevice):
    conditions: tuple[Condition, ...] | None = None


class _Results(Wire):
    results: tuple[_Result, ...] = ()


class _Allocation(Wire):
    devices: _Results = msgspec.field(default_factory=_Results)
    node_selector: NodeSelector | None = None


class Consumer(FrozenWire, frozen=True, omit_defaults=True):
    resource: str = ""
    name: str = ""
    uid: str = ""
    api_group: str = ""

    @property
    def is_pod(self) -> bool:
        return self.resource == "pods" and not self.api_group


class _ClaimStatus(Wire):
    allocation: _Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()
    devices: tuple[_DeviceStatus, ...] = ()


class ResourceClaim(Object):
    metadata: _ClaimMeta = msgspec.field(default_factory=_ClaimMeta)
    spec: ClaimSpec = msgspec.field(default_factory=ClaimSpec)
    status: _ClaimStatus = msgspec.field(default_factory=_ClaimStatus)


class _TemplateSpec(Wire):
    spec: ClaimSpec = msgspec.field(default_factory=ClaimSpec)


class ResourceClaimTemplate(Object):
    spec: _TemplateSpec = msgspec.field(default_factory=_TemplateSpec)


class Grant(NamedTuple):
    """A device, or a share of one, that a claim has. Admin access is no grant, since it takes nothing."""

    claim: str
    device: DeviceId
    class_name: str
    share_id: str = ""
    consumed: Consumed = ()


class Allocation(NamedTuple):
    grants: tuple[Grant, ...]
    nodes: NodeSelector | None
    """None if every node reaches it."""


@dataclass(slots=True)
class Claim:
    """Never changed: a newer version of the object is a new record."""

    key: str
    ask: Ask
    uid: str = ""
    version: str = ""
    config: tuple[dict[str, Any], ...] = ()
    owner_uid: str | None = None
    is_deleted: bool = False
    has_finalizer: bool = False
    allocation: Allocation | None = None
    consumers: tuple[Consumer, ...] = ()
    awaited: str = ""
    """A binding condition that its driver has yet to meet."""
    failure: str = ""
    """A binding failure condition that its driver has set."""

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0]

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @classmethod
    def of(cls, written: ResourceClaim) -> "Claim":
        meta, status, owner = written.metadata, written.status, written.metadata.controller
        claim = cls(
            f"{meta.namespace or 'default'}/{meta.name}",
            ask_of(written.spec.devices),
            meta.uid,
            meta.resource_version,
            written.spec.devices.config,
            owner.uid if owner else None,
            meta.deletion_timestamp is not None,
            FINALIZER in meta.finalizers,
            consumers=status.reserved_for,
        )
        if status.allocation:
            results = status.allocation.devices.results
            classes = {each.name: each.class_name for each in claim.ask.options}
            grants = [_grant(claim.key, classes, each) for each in results if not each.admin_access]
            claim.allocation = Allocation(tuple(grants), status.allocation.node_selector)
            for result in (each for each in results if each.binding_conditions):
                _read_conditions(claim, result, status.devices)
        return claim


def _grant(key: str, classes: dict[str, str], result: _Result) -> Grant:
    whole = Grant(key, result.id, classes.get(result.request, ""))
    try:
        consumed = sorted((name, milli(amount)) for name, amount in result.consumed_capacity.items())
    except QuantityError:
        return whole
    return whole._replace(share_id=result.share_id, consumed=tuple(consumed)) if result.share_id else whole


def _read_conditions(claim: Claim, result: _Result, statuses: tuple[_DeviceStatus, ...]) -> None:
    own = [each for each in statuses if (each.id, each.share_id) == (result.id, result.share_id)]
    true = {each.type: each for status in own for each in status.conditions or () if each.status == "True"}
    for name in result.binding_conditions:
        if name not in true:
            claim.awaited = f"condition {name} of device {result.device}"
    for failed in (true[name] for name in result.binding_failure_conditions if name in true):
        claim.failure = f'reason={failed.reason}, message="{failed.message}"'
