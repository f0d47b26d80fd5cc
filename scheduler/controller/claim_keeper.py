"""Clears the claims of pods that were not bound, and ends the wait for allocations that never landed."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import msgspec

from scheduler.cache.allocator import Write
from scheduler.cache.devices.claim_book import Incoming
from scheduler.controller.deliverer import Deliverer, Permit, is_by_admission
from scheduler.engine.engine import Engine
from scheduler.kube.client import ApiClient, NoReply, Refused
from scheduler.kube.resources import RESOURCE_CLAIMS
from scheduler.model.devices.claims import Claim
from scheduler.model.meta import Object
from scheduler.model.record import PodRecord
from scheduler.rules.devices.clearing import clearings
from scheduler.telemetry import metrics

log = logging.getLogger(__name__)

# The API server gives up on a write to an object after 34 s.
_LANDING_SECONDS = 35.0
_PERIOD_SECONDS = 1.0
_MAX_RETRY_SECONDS = 30.0
_CONCURRENCY = 8


class ClaimKeeper:
    def __init__(
        self, api: ApiClient, engine: Engine, deliverer: Deliverer, on_progress: Callable[[], None]
    ) -> None:
        self._api, self._engine, self._deliverer, self._on_progress = api, engine, deliverer, on_progress
        self._devices = engine.cluster.devices
        self._slots = asyncio.Semaphore(_CONCURRENCY)
        self._tasks: set[asyncio.Task[None]] = set()
        self._since: dict[Incoming, float] = {}
        self._stopped = False

    def clear(self, pod: PodRecord, permit: Permit, stranding: Iterable[str] = ()) -> None:
        """For a pod that is not placed, and of which no binding can still land."""
        for claim, write in (
            clearings(self._engine.cluster, pod, stranding) if permit() and not self._stopped else ()
        ):
            task = asyncio.create_task(self._clear(claim, write, permit))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def stop(self) -> None:
        """The next leader may bind a pod with what its claims have."""
        self._stopped = True

    def renew(self, incoming: Incoming) -> None:
        """It has been sent again."""
        self._since.pop(incoming, None)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_PERIOD_SECONDS)
            now, devices = time.monotonic(), self._devices
            # While a pod is assumed with the claim, its delivery may send the write again.
            idle = (
                each
                for key in devices.incoming
                for each in devices.incoming[key]
                if each.is_foreign or key not in devices.assumed
            )
            self._since = {each: self._since.get(each, now) for each in idle}
            overdue = [each for each, since in self._since.items() if now - since > _LANDING_SECONDS]
            await asyncio.gather(*map(self._end_unless_landed, overdue))

    async def _clear(self, claim: Claim, write: Write, permit: Permit) -> None:
        """The watch ends it. Until then the write could land, and take the devices from a bound pod."""
        pause = _PERIOD_SECONDS
        while self._devices.clearing.get(claim.key) == claim.version:
            if not permit():
                await asyncio.sleep(_LANDING_SECONDS)
                if self._devices.clearing.get(claim.key) == claim.version:
                    del self._devices.clearing[claim.key]
                    self._engine.claim_changed(claim.key)
                    self._on_progress()
                return
            with suppress(NoReply):
                async with self._slots:
                    reply = await self._deliverer.send(write, permit)
                if reply.ok:
                    metrics.CLAIMS_CLEARED.inc()
                    log.info("Took back what claim %s kept for pods that are not bound", claim.key)
                if reply.ok or (reply.status in (404, 409) and not is_by_admission(reply)):
                    return
                log.warning("Cannot clear claim %s: %s", claim.key, reply.message)
            await asyncio.sleep(pause := min(2 * pause, _MAX_RETRY_SECONDS))

    async def _end_unless_landed(self, incoming: Incoming) -> None:
        """The watch may be behind, so only a read can tell."""
        with suppress(NoReply, Refused, msgspec.DecodeError):
            async with self._slots:
                body = await self._api.find(RESOURCE_CLAIMS.path(*incoming.key.split("/")), _LANDING_SECONDS)
            version = body and msgspec.json.decode(body, type=Object).metadata.resource_version
            if incoming in self._since and version in (None, incoming.version):
                self._engine.cluster.note_devices(self._devices.stop_expecting(incoming))
                self._engine.claim_changed(incoming.key)
                self._on_progress()
                log.info("No longer counting devices for claim %s: its allocation did not land", incoming.key)
