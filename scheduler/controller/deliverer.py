"""Sends the writes that an assumed pod's allocations need, and waits until they have taken effect."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager

import msgspec

from scheduler.cache.allocator import Answer, Delivery, DeliveryError, Write
from scheduler.controller import events
from scheduler.controller.reporter import STRATEGIC_MERGE, is_transient
from scheduler.kube.client import ApiClient, NoReply, NotSent, Reply
from scheduler.kube.lease import Term
from scheduler.kube.resources import BY_KIND

TIMEOUT_SECONDS = 600.0
_RETRY_SECONDS = 1.0
_CONCURRENCY = 48
# Every waiting pod looks again after a change, so the more there are, the more changes go into one look.
_REST_PER_WAITING_POD = 0.0003
_CONTENT_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic-merge": STRATEGIC_MERGE,
    "create": "application/json",
}
# Admission runs before the write, so these are definite refusals even when they come with a 500.
_ADMISSION_FAILURES = ("failed calling webhook", "admission webhook")

Permit = Callable[[], bool]


def is_by_admission(reply: Reply) -> bool:
    return any(words in reply.message for words in _ADMISSION_FAILURES)


class Deliverer:
    def __init__(self, api: ApiClient, term: Callable[[], Term | None]) -> None:
        self._api, self._term = api, term
        self._slots = asyncio.Semaphore(_CONCURRENCY)
        self._waiters: set[asyncio.Event] = set()
        self._waking = False

    async def deliver(
        self, delivery: Delivery, permit: Permit, idle: Callable[[], AbstractContextManager[None]]
    ) -> None:
        """Returns once nothing is outstanding, or raises `DeliveryError`. Every wait is inside `idle`."""
        outstanding, in_doubt = "", False
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                while True:
                    # The write is chosen when it can leave at once, so that it rests on the newest facts.
                    async with self._slots:
                        if not (outstanding := delivery.outstanding()):
                            return
                        if not permit():
                            raise DeliveryError("this replica of Loadline is no longer the leader")
                        if write := delivery.next_write(events.timestamp()):
                            was_answered, in_doubt = await self._try(delivery, write, permit, in_doubt)
                            if was_answered:
                                continue
                    with idle():
                        await (asyncio.sleep(_RETRY_SECONDS) if write else self._news())
        except TimeoutError:
            raise DeliveryError(f"{outstanding} within {TIMEOUT_SECONDS:g} s") from None

    async def send(self, write: Write, permit: Permit) -> Reply:
        term = self._term()
        return await self._api.send(
            "POST" if write.method == "create" else "PATCH",
            BY_KIND[write.kind].path(write.namespace, write.name, write.subresource),
            msgspec.json.encode(write.body),
            # The fence in manifests/base/guard.yaml reads this. A write to a status can carry no annotation.
            params={"fieldManager": f"loadline/{term}"} if term and write.subresource else None,
            content_type=_CONTENT_TYPES[write.method],
            permit=permit,
        )

    def notice(self) -> None:
        """Something changed that a delivery may wait for."""
        if self._waiters and not self._waking:
            self._waking = True
            asyncio.get_running_loop().call_later(_REST_PER_WAITING_POD * len(self._waiters), self._wake)

    def _wake(self) -> None:
        self._waking = False
        for news in self._waiters:
            news.set()

    async def _news(self) -> None:
        self._waiters.add(news := asyncio.Event())
        try:
            await news.wait()
        finally:
            self._waiters.remove(news)

    async def _try(
        self, delivery: Delivery, write: Write, permit: Permit, in_doubt: bool
    ) -> tuple[bool, bool]:
        """Gives whether it was answered, and whether it or an earlier try may yet land."""
        try:
            reply = await self.send(write, permit)
        except NoReply as error:
            return False, in_doubt or not isinstance(error, NotSent)
        is_refused = not reply.ok and is_by_admission(reply)
        if reply.ok or (reply.status in (404, 409) and not is_refused):
            delivery.answered(Answer.WRITTEN if reply.ok else Answer.OVERTAKEN, reply.body)
            return True, False
        if is_transient(reply.status) and not is_refused:
            return False, in_doubt or reply.status not in (401, 429)
        if not in_doubt:
            delivery.answered(Answer.REFUSED, reply.body)
        raise DeliveryError(reply.message)
