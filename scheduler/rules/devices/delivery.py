"""Writes an assumed pod's claims: the finalizer, then the allocation with the reservation.

Each step waits for the watch to show the last. So before the pod is bound, the cache has seen every
allocation that was written before its own, and any clash is known.
"""

import msgspec

from scheduler.cache.allocator import Answer, DeliveryError, Write
from scheduler.cache.cluster import Cluster
from scheduler.cache.devices.choices import Choice, Choices
from scheduler.cache.devices.claim_book import Incoming
from scheduler.model.devices.claims import Claim
from scheduler.model.pod import Pod
from scheduler.rules.devices import bodies
from scheduler.rules.devices.reach import offers_on, reached
from scheduler.rules.devices.selection import untolerated
from scheduler.rules.devices.soundness import clashes, flaw, told


class DeviceDelivery:
    noun = "devices"
    can_be_undone = True

    def __init__(self, cluster: Cluster, choices: Choices) -> None:
        self._cluster, self._devices, self._choices = cluster, cluster.devices, choices
        self._pod, self._node = choices.pod, cluster.node_of(choices.pod)
        named = {each.key for each in self._pod.claims}
        self._extended = next((each.claim for each in choices.of_claims if each.claim.key not in named), None)
        self._has_status = self._pod.extended_claim == (self._extended.name if self._extended else "")
        self._outdated: dict[str, str | None] = {}
        """By claim, a version that the API server has left behind, and the cache may not have."""
        self._sent: tuple[str, str | None] | None = None
        self._incoming: Incoming | None = None

    def outstanding(self) -> str:
        if self._choices.problem:
            raise DeliveryError(self._choices.problem)
        lacking = [text for each in self._choices.of_claims if (text := self._lacking(each))]
        return next(iter(lacking), "" if self._has_status else "the pod's status was not written")

    def next_write(self, now: str) -> Write | None:
        self._sent = self._incoming = None
        for choice in self._choices.of_claims:
            key, claim = choice.claim.key, self._devices.claims.get(choice.claim.key)
            version = claim.version if claim else None
            if self._outdated.get(key, "") != version and (write := self._write_for(choice, claim, now)):
                self._sent = key, version
                return write
        return None if self._has_status else bodies.extended_status(self._pod, self._extended)

    def answered(self, answer: Answer, body: bytes) -> None:
        if answer is Answer.REFUSED:
            if self._incoming:
                self._cluster.note_devices(self._devices.stop_expecting(self._incoming))
        elif self._sent:
            self._outdated[self._sent[0]] = self._sent[1]
        elif answer is Answer.OVERTAKEN:
            raise DeliveryError("the pod was deleted")
        elif self._extended and not msgspec.json.decode(body, type=Pod).status.extended_resource_claim_status:
            raise DeliveryError("the API server does not have the feature gate DRAExtendedResource on")
        else:
            self._has_status = True

    def _lacking(self, choice: Choice) -> str:
        key, slot = choice.claim.key, self._cluster.nodes.slot_of(self._node)
        claim = self._devices.claims.get(key)
        if slot is None:
            raise DeliveryError(f'node "{self._node}" was deleted')
        if claim is None and not choice.claim.version:
            return f"claim {key} was not made"
        if claim is None or claim.is_deleted or choice.claim.uid not in ("", claim.uid):
            raise DeliveryError(f"claim {key} got deleted in the meantime")
        if choice.claim is self._extended and claim.owner_uid != self._pod.uid:
            raise DeliveryError(f"claim {key} exists, and was not made for this pod")
        if not claim.allocation:
            if choice.picks is None:
                raise DeliveryError(f"claim {key} was deallocated in the meantime")
            return f"claim {key} was not allocated"
        if (
            claim.allocation.nodes != choice.allocation.nodes
            and not reached(self._cluster, claim.allocation.nodes)[slot]
        ):
            raise DeliveryError(f"claim {key} got allocated elsewhere in the meantime")
        if why := flaw(self._cluster, claim):
            raise DeliveryError(f"claim {key}: {why}")
        if key in self._devices.clearing or not self._is_reserved(claim):
            return f"claim {key} was not reserved"
        return claim.awaited and f"claim {key}: {claim.awaited} was not met"

    def _is_reserved(self, claim: Claim) -> bool:
        return claim.key in self._devices.reserved.get(self._pod.uid, ())

    def _write_for(self, choice: Choice, claim: Claim | None, now: str) -> Write | None:
        if claim is None:
            return bodies.creation(choice.claim, self._pod)
        if claim.allocation:
            return None if self._is_reserved(claim) else bodies.reservation(claim, self._pod)
        # Of the pods that share a claim, one writes its devices and the rest wait for that.
        writers = (
            pod.key for pod, each in self._devices.assumed[claim.key].items() if each.picks is not None
        )
        if self._pod.key != min(writers):
            return None
        if why := self._why_stale(choice):
            raise DeliveryError(f"claim {claim.key}: {why}")
        if not claim.has_finalizer:
            return bodies.finalizer(claim)
        self._incoming = Incoming(claim.key, claim.version, choice.allocation.grants)
        self._devices.expect(self._incoming)
        return bodies.allocation(self._devices, claim, choice, self._pod, now)

    def _why_stale(self, choice: Choice) -> str:
        offers = offers_on(self._cluster, self._pod.slot)
        for option, device, *_ in choice.picks or ():
            shelves = (shelf for each in offers if each.id == device.id[:2] for shelf in each.shelves)
            current = next(
                (each for shelf in shelves for each in shelf.devices if each.id == device.id), None
            )
            if option.class_name not in self._devices.classes:
                return f"device class {option.class_name} was deleted"
            if (
                not current
                or (current.facts, current.traits) != (device.facts, device.traits)
                or untolerated(self._devices, option, current)
            ):
                return f"device {'/'.join(device.id)} has changed"
        return told(next(clashes(self._devices, choice.allocation.grants), None))
