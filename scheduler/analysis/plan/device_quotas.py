"""What device claims use of a ResourceQuota. It counts what they ask, whether or not they have it."""

import copy
from collections import Counter
from collections.abc import Iterable

from scheduler.analysis.plan.device_claims import DeviceClaims, made_for
from scheduler.model.devices.asks import MOST_DEVICES, Ask, Option
from scheduler.model.devices.claims import Claim
from scheduler.model.devices.classes import DeviceClass, class_counted, counted_as
from scheduler.model.meta import Amounts, Object
from scheduler.model.record import PodRecord

_ALL_CLAIMS = "count/resourceclaims.resource.k8s.io"


def limits_device_claims(name: str) -> bool:
    return name == _ALL_CLAIMS or bool(class_counted(name))


def use_of_device_claim(claim: Claim) -> Amounts:
    """Of each class, the most that it could be given."""
    use = Counter({_ALL_CLAIMS: 1})
    for options in claim.ask.requests:
        most: Counter[str] = Counter()
        for each in options:
            most |= Counter({counted_as(each.class_name): each.count_or_all or MOST_DEVICES})
        use += most
    return use


class ClaimBook:
    """Which claims the API server has created."""

    def __init__(self, claims: DeviceClaims, objects: Iterable[Object]) -> None:
        self._claims = claims
        classes = (obj for obj in objects if isinstance(obj, DeviceClass))
        self._suppliers = {name: each.metadata.name for each in classes for name in each.supplies}
        self._created: dict[str, Claim] = {}
        self._owned: dict[str | None, tuple[str, ...]] = {}
        for claim in claims.by_key.values():
            if claim.version or claim.allocation:
                self._add(claim)

    def copy(self) -> "ClaimBook":
        other = copy.copy(self)
        other._created, other._owned = self._created.copy(), self._owned.copy()
        return other

    def existing(self) -> Iterable[Claim]:
        return self._created.values()

    def new_for(self, pod: PodRecord) -> list[Claim]:
        """Those that must be created before the pod can run."""
        if not (pod.claims or self._suppliers):
            return []
        named = filter(None, (self._claims.by_key.get(each.key) for each in pod.claims))
        made = made_for(pod, self._created, self._claims.templates).values()
        claims = {each.key: each for each in (*named, *made, self._extended(pod)) if each}
        return [each for key, each in claims.items() if key not in self._created]

    def enter(self, pod: PodRecord) -> list[Claim]:
        for claim in (new := self.new_for(pod)):
            self._add(claim)
        return new

    def drop(self, pod: PodRecord) -> list[Claim]:
        """Those that are deleted with the pod."""
        return [self._created.pop(key) for key in self._owned.pop(pod.uid, ())]

    def _add(self, claim: Claim) -> None:
        self._created[claim.key] = claim
        if claim.owner_uid:
            self._owned[claim.owner_uid] = (*self._owned.get(claim.owner_uid, ()), claim.key)

    def _extended(self, pod: PodRecord) -> Claim | None:
        """Its node is not known yet, so it is taken to be one on which a class supplies the resource."""
        requests = pod.demand.requests
        asked = [
            Option(each, self._suppliers[each], requests[each])
            for each in requests
            if requests[each] and each in self._suppliers
        ]
        if not asked or pod.extended_claim:
            return None
        return Claim(
            f"{pod.key}-extended-resources", Ask(tuple((each,) for each in asked)), owner_uid=pod.uid
        )
