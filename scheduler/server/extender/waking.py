"""Has kube-scheduler try a refused pod again once there is room, by changing an annotation on the pod."""

import asyncio
import logging
import time

import msgspec

from scheduler.controller import events
from scheduler.controller.controller import Controller
from scheduler.controller.reporter import is_transient
from scheduler.extender.answers import Extender
from scheduler.kube.client import NoReply
from scheduler.kube.resources import PODS
from scheduler.model.record import PodRecord
from scheduler.server.extender.metrics import REFUSED_PODS, WAKE_UPS

log = logging.getLogger(__name__)

RETRY_ANNOTATION = "loadline.dev/retry-at"

_SHORTEST_REST_SECONDS = 0.5
_LONGEST_REST_SECONDS = 3.0
_SLICE_SECONDS = 0.01
_WRITES_AT_ONCE = 8


class Waker:
    def __init__(self, controller: Controller, extender: Extender, *, in_use: bool) -> None:
        self._controller, self._extender = controller, extender
        self.in_use = in_use
        """Whether kube-scheduler calls this extender. If not, its pods are none of Loadline's business."""

    async def run(self) -> None:
        adopted = False
        while True:
            started = time.process_time()
            active = self.in_use and self._controller.deciding
            if active and not adopted:
                self._extender.adopt_waiting()
                await asyncio.sleep(0)
            adopted = active
            if active:
                await self._wake_those_due()
            elif not self._controller.leads:
                # The next leader takes on those that this standby refused.
                self._extender.set_aside.clear()
            REFUSED_PODS.set(len(self._extender.set_aside) if active else 0)
            # Many pods that never fit must not take the processor from those that do.
            rest = 4 * (time.process_time() - started)
            await asyncio.sleep(min(max(rest, _SHORTEST_REST_SECONDS), _LONGEST_REST_SECONDS))

    async def _wake_those_due(self) -> None:
        self._extender.promises.prune()
        due: list[PodRecord] = []
        pause_at = time.monotonic() + _SLICE_SECONDS
        for key in self._extender.set_aside_in_order():
            try:
                if pod := self._extender.due(key):
                    due.append(pod)
            except Exception:
                # One odd pod must not stop the others.
                log.exception("Loadline failed while deciding %s", key)
                self._extender.set_aside.pop(key, None)
            # The first to be woken may take the room, and the rest then need no write.
            if len(due) == _WRITES_AT_ONCE or time.monotonic() > pause_at:
                await asyncio.gather(asyncio.sleep(0), *map(self._wake, due))
                due, pause_at = [], time.monotonic() + _SLICE_SECONDS
        await asyncio.gather(*map(self._wake, due))

    async def _wake(self, pod: PodRecord) -> None:
        aside = self._extender.set_aside.get(pod.key)
        if aside is None:
            return
        # Set first, since kube-scheduler's next call can come before the reply to this write.
        aside.woken = True
        patch = {"metadata": {"uid": pod.uid, "annotations": {RETRY_ANNOTATION: events.timestamp()}}}
        try:
            # Through the status, which a scheduler may write already, and which cannot change the spec.
            reply = await self._controller.api.send(
                "PATCH",
                PODS.path(pod.namespace, pod.name, "status"),
                msgspec.json.encode(patch),
                content_type="application/merge-patch+json",
                timeout=5,
                permit=lambda: self._controller.deciding,
            )
        except NoReply:
            aside.woken = False
            return
        if reply.ok:
            WAKE_UPS.inc()
        elif is_transient(reply.status):
            aside.woken = False
        elif reply.status != 404:
            log.warning("Cannot have kube-scheduler try %s again: %s", pod.key, reply.message)
