"""Keeps the status of one kind: waits for its CRD, has kopf follow it, and writes what has changed."""

import asyncio
import logging
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from scheduler.controller.operator.kopf_watch import WatchEnded, watch
from scheduler.controller.operator.observed import Observed, Statuses, StatusPatch
from scheduler.kube.client import ApiClient, Lane, NoReply
from scheduler.kube.pacing import paced
from scheduler.kube.resources import Resource
from scheduler.model.meta import Body

log = logging.getLogger(__name__)

_ROUND_SECONDS = 1.0
_WRITES_PER_ROUND = 20
# For one object: the least time between writes of figures alone, and before a failed write is repeated.
_QUIET_SECONDS = 3.0
_CRD_POLL_SECONDS = 3.0
# kopf never reports a deletion that it missed, so what it has said is dropped now and then.
_WATCH_SECONDS = 3600.0


class _Attempt(NamedTuple):
    at: float = -_QUIET_SECONDS
    failed: bool = False
    change: StatusPatch | None = None


class Keeper:
    def __init__(self, api: ApiClient, resource: Resource, statuses: Statuses, manager: str) -> None:
        self._api = api
        self._resource = resource
        self._statuses = statuses
        self._manager = manager
        self._targets: dict[str, Observed] = {}
        self._attempts: dict[str, _Attempt] = {}
        self._last_problem = ""

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._follow())
            while True:
                await self._write_changes()
                await asyncio.sleep(_ROUND_SECONDS)

    async def _follow(self) -> None:
        while True:
            try:
                if await self._is_served():
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_WATCH_SECONDS):
                            await watch(self._api.credentials, self._resource, self._observe)
            except (NoReply, WatchEnded) as error:
                self._report(str(error))
            for key in list(self._targets):
                self._forget(key)
            await asyncio.sleep(_CRD_POLL_SECONDS)

    async def _is_served(self) -> bool:
        reply = await self._api.send("GET", self._resource.path(), params={"limit": 1}, lane=Lane.READ)
        if not reply.ok and reply.status != 404:
            self._report(reply.message)
        return reply.ok

    def _observe(self, body: Body, deleted: bool) -> None:
        metadata = body["metadata"]
        target = Observed(
            namespace=metadata.get("namespace", ""),
            name=metadata["name"],
            version=metadata["resourceVersion"],
            status=body.get("status") or {},
            seen_at=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        )
        if deleted:
            self._forget(target.key)
        elif self._statuses.observe(target, body):
            self._targets[target.key] = target

    def _forget(self, key: str) -> None:
        self._targets.pop(key, None)
        self._attempts.pop(key, None)
        self._statuses.forget(key)

    async def _write_changes(self) -> None:
        due = []
        async for key in paced(list(self._targets)):
            target = self._targets.get(key)
            if target and (change := self._statuses.change(target)) and self._is_due(change):
                due.append(change)
        # The longest unwritten goes first, so that busy objects cannot starve the rest.
        due.sort(key=lambda change: self._last_attempt(change).at)
        for change in due[:_WRITES_PER_ROUND]:
            written = await self._write(change)
            if change.target.key in self._targets:
                self._attempts[change.target.key] = _Attempt(time.monotonic(), not written, change)

    def _last_attempt(self, change: StatusPatch) -> _Attempt:
        return self._attempts.get(change.target.key, _Attempt())

    def _is_due(self, change: StatusPatch) -> bool:
        last = self._last_attempt(change)
        # Either the watch has yet to show that write, or this cluster's CRD drops one of its fields.
        if change == last.change and not last.failed:
            return False
        return not (last.failed or change.only_figures) or time.monotonic() >= last.at + _QUIET_SECONDS

    async def _write(self, change: StatusPatch) -> bool:
        target = change.target
        patch = [
            # The server refuses the write if the object is no longer the one that it describes.
            {"op": "replace", "path": "/metadata/resourceVersion", "value": target.version},
            {"op": "add", "path": "/status", "value": change.status},
        ]
        try:
            reply = await self._api.send(
                "PATCH",
                self._resource.path(target.namespace, target.name, "status"),
                msgspec.json.encode(patch),
                params={"fieldManager": self._manager},
                content_type="application/json-patch+json",
            )
        except NoReply as error:
            self._report(str(error))
            return False
        if reply.ok:
            self._last_problem = ""
        elif reply.status == 404:
            # Unless it has been made again meanwhile.
            if self._targets.get(target.key) is target:
                self._forget(target.key)
        elif reply.status != 409:
            self._report(reply.message)
        return reply.ok

    def _report(self, problem: str) -> None:
        """Once for a run of the same problem."""
        if problem != self._last_problem:
            log.warning("%s status may be out of date, will retry: %s", self._resource.kind, problem)
        self._last_problem = problem
