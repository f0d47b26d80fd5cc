"""Keeps a store equal to one resource on the API server.

    catch up (replay or list) -> watch -> watch -> ...
        ^                           |
        +---- a gap, `catch_up`, or drift found by the audit

A watch that reopens after a gap has not yet delivered what was missed, and may be about to say 410.
So `live` returns only once the store is proved to be as new as the server.

The proof is an event or a bookmark with at least the version of a consistent list. A bookmark has the
version of the server's watch cache, which that list brings level with etcd, unless etcd is older than
3.4.31 or 3.5.13. There a quiet resource has to be written to, or compared with a whole list.
"""

import asyncio
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from itertools import islice
from typing import Generic

from scheduler.kube.client import ApiClient, NoReply, OutcomeUnknown, Refused
from scheduler.kube.decoding import key_of, stub_of
from scheduler.kube.listing import Collection, is_lasting
from scheduler.kube.mirror import Mirror, Store, T
from scheduler.kube.pacing import paced
from scheduler.kube.resources import Resource
from scheduler.kube.watching import Event, Silent, grace, watch
from scheduler.model.errors import UserError
from scheduler.telemetry import api_metrics

log = logging.getLogger(__name__)

_LONGEST_BACKOFF = 2.0
_CRD_POLL_PERIOD = 2.0
# Up to this many objects, a list is one call, and quicker than waiting for a bookmark.
_SHORT_LIST = 500
# The server sends a bookmark two seconds before a watch ends.
_REPLAY_SECONDS = 3
# Time for a watch to bring the events that the server has ready.
_EVENT_SECONDS = 0.25
_SHORTEST_WATCH = 0.5
_START_ATTEMPTS = 3

Nudge = Callable[[], Awaitable[None]]


def _reached(version: str | None, target: str) -> bool:
    """kube-apiserver's versions are etcd's revisions. Any other form proves nothing."""
    return version is not None and (version + target).isdecimal() and int(version) >= int(target)


