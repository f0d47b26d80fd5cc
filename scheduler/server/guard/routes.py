"""The routes that the API server calls, and the jobs that they need."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Container
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from functools import partial
from typing import Any

from aiohttp import web

from scheduler.controller.controller import Controller
from scheduler.guard.verdicts import Guard, Result, Verdict
from scheduler.kube.lease import Listener
from scheduler.server.calls import BadCall, BodyLimit
from scheduler.server.forwarding import FORWARDED_HEADER, Forwarder
from scheduler.server.guard import lesser_jobs, metrics, wire
from scheduler.server.guard.certificate import CertificateKeeper
from scheduler.server.guard.prober import Prober
from scheduler.server.guard.reviewer import Reviewer
from scheduler.server.listener import listening

log = logging.getLogger(__name__)

# The API server gives up after 2 s. A standby must have time left to answer in the leader's place.
_ANSWER_SECONDS = 1.8
_FORWARDING_SECONDS = 1.2
_READING_SECONDS = 1.0
_START_SECONDS = 10.0
_COUNTS_POLL_SECONDS = 0.02
_BODY = BodyLimit(1 << 20, 2.0)
# The API server takes no pod of over 3 MiB.
_POD_BODY = BodyLimit(4 << 20, 2.0)
_SMALL_BODY_BYTES = 64 << 10
_LARGE_BODIES_AT_ONCE = 8
_CODES = {Result.COLLISION: 409, Result.POLICY: 403, Result.UNJUDGED: 503}

Handler = Callable[[web.Request, bytearray], Awaitable[bytes]]


class GuardRoutes:
    def __init__(self, controller: Controller, asked_about: Container[str]) -> None:
        self._controller = controller
        self._keeper = keeper = CertificateKeeper(controller.api)
        self._prober = Prober(controller, keeper)
        self._reviewer = Reviewer(controller, Guard(controller.engine, asked_about, time.monotonic))
        self._forwarder = Forwarder(
            controller.elector, Listener.ADMISSION, lambda: keeper.trust, seconds=_FORWARDING_SECONDS
        )
        self._large_bodies = 0
        self._ready_since = 0.0
        self._listener = AsyncExitStack()

    @asynccontextmanager
    async def listening(self, host: str, port: int) -> AsyncIterator[None]:
        app = web.Application()
        app.add_routes(self._routes())
        async with aclosing(self._forwarder), self._listener:
            tls = self._keeper.listening
            await self._listener.enter_async_context(listening(app, host, port, tls, "--admission-listen"))
            yield

    def _routes(self) -> list[web.RouteDef]:
        handlers: dict[str, tuple[BodyLimit, Handler]] = {
            "/binding": (_BODY, partial(self._binding, enforced=False)),
            "/enforced-binding": (_BODY, partial(self._binding, enforced=True)),
            "/allocation": (_POD_BODY, self._allocation),
            "/policy": (_BODY, self._policy),
            "/default-to-loadline": (_POD_BODY, self._pod),
        }
        return [web.post(path, partial(self._serve, *handler)) for path, handler in handlers.items()]

    async def run(self) -> None:
        await asyncio.gather(self._keeper.run(), self._reviewer.end_lapsed_counts())

    async def before_ready(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._keeper.has_tried.wait(), _START_SECONDS)
        self._ready_since = time.monotonic()

    async def before_term(self) -> None:
        await self._prober.await_webhook(self._ready_since)

    async def during_term(self) -> None:
        await self._prober.run()

    async def before_release(self) -> None:
        """The next leader knows nothing of these counts. From now on it is a standby that makes new ones."""
        await self._listener.aclose()
        while self._controller.engine.counts or self._controller.engine.cluster.devices.incoming:
            await asyncio.sleep(_COUNTS_POLL_SECONDS)

    async def _serve(self, limit: BodyLimit, handler: Handler, request: web.Request) -> web.Response:
        try:
            limit.check(request)
            body = await handler(request, await self._read(limit, request))
        except BadCall as error:
            if error.status != 503:
                metrics.BAD_CALLS.inc()
                log.info("Refused a call to %s from %s: %.1000s", request.path, request.remote, error)
            return web.Response(status=error.status, text=f"{error}\n")
        return web.Response(body=body, content_type="application/json")

    async def _read(self, limit: BodyLimit, request: web.Request) -> bytearray:
        is_large = request.content_length is None or request.content_length > _SMALL_BODY_BYTES
        if is_large and self._large_bodies >= _LARGE_BODIES_AT_ONCE:
            raise BadCall(f"over {_LARGE_BODIES_AT_ONCE} large bodies are being sent at once", 429)
        self._large_bodies += is_large
        try:
            return await limit.read(request)
        finally:
            self._large_bodies -= is_large

    async def _binding(self, request: web.Request, body: bytearray, *, enforced: bool) -> bytes:
        began, review = time.monotonic(), wire.read_binding(body)
        if self._prober.is_own(review.object.metadata.name):
            return wire.answer(review)
        return await self._lead_or_forward(request, body, began, partial(self._judge, review, enforced))

    async def _allocation(self, request: web.Request, body: bytearray) -> bytes:
        began, (review, claim) = time.monotonic(), wire.read_allocation(body)

        async def judge(seconds: float) -> bytes:
            leads = self._controller.is_level
            verdict = await self._reviewer.verdict_on_devices(claim, dry_run=review.dry_run, seconds=seconds)
            if not review.dry_run:
                metrics.ALLOCATION_REVIEWS.labels(verdict.result).inc()
                if verdict.refusal:
                    log.info("Refused an allocation: %s", verdict.refusal)
            return _answer(review, verdict, leads=leads)

        return await self._lead_or_forward(request, body, began, judge)

    async def _lead_or_forward(
        self, request: web.Request, body: bytearray, began: float, judge: Callable[[float], Awaitable[bytes]]
    ) -> bytes:
        try:
            if not self._controller.leads:
                if FORWARDED_HEADER in request.headers:
                    raise BadCall("this replica does not lead", 503)
                reply = await self._forwarder.call(request.path, body) if self._controller.synced else None
                if reply and reply.status == 200:
                    metrics.FORWARDED.inc()
                    return reply.body
            return await judge(min(_READING_SECONDS, began + _ANSWER_SECONDS - time.monotonic()))
        finally:
            metrics.REVIEW_SECONDS.observe(time.monotonic() - began)

    async def _judge(self, review: wire.Request[wire.BindingObject], enforced: bool, seconds: float) -> bytes:
        leads = self._controller.is_level
        verdict = await self._reviewer.verdict(review, enforced=enforced, seconds=seconds)
        if not review.dry_run:
            metrics.REVIEWS.labels(verdict.result).inc()
            metrics.LEADERLESS.inc(not leads)
            pod, node = f"{review.namespace}/{review.object.metadata.name}", review.object.target.name
            if verdict.refusal:
                log.info("Refused the binding of %s to %s: %s", pod, node, verdict.refusal)
            elif verdict.result is Result.DISAGREEMENT:
                log.warning(
                    "Admitted %s to %s, where its scheduler finds room and Loadline does not", pod, node
                )
        return _answer(review, verdict, leads=leads)

    async def _policy(self, _: web.Request, body: bytearray) -> bytes:
        return lesser_jobs.check_policy(body)

    async def _pod(self, _: web.Request, body: bytearray) -> bytes:
        return lesser_jobs.default_to_loadline(
            body, self._controller.engine.scheduler_name, self._keeper.namespace
        )


def _answer(review: wire.Request[Any], verdict: Verdict, *, leads: bool) -> bytes:
    # The API server's audit log then names every write that could have raced.
    doubt = "unjudged" if verdict.result is Result.UNJUDGED else "" if leads else "leaderless"
    notes = {"auditAnnotations": {"unguarded": doubt}} if doubt else {}
    return wire.answer(review, verdict.refusal, _CODES.get(verdict.result, 200), **notes)
