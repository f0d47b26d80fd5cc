"""Stands in for the claim controller: a pod's own claims come and go with it, and the others are freed."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from scheduler.cache.devices.store import CLAIM
from scheduler.engine.engine import Engine
from scheduler.model.devices.asks import Ask
from scheduler.model.devices.claims import Claim
from scheduler.model.record import ClaimRef, PodRecord

Templates = Mapping[str, Ask]


class DeviceClaims(NamedTuple):
    """A snapshot's. They outlast their pods here, so pods can be taken out of a snapshot and put back."""

    by_key: Mapping[str, Claim] = {}
    templates: Templates = {}
    followed: frozenset[str] = frozenset()
    """The UIDs of the pods that have gone if the snapshot lacks them."""

    def beside(self, pods: Iterable[PodRecord]) -> dict[str, Claim]:
        """As the controller leaves them once only these pods are left."""
        if not self.by_key:
            return {}
        gone = self.followed - {pod.uid for pod in pods if not pod.finished}
        left = (_without(claim, gone.__contains__) for claim in self.by_key.values())
        return {claim.key: claim for claim in left if claim}

    def caught_up(self, pods: Iterable[PodRecord]) -> "DeviceClaims":
        """With those freed too whose pods had gone or ended before the snapshot."""
        if not self.by_key:
            return self
        consumers = (each.uid for claim in self.by_key.values() for each in claim.consumers if each.is_pod)
        return self._replace(followed=self.followed.union(consumers, (pod.uid for pod in pods)))


def made_for(pod: PodRecord, claims: Mapping[str, Claim], templates: Templates) -> dict[ClaimRef, Claim]:
    """The claims that a pod still lacks, of those whose template exists."""
    made = {}
    for each in pod.claims:
        ask = templates.get(f"{pod.namespace}/{each.template}")
        if ask is not None and not (each.key in claims and claims[each.key].owner_uid == pod.uid):
            suffix = hashlib.sha256(f"{pod.uid}/{each.entry}".encode()).hexdigest()[:5]
            key = f"{pod.key}-{each.entry}-{suffix}"
            made[each] = Claim(key, ask, uid=key, owner_uid=pod.uid)
    return made


def with_claims(engine: Engine, pod: PodRecord, templates: Templates) -> PodRecord:
    """Makes the claims that the pod lacks. If there are any, it gives a copy of the pod that names them."""
    if not (pod.claims and (made := made_for(pod, engine.cluster.devices.claims, templates))):
        return pod
    for claim in made.values():
        engine.cluster.put_device_object(CLAIM, claim.key, claim)
    pod = pod.unseen()
    pod.claims = tuple(each._replace(key=made[each].key) if each in made else each for each in pod.claims)
    return pod


def lacking_template(pod: PodRecord, templates: Templates) -> str:
    """Why one of its claims will never be made, or ""."""
    for each in pod.claims:
        if each.template and not each.key and f"{pod.namespace}/{each.template}" not in templates:
            return f'there is no ResourceClaimTemplate "{each.template}" in the namespace "{pod.namespace}"'
    return ""


def delete_pod(engine: Engine, key: str) -> None:
    devices, pod = engine.cluster.devices, engine.cluster.pods.get(key)
    if pod is None:
        return
    used = devices.claims_of(pod)
    engine.remove("Pod", key)
    keys = dict.fromkeys([*used, *(each.key for each in pod.claims)])
    for claim in filter(None, map(devices.claims.get, keys)):
        left = _without(claim, pod.uid.__eq__, is_in_use=claim.key in devices.assumed)
        # A planned pod is not among the consumers, though it may have been the last.
        if left and claim.key in used and not (left.consumers or claim.key in devices.assumed):
            left = _unused(left)
        if left is not claim:
            engine.cluster.put_device_object(CLAIM, claim.key, left)


def free(engine: Engine, keys: Iterable[str]) -> tuple[str, ...]:
    """As the scheduler does to the claims that strand a pod. Gives those that had devices."""
    claims = {
        each.key: each for each in map(engine.cluster.devices.claims.get, keys) if each and each.allocation
    }
    for key, claim in claims.items():
        engine.cluster.put_device_object(CLAIM, key, cleared(claim))
    return tuple(claims)


def cleared(claim: Claim) -> Claim:
    return dataclasses.replace(claim, allocation=None, consumers=(), awaited="", failure="")


def _without(claim: Claim, is_gone: Callable[[str], bool], *, is_in_use: bool = False) -> Claim | None:
    if claim.owner_uid and is_gone(claim.owner_uid):
        return None
    staying = tuple(each for each in claim.consumers if not (each.is_pod and is_gone(each.uid)))
    if len(staying) == len(claim.consumers):
        return claim
    claim = dataclasses.replace(claim, consumers=staying)
    return claim if staying or is_in_use else _unused(claim)


def _unused(claim: Claim) -> Claim | None:
    if not claim.has_finalizer:
        return claim
    return None if claim.is_deleted else cleared(claim)
