"""An AdmissionReview, and the answer to one."""

import re
from typing import Any, Generic, TypeVar

import msgspec

from scheduler.model.devices.asks import MOST_DEVICES
from scheduler.model.devices.claims import Claim, ResourceClaim
from scheduler.model.meta import Wire
from scheduler.server.calls import BadCall

# Each goes into a path, a field selector and the log.
_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")

T = TypeVar("T")


class _Identity(Wire):
    name: str = ""
    uid: str = ""


class BindingObject(Wire):
    metadata: _Identity
    target: _Identity


class _PodSpec(Wire):
    scheduler_name: str = ""


class PodObject(Wire):
    spec: _PodSpec


class Request(Wire, Generic[T]):
    uid: str
    object: T
    namespace: str = ""
    dry_run: bool = False
    old_object: T | None = None


class _Review(Wire, Generic[T]):
    request: Request[T]


def read(body: bytearray, kind: type[T]) -> Request[T]:
    try:
        return msgspec.json.decode(body, type=_Review[kind]).request  # type: ignore[valid-type]
    except RecursionError:
        raise BadCall("the body is nested too deeply") from None
    except ValueError as error:
        raise BadCall(
            f"the body is not an AdmissionReview of the kind that this route takes: {error}"
        ) from None


def read_binding(body: bytearray) -> Request[BindingObject]:
    request = read(body, BindingObject)
    names = {
        "request.namespace": request.namespace,
        "request.object.metadata.name": request.object.metadata.name,
        "request.object.target.name": request.object.target.name,
    }
    for field, name in names.items():
        if not _NAME.fullmatch(name):
            raise BadCall(f"{field} must be a name, of 1 to 253 lower-case letters, digits, - and .")
    return request


def read_allocation(body: bytearray) -> tuple[Request[ResourceClaim], Claim]:
    """Gives the claim as it is to be written, too."""
    request = read(body, ResourceClaim)
    meta = request.object.metadata
    if not (_NAME.fullmatch(meta.namespace) and _NAME.fullmatch(meta.name)):
        raise BadCall("request.object.metadata must have the name and the namespace of a claim")
    claim = Claim.of(request.object)
    if claim.allocation and len(claim.allocation.grants) > MOST_DEVICES:
        raise BadCall(f"an allocation has at most {MOST_DEVICES} devices")
    return request, claim


def answer(request: Request[Any], refusal: str = "", code: int = 403, **more: object) -> bytes:
    status = {"status": {"code": code, "message": refusal}} if refusal else {}
    response = {"uid": request.uid, "allowed": not refusal, **status, **more}
    return msgspec.json.encode(
        {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    )
