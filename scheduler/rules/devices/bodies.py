"""What is written to the API server about devices."""

import msgspec

from scheduler.cache.allocator import Write
from scheduler.cache.devices.choices import Choice, Pick
from scheduler.cache.devices.store import CLAIM, Devices
from scheduler.model.devices.capacity import as_quantity
from scheduler.model.devices.claims import EXTENDED_ANNOTATION, FINALIZER, Claim, Consumer
from scheduler.model.meta import Body
from scheduler.model.record import PodRecord
from scheduler.rules.devices import extended


def creation(claim: Claim, pod: PodRecord) -> Write:
    """Of the claim for a pod's extended resources."""
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
    metadata = {"name": claim.name, "annotations": {EXTENDED_ANNOTATION: "true"}, "ownerReferences": [owner]}
    requests = [
        {"name": each.name, "exactly": {"deviceClassName": each.class_name, "count": each.count_or_all}}
        for each in claim.ask.options
    ]
    body = {"metadata": metadata, "spec": {"devices": {"requests": requests}}}
    return Write(CLAIM, claim.namespace, "", body, method="create")


def extended_status(pod: PodRecord, claim: Claim | None) -> Write:
    status = None
    if claim:
        requests = {each.name for each in claim.ask.options}
        mappings = [
            {"containerName": each.container, "resourceName": each.resource, "requestName": each.request}
            for each in extended.mappings(pod)
            if each.request in requests
        ]
        status = {"resourceClaimName": claim.name, "requestMappings": mappings}
    body = {"metadata": {"uid": pod.uid}, "status": {"extendedResourceClaimStatus": status}}
    return Write("Pod", pod.namespace, pod.name, body, "status")


def finalizer(claim: Claim) -> Write:
    metadata = {"resourceVersion": claim.version, "finalizers": [FINALIZER]}
    return Write(CLAIM, claim.namespace, claim.name, {"metadata": metadata}, method="strategic-merge")


def allocation(devices: Devices, claim: Claim, choice: Choice, pod: PodRecord, now: str) -> Write:
    picks = choice.picks or ()
    allocated: Body = {
        "devices": {"results": list(map(_result, picks)), "config": _config(devices, claim, picks)},
        # A kube-scheduler that knows binding conditions cannot share a claim that lacks it.
        "allocationTimestamp": now,
    }
    if choice.allocation.nodes:
        allocated["nodeSelector"] = msgspec.to_builtins(choice.allocation.nodes)
    return _status(claim, {"allocation": allocated, "reservedFor": [_consumer(pod)]})


def reservation(claim: Claim, pod: PodRecord) -> Write:
    """It names no version, or the members of a gang would keep overtaking each other."""
    body = {"metadata": {"uid": claim.uid}, "status": {"reservedFor": [_consumer(pod)]}}
    return Write(CLAIM, claim.namespace, claim.name, body, "status", "strategic-merge")


def clearing(claim: Claim, staying: list[Consumer]) -> Write:
    """With no consumer left, the allocation goes too."""
    cleared = {"allocation": None, "reservedFor": None, "devices": None}
    return _status(claim, {"reservedFor": msgspec.to_builtins(staying)} if staying else cleared)


def _status(claim: Claim, status: Body) -> Write:
    body = {"metadata": {"resourceVersion": claim.version}, "status": status}
    return Write(CLAIM, claim.namespace, claim.name, body, "status")


def _consumer(pod: PodRecord) -> Body:
    return {"resource": "pods", "name": pod.name, "uid": pod.uid}


def _result(pick: Pick) -> Body:
    option, device, consumed, share_id = pick
    optional = {
        "adminAccess": option.is_admin,
        "tolerations": msgspec.to_builtins(option.tolerations),
        "shareID": share_id,
        "consumedCapacity": share_id and {name: as_quantity(amount) for name, amount in consumed},
        "bindingConditions": device.traits.binding_conditions,
        "bindingFailureConditions": device.traits.failure_conditions,
    }
    named = dict(zip(("driver", "pool", "device"), device.id, strict=True))
    return {"request": option.name, **named, **{key: value for key, value in optional.items() if value}}


def _config(devices: Devices, claim: Claim, picks: tuple[Pick, ...]) -> list[Body]:
    """Each class's once, for its requests, and then the claim's own, once for each option that it names."""
    options = list(dict.fromkeys(each.option for each in picks))
    by_class: dict[str, list[str]] = {}
    for option in options:
        by_class.setdefault(option.class_name, []).append(option.name)
    of_classes = [
        each | {"source": "FromClass", "requests": names}
        for name, names in by_class.items()
        for each in devices.classes[name].spec.config
    ]
    return of_classes + [
        each | {"source": "FromClaim"}
        for each in claim.config
        for _ in range(sum(one.is_among(each["requests"]) for one in options) if each.get("requests") else 1)
    ]
