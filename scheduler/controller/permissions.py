"""Finds a missing permission to write at start-up, and not at the first pod."""

import asyncio

import msgspec

from scheduler.kube.client import ApiClient, Lane, NoReply
from scheduler.model.errors import UserError

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_NEEDED = (
    ("create", "", "pods/binding"),
    ("patch", "", "pods/status"),
    ("create", "events.k8s.io", "events"),
)


async def check_write_permissions(api: ApiClient) -> None:
    allowed = await asyncio.gather(*(_is_allowed(api, *each) for each in _NEEDED))
    missing = [
        f"{verb} {resource}" + f".{group}" * bool(group)
        for (verb, group, resource), ok in zip(_NEEDED, allowed, strict=True)
        if not ok
    ]
    if missing:
        raise UserError(f"Loadline has no permission to {', '.join(missing)} in all namespaces")


async def _is_allowed(api: ApiClient, verb: str, group: str, path: str) -> bool:
    """A review that cannot be had proves nothing, and does not stop the start."""
    resource, _, subresource = path.partition("/")
    attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
    review = msgspec.json.encode({"spec": {"resourceAttributes": attributes}})
    try:
        reply = await api.send("POST", _REVIEWS, review, lane=Lane.READ, timeout=10)
    except NoReply:
        return True
    return not reply.ok or bool(msgspec.json.decode(reply.body)["status"]["allowed"])
