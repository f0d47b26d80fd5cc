"""The device objects: the claims, and the classes, slices and taint rules that they draw on."""

from collections.abc import Hashable
from typing import Any, cast

from scheduler.cache.changes import Change
from scheduler.cache.columns import Slots
from scheduler.cache.devices.claim_book import ClaimBook
from scheduler.cache.devices.work import Work
from scheduler.cache.memo import Memo
from scheduler.model.devices.asks import ask_of
from scheduler.model.devices.claims import Claim, ResourceClaim
from scheduler.model.devices.classes import DeviceClass, DeviceTaintRule
from scheduler.model.devices.slices import ResourceSlice, SliceRecord
from scheduler.model.meta import Object
from scheduler.model.record import PodRecord

DeviceObject = Object | Claim | SliceRecord
CLAIM = ResourceClaim.__name__


class Devices(ClaimBook):
    kinds = {each.__name__: each for each in (DeviceClass, ResourceSlice, ResourceClaim, DeviceTaintRule)}
    needed_kinds = kinds.keys() - {DeviceTaintRule.__name__}
    """Few clusters serve the other, and one that does not also refuses to list it without a permission."""

    def __init__(self, slots: Slots) -> None:
        super().__init__(slots)
        self.classes: dict[str, DeviceClass] = {}
        self.suppliers: dict[str, str] = {}
        """By extended resource, the class that supplies it."""
        self.taint_rules: dict[str, DeviceTaintRule] = {}
        self.unavailable = ""
        """Why Loadline cannot know the devices."""
        self.work = Work()
        self.memo = Memo(256)
        """For what follows from the classes and the taint rules, and keeps up with the rest by itself."""
        self.selectors = Memo(1024)

    def needs(self, pod: PodRecord) -> Hashable:
        if not pod.claims:
            return (
                bool(self.suppliers)
                and not self.suppliers.keys().isdisjoint(pod.demand.requests)
                and (pod.key if pod.uid in self.reserved else True)
            )
        if self.missing(pod) or pod.uid in self.reserved:
            return pod.key
        claims = [self.claims[each.key] for each in pod.claims]
        if any(each.key in self.incoming for each in claims):
            return pod.key
        return tuple(
            each.key if self.allocation_of(each) or len(self.naming.get(each.key, ())) > 1 else each.ask
            for each in claims
        )

    def find(self, kind: str, key: str) -> DeviceObject | None:
        return self._kept(kind).get(key)

    def replace(self, kind: str, key: str, obj: DeviceObject | None) -> Change | None:
        """Gives None if no decision could change."""
        if kind == CLAIM:
            assert not isinstance(obj, SliceRecord)
            return self._put_claim(key, Claim.of(obj) if isinstance(obj, ResourceClaim) else cast(Claim, obj))
        if kind == ResourceSlice.__name__:
            self.inventory.put(
                key, SliceRecord.of(obj) if isinstance(obj, ResourceSlice) else cast(SliceRecord, obj)
            )
            return Change.SUPPLY
        kept = self._kept(kind)
        old = kept.pop(key, None)
        if obj:
            kept[key] = obj
        if getattr(old, "spec", None) == getattr(obj, "spec", None):
            return None
        self.memo.clear()
        self.inventory.touch_all()
        self._find_suppliers()
        return Change.SUPPLY

    def set_unavailable(self, cause: str) -> Change | None:
        if cause == self.unavailable:
            return None
        self.unavailable = cause
        self._find_suppliers()
        return Change.SUPPLY

    def pods_affected(self, kind: str, key: str, obj: DeviceObject | None) -> list[PodRecord]:
        """Those that would ask for something else, were the object replaced."""
        if kind != CLAIM or key not in self.naming:
            return []
        ask = ask_of(obj.spec.devices) if isinstance(obj, ResourceClaim) else getattr(obj, "ask", None)
        return [] if ask == getattr(self.claims.get(key), "ask", None) else list(self.naming[key])

    def _kept(self, kind: str) -> dict[str, Any]:
        tables: tuple[dict[str, Any], ...] = (
            self.classes,
            self.inventory.slices,
            self.claims,
            self.taint_rules,
        )
        return dict(zip(self.kinds, tables, strict=True))[kind]

    def _find_suppliers(self) -> None:
        """Of two classes that name one resource, the newer supplies it, and then the first by name."""
        classes = sorted(self.classes.values(), key=lambda each: each.metadata.name, reverse=True)
        classes.sort(key=lambda each: each.metadata.creation_timestamp or "")
        known = () if self.unavailable else classes
        self.suppliers = {resource: each.metadata.name for each in known for resource in each.supplies}
