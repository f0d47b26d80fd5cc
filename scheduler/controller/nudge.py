"""A write to a waiting pod. Its event shows a new leader that no earlier pod event is still to come."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from scheduler.engine.engine import Engine
from scheduler.kube.client import ApiClient, NoReply
from scheduler.kube.resources import PODS

ANNOTATION = "loadline.dev/taken-over-at"


async def nudge(api: ApiClient, engine: Engine, permit: Callable[[], bool]) -> None:
    """Touches only a pod that is this scheduler's to place. If that fails, the proof only takes longer."""
    pod = next((each for each in engine.queue.entries if not each.placed), None)
    if pod is None:
        return
    patch = {"metadata": {"uid": pod.uid, "annotations": {ANNOTATION: datetime.now(UTC).isoformat()}}}
    with suppress(NoReply):
        await api.send(
            "PATCH",
            PODS.path(pod.namespace, pod.name, "status"),
            msgspec.json.encode(patch),
            content_type="application/merge-patch+json",
            timeout=2,
            permit=permit,
        )
