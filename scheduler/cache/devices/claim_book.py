"""The claims, their pods, and the devices that they have.

A claim's devices are taken for as long as anyone may have them: once a pod is assumed with them, while a
write of them is on its way, and until the watch shows the claim cleared.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from enum import IntEnum
from typing import NamedTuple

from scheduler.cache.allocator import Allocator
from scheduler.cache.changes import Change
from scheduler.cache.columns import Slots
from scheduler.cache.devices.choices import Choice, Choices
from scheduler.cache.devices.inventory import Inventory
from scheduler.cache.devices.use import Stock, Use, by_class
from scheduler.cache.shared_use import SharedUse
from scheduler.model.devices.asks import first_asked
from scheduler.model.devices.claims import Allocation, Claim, Consumer, Grant
from scheduler.model.meta import Amounts
from scheduler.model.record import PodRecord


class Foresight(IntEnum):
    """What a trial takes to be free already."""

    NONE = 0
    FREED = 1
    """The devices of abandoned claims, whose pods have all gone. The claim controller clears those."""
    UNCOUNTED = 2
    """Those too that another scheduler has only been allowed to write."""


class Incoming(NamedTuple):
    """An allocation that is being written. It can land only on this version of its claim."""

    key: str
    version: str
    grants: tuple[Grant, ...]
    is_foreign: bool = False


class ClaimBook(Allocator[Choices]):
    def __init__(self, slots: Slots) -> None:
        super().__init__(slots)
        self.inventory = Inventory(slots)
        self.use = Use(self.inventory)
        self.claims: dict[str, Claim] = {}
        self.naming: dict[str, set[PodRecord]] = {}
        """By claim, the unfinished pods that name it."""
        self.reserved: dict[str, tuple[str, ...]] = {}
        """By a pod's UID, the claims that are reserved for it."""
        self.assumed: dict[str, dict[PodRecord, Choice]] = {}
        self.incoming: dict[str, set[Incoming]] = {}
        self.clearing: dict[str, str] = {}
        """By claim, the version whose reservations or allocation Loadline is taking back."""
        self.abandoned: set[str] = set()
        self.counted: set[str] = set()
        """The claims that have devices only by a write of another scheduler's that has not been seen."""
        self.foresight = Foresight.NONE
        self._pods: dict[str, PodRecord] = {}

    def attach(self, pods: dict[str, PodRecord], shared: SharedUse, on_touch: Callable[[int], None]) -> None:
        self._pods, self.use.shared, self.inventory.stamps.on_touch = pods, shared, on_touch

    def missing(self, pod: PodRecord) -> str:
        """Why one of the pod's claims is not there for it, or ""."""
        for entry, key, template in pod.claims:
            if not key:
                made = f'ResourceClaim not created yet from the template "{template}"'
                return (
                    f'pod "{pod.key}", spec.resourceClaim "{entry}": {made if template else "names no claim"}'
                )
            claim = self.claims.get(key)
            if claim is None:
                return f'resourceclaim.resource.k8s.io "{key.partition("/")[2]}" not found'
            if claim.is_deleted:
                return f'resourceclaim "{claim.name}" is being deleted'
            if template and claim.owner_uid != pod.uid:
                return f"ResourceClaim {key} was not created for pod {pod.key} (pod is not owner)"
        return ""

    def allocation_of(self, claim: Claim) -> Allocation | None:
        """What it has, or else what was chosen for it."""
        if claim.allocation or claim.key not in self.assumed:
            return claim.allocation
        return next(
            (each.allocation for each in self.assumed[claim.key].values() if each.picks is not None), None
        )

    def claims_of(self, pod: PodRecord) -> list[str]:
        """Those that are reserved for it, or that it is assumed with."""
        choices = self.allocations.get(pod)
        chosen = [each.claim.key for each in choices.of_claims] if choices else []
        return list(dict.fromkeys([*self.reserved.get(pod.uid, ()), *chosen]))

    def chosen_for(self, pod: PodRecord) -> tuple[Grant, ...]:
        """What a pod is assumed with, of claims that have nothing yet."""
        choices = self.allocations[pod].of_claims if pod in self.allocations else ()
        return tuple(grant for each in choices if each.picks is not None for grant in each.allocation.grants)

    def freed_by(self, pods: Iterable[PodRecord]) -> set[str]:
        """The claims that would be cleared if one of these pods went, since nobody shares them."""
        return {key for pod in pods for key in self.claims_of(pod) if self._is_only_for(key, pod)}

    def freed_devices(self, pods: Iterable[PodRecord]) -> Counter[str]:
        """What those claims have, by class."""
        return by_class(grant for key in self.freed_by(pods) for grant in self.use.by_claim.get(key, ()))

    def pod_of(self, claim: Claim, consumer: Consumer) -> PodRecord | None:
        pod = self._pods.get(f"{claim.namespace}/{consumer.name}")
        return pod if pod and pod.uid == consumer.uid else None

    def enrol(self, pod: PodRecord, sign: int) -> Amounts:
        """An unfinished pod came or went. Returns the devices that it asks for first, by class."""
        for key in {each.key for each in pod.claims if each.key}:
            pods = self.naming.setdefault(key, set())
            (pods.add if sign > 0 else pods.remove)(pod)
            if not pods:
                del self.naming[key]
        return self.first_asked(pod)

    def first_asked(self, pod: PodRecord) -> Amounts:
        keys = {each.key for each in pod.claims} & self.claims.keys()
        return sum((first_asked(self.claims[key].ask) for key in keys), Counter[str]())

    def consumer_changed(self, pod: PodRecord) -> None:
        for key in self.reserved[pod.uid]:
            self._settle(key)

    def take(self, allocation: Choices) -> None:
        for choice in allocation.of_claims:
            self.assumed.setdefault(choice.claim.key, {})[allocation.pod] = choice
            self._settle(choice.claim.key)

    def give_back(self, allocation: Choices) -> bool:
        keys = [each.claim.key for each in allocation.of_claims]
        for key in keys:
            del self.assumed[key][allocation.pod]
            if not self.assumed[key]:
                del self.assumed[key]
        return Change.SUPPLY in list(map(self._settle, keys))

    def expect(self, incoming: Incoming) -> Change | None:
        if not _is_past(self.claims.get(incoming.key), incoming.version):
            self.incoming.setdefault(incoming.key, set()).add(incoming)
        return self._settle(incoming.key)

    def stop_expecting(self, incoming: Incoming) -> Change | None:
        """It certainly did not land."""
        self._keep_incoming(incoming.key, lambda each: each != incoming)
        return self._settle(incoming.key)

    def foresee(self, foresight: Foresight) -> None:
        self.foresight = foresight

    def foreseen(self, foresight: Foresight | None = None) -> list[set[str]]:
        """The claims that are taken to be cleared."""
        sets = [self.abandoned, self.counted][: self.foresight if foresight is None else foresight]
        return list(filter(None, sets))

    def stock(
        self, without: Collection[str] = (), extra: Iterable[Grant] = (), foresight: Foresight | None = None
    ) -> Stock:
        return Stock(self.use.by_device, [*self.foreseen(foresight), *filter(None, [without])], extra)

    def _put_claim(self, key: str, claim: Claim | None) -> Change | None:
        old = self.claims.pop(key, None)
        for uid in {each.uid for each in old.consumers} if old else ():
            if others := tuple(each for each in self.reserved.pop(uid) if each != key):
                self.reserved[uid] = others
        if claim:
            self.claims[key] = claim
            for uid in {each.uid for each in claim.consumers}:
                self.reserved[uid] = tuple(sorted((*self.reserved.get(uid, ()), key)))
        if claim and key in self.incoming:
            self._keep_incoming(key, lambda each: not _is_past(claim, each.version))
        elif old and key in self.incoming:
            # The guard may have read a newer claim of the same name.
            self._keep_incoming(key, lambda each: each.version != old.version)
        if key in self.clearing and not (claim and claim.version == self.clearing[key]):
            del self.clearing[key]
        change = self._settle(key)
        if old and claim and claim.allocation and len(claim.consumers) < len(old.consumers):
            # The last of its consumers may now be worth evicting.
            return Change.SUPPLY
        is_alike = (
            claim and old and (old.uid, old.ask, old.is_deleted) == (claim.uid, claim.ask, claim.is_deleted)
        )
        is_ours = key in self.assumed or (claim and old and old.allocation == claim.allocation)
        return Change.NOTHING if change is None and old and not (is_alike and is_ours) else change

    def _keep_incoming(self, key: str, wanted: Callable[[Incoming], bool]) -> None:
        if kept := set(filter(wanted, self.incoming.pop(key, ()))):
            self.incoming[key] = kept

    def _settle(self, key: str) -> Change | None:
        claim, grants = self.claims.get(key), set[Grant]()
        if claim and claim.allocation:
            grants.update(claim.allocation.grants)
        for choice in self.assumed.get(key, {}).values():
            grants.update(choice.allocation.grants)
        is_certain = bool(grants)
        for each in self.incoming.get(key, ()):
            grants.update(each.grants)
            is_certain |= not each.is_foreign
        lost, gained = self.use.put(key, frozenset(grants))
        is_abandoned = claim is not None and self._is_abandoned(claim)
        for keys, belongs in (
            (self.abandoned, is_abandoned),
            (self.counted, bool(grants) and not is_certain),
        ):
            if belongs != (key in keys):
                keys ^= {key}
                self.use.touch(grants)
        return Change.SUPPLY if lost else Change.NOTHING if gained else None

    def _is_abandoned(self, claim: Claim) -> bool:
        return bool(
            claim.allocation
            and claim.has_finalizer
            and claim.consumers
            and claim.key not in self.assumed
            and not any(self._is_there(claim, each) for each in claim.consumers)
        )

    def _is_there(self, claim: Claim, consumer: Consumer) -> bool:
        if not consumer.is_pod:
            return True
        pod = self.pod_of(claim, consumer)
        return bool(pod and (pod.placed or not (pod.bound_to or pod.finished or pod.terminating)))

    def _is_only_for(self, key: str, pod: PodRecord) -> bool:
        claim = self.claims.get(key)
        if self.assumed.get(key, {}).keys() - {pod}:
            return False
        if not (claim and claim.allocation):
            return key not in self.incoming
        others = (each for each in claim.consumers if each.uid != pod.uid)
        return bool(pod.bound_to and claim.has_finalizer) and not any(
            self._is_there(claim, each) for each in others
        )


def _is_past(claim: Claim | None, version: str) -> bool:
    """kube-apiserver's versions are etcd's revisions."""
    return bool(
        claim and (claim.version + version).isdecimal() and int(claim.version or 0) > int(version or 0)
    )