class Reflector(Generic[T]):
    """`on_state` is called with `live` whenever that changes, or `forbidden` or `served` does.

    An `optional` resource need not be served. A `dispensable` one may be forbidden: it then counts as live
    with what is known of it, and is asked for again after each `watch_timeout`.

    A silent watch is noticed within `watch_timeout` plus a sixth of it, or plus 2 s if that is more.
    """

    def __init__(
        self,
        api: ApiClient,
        resource: Resource,
        kind: type[T],
        store: Store[T],
        *,
        field_selector: str | None = None,
        optional: bool = False,
        dispensable: bool = False,
        watch_timeout: float = 30.0,
        audit_period: float = 1800.0,
        on_state: Callable[[bool], None] = lambda live: None,
    ) -> None:
        self.resource = resource
        self.live = False
        self.forbidden = False
        self.served = True
        self._collection = Collection(api, resource, field_selector, max(2 * watch_timeout, 10.0))
        self._mirror = Mirror(resource, kind, store)
        self._optional, self._dispensable = optional, dispensable
        self._watch_seconds = max(math.floor(watch_timeout), 1)
        self._audit_period = audit_period
        self._on_state = on_state
        self._version: str | None = None
        self._verb = "list"
        self._failures = 0
        self._interruptions = 0
        self._server_exists = False
        self._started = asyncio.Event()
        self._start_error: UserError | None = None
        self._interruptible: asyncio.Task[None] | None = None
        self._catching_up: dict[asyncio.Event, Nudge | None] = {}
        self._must_list = False
        self._live_since = self._heard = self._progressed = time.monotonic()
        # The most batches that a list has brought since the store was last live.
        self._furthest = 0
        for metric in (api_metrics.WATCH_LIVE, api_metrics.WATCH_GAPS, api_metrics.AUDITS, api_metrics.DRIFT):
            metric.labels(resource.plural)

    @property
    def stalled_for(self) -> float:
        """Seconds without progress towards being live. A list that only repeats an earlier one is none."""
        return 0.0 if self.live else time.monotonic() - self._progressed

    async def run(self) -> None:
        """Runs until cancelled. It is `synced` that reports a start that failed."""
        async with asyncio.TaskGroup() as tasks:
            if self._audit_period:
                tasks.create_task(self._audit_forever())
            while True:
                # Its own task, so that `_interrupt` can end a watch.
                await asyncio.wait([tasks.create_task(self._follow())])

    async def synced(self) -> None:
        """Returns once the store has been live, or raises `UserError`."""
        await self._started.wait()
        if self._start_error:
            raise self._start_error

    async def catch_up(self, nudge: Nudge | None = None) -> None:
        """Returns once the store is live, and at least as new as the API server was at this call.

        `nudge` writes to some object of the resource. It is called if no bookmark comes.
        """
        done = asyncio.Event()
        self._catching_up[done] = nudge
        self._interrupt()
        await done.wait()

    def _interrupt(self) -> None:
        if self._interruptible:
            self._interruptible.cancel()

    async def _follow(self) -> None:
        # Those who call `catch_up` from now on need a later round.
        waiting = list(self._catching_up)
        # A resource that is not served has no version, and stays live while it is polled.
        if self._version is not None:
            self._set_live(False)
        try:
            if await self._replay() or await self._list():
                while True:
                    await self._watch(waiting)
            self._caught_up(waiting)
            await asyncio.sleep(_CRD_POLL_PERIOD)
        except (NoReply, Refused) as error:
            self._interruptible = None
            if self._dispensable and isinstance(error, Refused) and error.status == 403:
                return await self._do_without(waiting)
            self._failed(error)
            await asyncio.sleep(
                min(0.05 * 2 ** min(self._failures, 10), _LONGEST_BACKOFF) * random.uniform(0.5, 1)
            )
        finally:
            self._interruptible = None

    async def _do_without(self, waiting: list[asyncio.Event]) -> None:
        self._version = None
        self._set_forbidden(True)
        self._caught_up(waiting)
        await asyncio.sleep(self._watch_seconds)

    def _set_forbidden(self, forbidden: bool) -> None:
        if forbidden != self.forbidden:
            self.forbidden = forbidden
            self._on_state(self.live)

    async def _replay(self) -> bool:
        """Tries to spare a long list, by watching until an event or bookmark has the server's version."""
        short = next(islice(self._mirror.keys(), _SHORT_LIST, None), None) is None
        if self._version is None or self._must_list or short:
            return False
        # On one connection, so that the watch reaches the server whose cache the list brought level.
        async with ApiClient(self._collection.api.credentials) as api:
            collection = self._collection._replace(api=api)
            target = await collection.newest_version()
            if _reached(self._version, target):
                # A version ahead of the server's means that etcd was restored from a backup.
                return self._version == target
            bookmark_due = _reached(await collection.cached_version(), target)
            watching = asyncio.create_task(self._watch_until(collection, target))
            comparing = asyncio.create_task(self._compare(bookmark_due))
            try:
                done, _ = await asyncio.wait([watching, comparing], return_when=asyncio.FIRST_COMPLETED)
            finally:
                watching.cancel()
                comparing.cancel()
                await asyncio.gather(watching, comparing, return_exceptions=True)
        if watching in done:
            return watching.result()
        compared, equal_to = comparing.result()
        # An event during the comparison leaves a mixture of versions.
        if equal_to and compared == self._version:
            self._version = equal_to
        return _reached(self._version, target)

    async def _watch_until(self, collection: Collection, target: str) -> bool:
        while self._version is not None:
            began = time.monotonic()
            async with aclosing(watch(collection, self._version, _REPLAY_SECONDS)) as stream:
                await anext(stream)
                async for event in stream:
                    self._progressed = time.monotonic()
                    self._apply(event)
                    if _reached(self._version, target):
                        return True
            if time.monotonic() - began < _SHORTEST_WATCH:
                break
        return False

    async def _compare(self, bookmark_due: bool) -> tuple[str | None, str | None]:
        """The store's version, and that of a list if the two are equal. The watch goes on meanwhile."""
        await asyncio.sleep(_REPLAY_SECONDS if bookmark_due else _EVENT_SECONDS)
        if nudge := next(filter(None, reversed(self._catching_up.values())), None):
            await nudge()
            await asyncio.sleep(_EVENT_SECONDS)
        compared = self._version
        differences, version = await self._differences()
        return compared, None if differences else version

    async def _list(self) -> bool:
        """False if the resource is optional and not served."""
        self._verb, self._version, self._must_list = "list", None, False
        self._interruptions += 1
        vanished = await self._keys()
        version, progress = None, 0
        try:
            async with aclosing(self._collection.batches()) as batches:
                async for batch in batches:
                    self._set_live(False)
                    self._server_exists, version = True, batch.version
                    self._note_progress(progress := progress + 1)
                    async for raw in paced(batch.items):
                        vanished.discard(self._mirror.put(raw)[0])
            api_metrics.LISTS.labels(self.resource.plural).inc()
        except Refused as error:
            if not (self._optional and error.status == 404 and version is None):
                raise
        async for key in paced(vanished):
            self._mirror.remove(key)
        self._version = version
        if self.served != (version is not None):
            self.served = not self.served
            self._on_state(self.live)
        return self.served

    async def _keys(self) -> set[str]:
        return {key async for key in paced(list(self._mirror.keys()))}

    def _note_progress(self, batches: int) -> None:
        if batches > self._furthest:
            self._furthest, self._progressed = batches, time.monotonic()

    async def _watch(self, waiting: list[asyncio.Event]) -> None:
        assert self._version is not None
        self._verb = "watch"
        began = self._heard = time.monotonic()
        async with aclosing(watch(self._collection, self._version, self._watch_seconds)) as stream:
            await anext(stream)
            self._set_forbidden(False)
            self._caught_up(waiting)
            async for event in stream:
                self._heard = time.monotonic()
                self._apply(event)
        if time.monotonic() - began < _SHORTEST_WATCH:
            raise OutcomeUnknown("the server closed the watch at once")
        self._failures = 0

    def _apply(self, event: Event) -> None:
        if event.type in ("ADDED", "MODIFIED"):
            _, self._version = self._mirror.put(event.object)
        elif event.type in ("DELETED", "BOOKMARK"):
            stub = stub_of(event.object)
            if event.type == "DELETED":
                self._mirror.remove(key_of(stub))
            self._version = stub.metadata.resource_version

    def _caught_up(self, waiting: list[asyncio.Event]) -> None:
        if self._failures and not self.live and self._started.is_set():
            log.info("Following %s again", self.resource.plural)
        self._set_live(True)
        self._started.set()
        while waiting:
            done = waiting.pop()
            del self._catching_up[done]
            done.set()
        self._interruptible = asyncio.current_task()
        if self._catching_up or self._must_list:
            self._interrupt()

    def _failed(self, error: NoReply | Refused) -> None:
        self._failures += 1
        self._interruptions += 1
        plural = self.resource.plural
        if isinstance(error, Refused) and error.status == 410:
            self._version = None
        if self.live:
            api_metrics.WATCH_GAPS.labels(plural).inc()
            log.warning("Lost track of %s: %s", plural, error)
            # A watch that fails as soon as it opens is no recovery.
            self._set_live(False, same_stall=time.monotonic() - self._live_since < _SHORTEST_WATCH)
            if isinstance(error, Silent):
                self._progressed = self._heard
        elif not self._started.is_set() and self._rules_out_a_start(error):
            self._start_error = self._collection.explain(self._verb, error)
            self._started.set()
        elif self._failures % 20 == 5:
            log.warning("Still cannot %s %s: %s", self._verb, plural, error)

    def _rules_out_a_start(self, error: NoReply | Refused) -> bool:
        if isinstance(error, Refused):
            self._server_exists = True
            return is_lasting(error)
        return not self._server_exists and (is_lasting(error) or self._failures >= _START_ATTEMPTS)

    def _set_live(self, live: bool, *, same_stall: bool = False) -> None:
        if live != self.live:
            self.live = live
            now = time.monotonic()
            if live:
                self._live_since = now
            elif not same_stall:
                self._furthest, self._progressed = 0, now
            api_metrics.WATCH_LIVE.labels(self.resource.plural).set(live)
            self._on_state(live)

    async def _audit_forever(self) -> None:
        while True:
            # The jitter keeps resources, and replicas, from listing all at once.
            await asyncio.sleep(self._audit_period * random.uniform(0.8, 1))
            if self.live and self._version is not None:
                # A fault in the audit's list proves nothing, and the watch reports its own.
                with suppress(NoReply, Refused):
                    await self._audit()

    async def _audit(self) -> None:
        """Compares the store with a fresh list, while the watch goes on.

        The watch may be behind the list or ahead of it. So a difference counts only if the watch has
        left that key alone, from before the list began until it has delivered all that the list saw.
        """
        interruptions = self._interruptions
        touched = self._mirror.touched = set()
        try:
            suspects, version = await self._differences()
            # With no later write, no event may ever show that the watch is level. But one that stays
            # quiet for longer than silence goes unnoticed has nothing more to deliver.
            patience = self._watch_seconds + 2 * grace(self._watch_seconds)
            seen, quiet = self._version, 0.0
            while suspects - touched and not _reached(self._version, version) and quiet < patience:
                await asyncio.sleep(0.1)
                seen, quiet = self._version, quiet + 0.1 if self._version == seen else 0.0
        finally:
            self._mirror.touched = None
        if interruptions != self._interruptions:
            return
        plural = self.resource.plural
        api_metrics.AUDITS.labels(plural).inc()
        if drifted := suspects - touched:
            api_metrics.DRIFT.labels(plural).inc(len(drifted))
            log.warning("The cache was wrong about %d %s, such as %s", len(drifted), plural, min(drifted))
            self._must_list = True
            self._interrupt()

    async def _differences(self) -> tuple[set[str], str]:
        unlisted, different = await self._keys(), set()
        progress = 0
        async with aclosing(self._collection.batches()) as batches:
            async for batch in batches:
                self._note_progress(progress := progress + 1)
                async for stub in paced(map(stub_of, batch.items)):
                    key = key_of(stub)
                    unlisted.discard(key)
                    if self._mirror.version(key) != stub.metadata.resource_version:
                        different.add(key)
        return unlisted | different, batch.version
