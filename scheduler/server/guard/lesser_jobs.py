"""The admission listener's two other webhooks. Neither needs the cache, so any replica answers."""

from typing import Any

import msgspec

from scheduler.model.pod import DEFAULT_SCHEDULER
from scheduler.model.policy_document import PolicyError, parse_resource
from scheduler.server.guard import wire


def check_policy(body: bytearray) -> bytes:
    request = wire.read(body, dict[str, Any])
    # A broken policy that is stored already can still be labelled, or lose a finalizer.
    if request.old_object is not None and request.old_object.get("spec") == request.object.get("spec"):
        return wire.answer(request)
    try:
        parse_resource({key: value for key, value in request.object.items() if key != "status"})
    except PolicyError as error:
        return wire.answer(request, str(error), 422)
    return wire.answer(request)


def default_to_loadline(body: bytearray, scheduler_name: str, own_namespace: str) -> bytes:
    request = wire.read(body, wire.PodObject)
    # Loadline needs the pods of those two namespaces before it can schedule any.
    if request.object.spec.scheduler_name != DEFAULT_SCHEDULER or request.namespace in (
        "kube-system",
        own_namespace,
    ):
        return wire.answer(request)
    patch = [{"op": "replace", "path": "/spec/schedulerName", "value": scheduler_name}]
    return wire.answer(request, patchType="JSONPatch", patch=msgspec.json.encode(patch))
