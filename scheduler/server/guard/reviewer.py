"""Brings a binding before the guard, with what the cache lacks, and ends the counts that came to nothing."""

import asyncio
import logging
import time
from contextlib import suppress

from scheduler.controller.controller import Controller
from scheduler.engine.counts import Count
from scheduler.guard.allocations import AllocationGuard
from scheduler.guard.verdicts import Binding, Guard, Result, Verdict
from scheduler.model.devices.claims import Claim, Grant
from scheduler.model.record import PodRecord
from scheduler.server.guard import metrics
from scheduler.server.guard.reads import Reads, Unknown
from scheduler.server.guard.wire import BindingObject, Request

log = logging.getLogger(__name__)

_LAPSE_PERIOD_SECONDS = 1.0


class Reviewer:
    def __init__(self, controller: Controller, guard: Guard) -> None:
        self._controller, self._guard = controller, guard
        self._cluster, self._counts = controller.engine.cluster, controller.engine.counts
        self._reads = Reads(controller.api, self._cluster)
        self._allocations = AllocationGuard(controller.engine, time.monotonic, controller.claims.renew)
        metrics.COUNTED_PODS.set_function(self._counts.__len__)

    async def verdict(self, request: Request[BindingObject], *, enforced: bool, seconds: float) -> Verdict:
        if not (self._controller.current if enforced else self._controller.synced):
            return _unjudged("it is not following the cluster", enforced)
        binding = None
        try:
            async with asyncio.timeout(seconds):
                pod = await self._pod(request)
                if pod is None:
                    # The API server refuses it by itself.
                    return Verdict(Result.ADMITTED)
                binding = Binding(pod, request.object.target.name, enforced, request.dry_run)
                verdict = self._guard.review(binding)
                while verdict is None:
                    verdict = self._guard.review(binding, await self._reads.node(binding.node))
        except (Unknown, TimeoutError) as error:
            if binding and not enforced:
                self._guard.count(binding)
            return _unjudged(f"it could not ask the API server: {str(error) or 'timed out'}", enforced)
        self._controller.withdraw(verdict.displaced)
        self._controller.note_move()
        return verdict

    async def verdict_on_devices(self, written: Claim, *, dry_run: bool, seconds: float) -> Verdict:
        if not self._controller.synced or self._cluster.devices.unavailable:
            return Verdict(Result.UNJUDGED)
        stored, is_known = self._cluster.devices.claims.get(written.key), True
        standing: list[Grant] = []
        try:
            async with asyncio.timeout(seconds):
                if not (stored and stored.version == written.version):
                    stored = await self._reads.claim(written.namespace, written.name)
                for key in self._allocations.unattended(written):
                    rival = await self._reads.claim(*key.split("/"))
                    standing += rival.allocation.grants if rival and rival.allocation else ()
        except (Unknown, TimeoutError):
            is_known = False
        verdict = self._allocations.review(written, stored, dry_run=dry_run, standing=standing)
        return verdict if is_known or verdict.refusal else Verdict(Result.UNJUDGED)

    async def end_lapsed_counts(self) -> None:
        while True:
            await asyncio.sleep(_LAPSE_PERIOD_SECONDS)
            await asyncio.gather(*map(self._end_unless_bound, self._counts.overdue()))

    async def _pod(self, request: Request[BindingObject]) -> PodRecord | None:
        name, uid = request.object.metadata.name, request.object.metadata.uid
        pod = self._cluster.pods.get(f"{request.namespace}/{name}")
        # With no UID, only the server knows whether the name has been used again.
        if not (pod and pod.uid == uid):
            pod = await self._reads.pod(request.namespace, name)
        return pod if pod and uid in ("", pod.uid) else None

    async def _end_unless_bound(self, count: Count) -> None:
        counted, until = count.stand_in, count.until
        with suppress(Unknown):
            pod = await self._reads.pod(counted.namespace, counted.name)
            is_bound = pod and (pod.uid, pod.bound_to) == (counted.uid, count.node)
            if count.came_true is None and count.until == until and not is_bound:
                self._controller.end_count(count)
                metrics.LAPSED_COUNTS.inc()
                log.info("No longer counting %s on %s: its binding did not land", counted.key, count.node)


def _unjudged(cause: str, enforced: bool) -> Verdict:
    refusal = f"this namespace is held to the scheduling policy, and Loadline cannot check that now: {cause}"
    return Verdict(Result.UNJUDGED, refusal if enforced else "")
