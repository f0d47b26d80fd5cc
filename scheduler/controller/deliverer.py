"""Sends the writes that an assumed pod's allocations need, and waits until they have taken effect."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import msgspec

from scheduler.cache.allocator import Delivery, DeliveryError, Patch
from scheduler.controller.reporter import is_transient
from scheduler.kube.client import ApiClient, NoReply
from scheduler.kube.resources import BY_KIND

TIMEOUT_SECONDS = 600.0
_RETRY_SECONDS = 1.0
_CONCURRENCY = 16
# Every waiting pod looks again after a change, so the more there are, the more changes go into one look.
_REST_PER_WAITING_POD = 0.0003


class Deliverer:
    def __init__(self, api: ApiClient) -> None:
        self._api = api
        self._slots = asyncio.Semaphore(_CONCURRENCY)
        self._waiters: set[asyncio.Event] = set()
        self._waking = False

    async def deliver(self, delivery: Delivery, permit: Callable[[], bool]) -> None:
        """Returns once nothing is outstanding, or raises `DeliveryError`."""
        news = asyncio.Event()
        self._waiters.add(news)
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                while outstanding := delivery.outstanding():
                    news.clear()
                    if patch := delivery.next_patch():
                        await self._send(delivery, patch, permit)
                    else:
                        await news.wait()
        except TimeoutError:
            raise DeliveryError(f"{outstanding} within {TIMEOUT_SECONDS:g} s") from None
        finally:
            self._waiters.remove(news)

    def notice(self) -> None:
        """A node changed, or an object that an allocator follows."""
        if self._waiters and not self._waking:
            self._waking = True
            asyncio.get_running_loop().call_later(_REST_PER_WAITING_POD * len(self._waiters), self._wake)

    def _wake(self) -> None:
        self._waking = False
        for news in self._waiters:
            news.set()

    async def _send(self, delivery: Delivery, patch: Patch, permit: Callable[[], bool]) -> None:
        if not permit():
            raise DeliveryError("this replica of Loadline is no longer the leader")
        path, body = BY_KIND[patch.kind].path(patch.namespace, patch.name), msgspec.json.encode(patch.body)
        with suppress(NoReply):
            async with self._slots:
                reply = await self._api.send(
                    "PATCH", path, body, content_type="application/merge-patch+json", permit=permit
                )
            if reply.ok or reply.status in (404, 409):
                return delivery.answered(reply.ok)
            if not is_transient(reply.status):
                raise DeliveryError(reply.message)
        return await asyncio.sleep(_RETRY_SECONDS)
