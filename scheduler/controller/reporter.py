"""The second lane: pod conditions and events. It yields to bindings and evictions, and is not starved."""

import asyncio
import logging
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from scheduler.controller import events
from scheduler.engine.decisions import SCHEDULER_ERROR, Wait
from scheduler.engine.engine import Engine
from scheduler.kube.client import ApiClient, NoReply
from scheduler.kube.resources import EVENTS, PODS
from scheduler.model.meta import Condition
from scheduler.model.record import PodRecord
from scheduler.telemetry import metrics

log = logging.getLogger(__name__)

STRATEGIC_MERGE = "application/strategic-merge-patch+json"

_WORKERS = 16
_BUSY_FROM = 8
# While that many bindings and evictions are under way, one worker writes this often.
_TRICKLE_SECONDS = 0.1
# Past this backlog the lane stops yielding, and past the next it drops the oldest event.
_URGENT_BACKLOG = 10_000
_MAX_BACKLOG = 100_000
_RETRY_SECONDS = 0.5
_REPEAT_EVENT_AFTER_SECONDS = 1800
_MESSAGES_REMEMBERED = 16


def is_transient(status: int) -> bool:
    return status in (401, 408, 429) or status >= 500


class Reporter:
    def __init__(self, api: ApiClient, engine: Engine, may_write: Callable[[], bool]) -> None:
        self._api, self._engine, self._may_write = api, engine, may_write
        self._waits: OrderedDict[PodRecord, Wait] = OrderedDict()
        """Only the latest for each pod."""
        self._events: deque[events.Event] = deque(maxlen=_MAX_BACKLOG)
        self._writing: set[PodRecord] = set()
        self._has_work = asyncio.Event()
        self._may_hurry = asyncio.Event()
        self._may_hurry.set()
        self._idle = asyncio.Event()
        self._idle.set()
        self._busy_workers = self._urgent_calls = 0
        self._turn = False

    @property
    def backlog(self) -> int:
        return len(self._waits) + len(self._events)

    def report(self, wait: Wait) -> None:
        if wait.pod in self._waits or wait.pod in self._writing or not _shows(wait):
            self._waits[wait.pod] = wait
            self._wake()

    def withdraw(self, pod: PodRecord) -> None:
        self._waits.pop(pod, None)

    def record(self, event: events.Event) -> None:
        if len(self._events) == _MAX_BACKLOG:
            metrics.EVENTS_DROPPED.inc()
        self._events.append(event)
        self._wake()

    def give_way(self, calls: int) -> None:
        """So many more bindings or evictions are under way, or fewer."""
        self._urgent_calls += calls
        if self._urgent_calls >= _BUSY_FROM and len(self._events) < _URGENT_BACKLOG:
            self._may_hurry.clear()
        else:
            self._may_hurry.set()

    async def drain(self) -> None:
        self._may_hurry.set()
        await self._idle.wait()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for number in range(_WORKERS):
                tasks.create_task(self._work(patience=None if number else _TRICKLE_SECONDS))

    def _wake(self) -> None:
        self._idle.clear()
        self._has_work.set()

    async def _work(self, patience: float | None) -> None:
        while True:
            await self._has_work.wait()
            if not self._may_hurry.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._may_hurry.wait(), patience)
            self._busy_workers += 1
            # Conditions and events take turns.
            self._turn = not self._turn
            if self._waits and (self._turn or not self._events):
                await self._write_condition(self._waits.popitem(last=False)[1])
            elif self._events:
                await self._write_event(self._events.popleft())
            self._busy_workers -= 1
            if not self.backlog:
                self._has_work.clear()
                if not self._busy_workers:
                    self._idle.set()

    async def _write_event(self, event: events.Event) -> None:
        try:
            body = event.encode(self._engine.scheduler_name)
            reply = await self._api.send("POST", EVENTS.path(event.namespace), body)
            if reply.ok or reply.status == 409:
                return
            if not is_transient(reply.status):
                metrics.EVENTS_DROPPED.inc()
                log.debug("An event about %s was refused: %s", event.regarding.key, reply.message)
                return
        except NoReply:
            pass
        self.record(event)
        await asyncio.sleep(_RETRY_SECONDS)

    async def _write_condition(self, wait: Wait) -> None:
        pod = wait.pod
        if pod in self._writing:
            return self._retry(wait)
        if not self._is_current(wait) or _shows(wait):
            return None
        self._announce(wait)
        self._writing.add(pod)
        try:
            path, version = PODS.path(pod.namespace, pod.name, "status"), pod.version
            reply = await self._api.send(
                "PATCH", path, _patch(wait), content_type=STRATEGIC_MERGE, permit=self._may_write
            )
            if reply.status == 409 or is_transient(reply.status):
                self._retry(wait)
            elif not reply.ok and reply.status != 404:
                log.warning("Cannot write the status of %s: %s", pod.key, reply.message)
            elif reply.ok and pod.version == version:
                # The watch has not shown this write yet, so the next comparison must not trust the record.
                pod.nominated_to = wait.nominated_to
                pod.unscheduled = Condition("PodScheduled", "False", wait.reason, wait.message)
        except NoReply:
            self._retry(wait)
        finally:
            self._writing.discard(pod)
        return None

    def _announce(self, wait: Wait) -> None:
        entry, now = self._engine.queue.entries[wait.pod], time.monotonic()
        recent = [each for each in entry.announced if now - each[0] < _REPEAT_EVENT_AFTER_SECONDS]
        if all(message != wait.message for _, message in recent):
            entry.announced = (*recent, (now, wait.message))[-_MESSAGES_REMEMBERED:]
            self.record(events.failed_scheduling(wait.pod, wait.message))

    def _is_current(self, wait: Wait) -> bool:
        pod = wait.pod
        waiting = pod in self._engine.queue.entries and (not pod.placed or wait.reason == SCHEDULER_ERROR)
        return waiting and self._may_write()

    def _retry(self, wait: Wait) -> None:
        def again() -> None:
            entry = self._engine.queue.entries.get(wait.pod)
            if entry and wait.pod not in self._waits:
                self.report(entry.wait or wait)

        asyncio.get_running_loop().call_later(_RETRY_SECONDS, again)


def _shows(wait: Wait) -> bool:
    shown = wait.pod.unscheduled
    same = shown is not None and (shown.status, shown.reason, shown.message) == (
        "False",
        wait.reason,
        wait.message,
    )
    return same and wait.pod.nominated_to == wait.nominated_to


def _patch(wait: Wait) -> bytes:
    pod = wait.pod
    condition: dict[str, Any] = {
        "type": "PodScheduled",
        "status": "False",
        "reason": wait.reason,
        "message": wait.message,
        "observedGeneration": pod.generation,
    }
    if pod.unscheduled is None or pod.unscheduled.status != "False":
        condition["lastTransitionTime"] = events.timestamp()
    status = {"conditions": [condition], "nominatedNodeName": wait.nominated_to or None}
    # With the version, a write that arrives after the binding is a conflict.
    return msgspec.json.encode({"metadata": {"resourceVersion": pod.version}, "status": status})
