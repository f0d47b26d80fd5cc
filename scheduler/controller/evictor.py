"""Marks and deletes the victims of a preemption."""

import asyncio
import logging
from collections.abc import Callable

import msgspec

from scheduler.controller import events
from scheduler.controller.reporter import STRATEGIC_MERGE, Reporter, is_transient
from scheduler.engine.decisions import Evict
from scheduler.engine.engine import Engine
from scheduler.kube.client import ApiClient, NoReply, Reply
from scheduler.kube.resources import PODS
from scheduler.model.record import PREEMPTED_REASON

log = logging.getLogger(__name__)

_CONCURRENCY = 32
_RETRY_SECONDS = 0.5
_AWAITING_SECONDS = 0.1


class Evictor:
    def __init__(
        self, api: ApiClient, engine: Engine, reporter: Reporter, on_progress: Callable[[], None]
    ) -> None:
        self._api, self._engine, self._reporter, self._on_progress = api, engine, reporter, on_progress
        self._slots = asyncio.Semaphore(_CONCURRENCY)
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, eviction: Evict, permit: Callable[[], bool]) -> None:
        task = asyncio.create_task(self._evict(eviction, permit))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _evict(self, eviction: Evict, permit: Callable[[], bool]) -> None:
        victim, preemptor = eviction.victim, eviction.preemptor

        def is_needed() -> bool:
            return permit() and self._engine.still_wants(eviction)

        while is_needed():
            outcomes = {count.came_true for count in eviction.awaits}
            if False in outcomes:
                self._engine.not_evicted(eviction)
                return self._on_progress()
            if None in outcomes:
                await asyncio.sleep(_AWAITING_SECONDS)
                continue
            try:
                reply = await self._in_turn(eviction, is_needed)
            except NoReply:
                pass
            else:
                if reply.ok:
                    log.info("Preempted %s on %s for %s", victim.key, eviction.node, preemptor.key)
                    return self._reporter.record(events.preempted(victim, preemptor, eviction.node))
                if reply.status in (404, 409):
                    return None
                if not is_transient(reply.status):
                    log.warning("Cannot preempt %s for %s: %s", victim.key, preemptor.key, reply.message)
                    self._engine.not_evicted(eviction)
                    return self._on_progress()
            await asyncio.sleep(_RETRY_SECONDS)
        self._engine.cluster.set_evicting(victim, False)
        return self._on_progress()

    async def _in_turn(self, eviction: Evict, permit: Callable[[], bool]) -> Reply:
        self._reporter.give_way(1)
        try:
            async with self._slots:
                return await self._mark_and_delete(eviction, permit)
        finally:
            self._reporter.give_way(-1)

    async def _mark_and_delete(self, eviction: Evict, permit: Callable[[], bool]) -> Reply:
        victim = eviction.victim
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": PREEMPTED_REASON,
            "message": f"{self._engine.scheduler_name}: preempting to accommodate a higher priority pod",
            "observedGeneration": victim.generation,
            "lastTransitionTime": events.timestamp(),
        }
        # A UID cannot be changed, so naming it keeps the mark off a new pod of the same name.
        mark = msgspec.json.encode({"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}})
        status = PODS.path(victim.namespace, victim.name, "status")
        reply = await self._api.send("PATCH", status, mark, content_type=STRATEGIC_MERGE, permit=permit)
        if not reply.ok:
            return reply
        options = msgspec.json.encode(
            {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": victim.uid}}
        )
        return await self._api.send(
            "DELETE", PODS.path(victim.namespace, victim.name), options, permit=permit
        )
