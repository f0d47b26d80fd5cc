"""The routes that kube-scheduler calls: /filter, /prioritize, /preempt and /bind."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import partial
from typing import TypeVar

import msgspec
from aiohttp import web

from scheduler.controller.controller import Controller
from scheduler.extender.answers import BindError, Extender, Filtered
from scheduler.kube.lease import Listener
from scheduler.server.calls import BadCall, BodyLimit
from scheduler.server.extender import metrics, wire
from scheduler.server.extender.access import Access
from scheduler.server.extender.waking import Waker
from scheduler.server.extender.wire import OversizedPod
from scheduler.server.forwarding import FORWARDED_HEADER, Forwarder, Trust, pieces

log = logging.getLogger(__name__)

# kube-scheduler gives up after 5 s by default, and may then go on without the policy.
_PATIENCE_SECONDS = 4.0
_FORWARDING_SECONDS = 1.0
_POD_PATIENCE_SECONDS = 2.0
_POLL_SECONDS = 0.02
_BODY = BodyLimit(
    wire.MAX_BODY_BYTES, 10.0, "with nodeCacheCapable, kube-scheduler sends only the nodes' names"
)
# Larger bodies are read one at a time, which bounds memory.
_LARGE_BODY_BYTES = 4 << 20
# The names of 5,000 nodes are well below this.
_QUICK_BODY_BYTES = 1 << 19
_JSON = "application/json"

T = TypeVar("T")
Verb = Callable[[bytearray, float], Awaitable[object]]


class _NotCurrent(Exception):
    """While a call waited, the cache fell behind, or this replica began to take over."""


class ExtenderRoutes:
    def __init__(self, controller: Controller, access: Access, *, binds: bool, in_use: bool) -> None:
        self._controller, self._access, self._binds = controller, access, binds
        self._extender = Extender(controller.engine, time.monotonic)
        self.asked_about = self._extender.asked_about
        self._waker = Waker(controller, self._extender, in_use=in_use)
        self._forwarder = Forwarder(
            controller.elector,
            Listener.MAIN,
            self._trust,
            seconds=_FORWARDING_SECONDS,
            patient=True,
        )
        self._large_body = asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        verbs: dict[str, Verb] = {
            "filter": self._filter,
            "prioritize": self._prioritize,
            "preempt": self._preempt,
            "bind": self._bind,
        }
        return [web.post(f"/{name}", partial(self._serve, name, verb)) for name, verb in verbs.items()]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        waking = asyncio.create_task(self._waker.run())
        try:
            yield
        finally:
            waking.cancel()
            await self._forwarder.aclose()

    async def _serve(self, name: str, verb: Verb, request: web.Request) -> web.Response:
        started = time.monotonic()
        try:
            self._access.check(request)
            if name == "bind" and not self._binds:
                raise BadCall("/bind is off: start Loadline with --extender-bind", 404)
            async with self._turn_for(request):
                response = await self._answer(request, verb, await _BODY.read(request))
        except BadCall as error:
            response = _json({"Error": str(error)[:1000]}, error.status)
            # kube-scheduler shows the status and nothing more, so the cause must be found here.
            log.info("Refused a call to /%s from %s: %.1000s", name, request.remote, error)
        # On a new connection, the caller may reach another replica, and is verified afresh.
        if response.status == 503 or self._access.is_outdated(request):
            response.force_close()
        metrics.REQUESTS.labels(name, response.status).inc()
        metrics.REQUEST_SECONDS.labels(name).observe(time.monotonic() - started)
        return response

    def _turn_for(self, request: web.Request) -> AbstractAsyncContextManager[object]:
        _BODY.check(request)
        size = request.content_length
        return self._large_body if size is None or size > _LARGE_BODY_BYTES else nullcontext()

    async def _answer(self, request: web.Request, verb: Verb, body: bytearray) -> web.Response:
        """The leader answers. If none does, this replica's own cache is better than no policy."""
        controller, deadline = self._controller, time.monotonic() + _PATIENCE_SECONDS
        while True:
            if not controller.leads:
                if FORWARDED_HEADER in request.headers:
                    return _json({"Error": "this replica of Loadline does not lead"}, 503)
                if controller.synced and (reply := await self._forwarder.call(request.path, body)):
                    metrics.FORWARDED.inc()
                    return _response(reply.body, reply.status)
            if controller.can_answer:
                with suppress(_NotCurrent):
                    return _json(await verb(body, deadline))
            if time.monotonic() > deadline:
                return _json({"Error": "no replica of Loadline is following the cluster at present"}, 503)
            await asyncio.sleep(5 * _POLL_SECONDS)

    def _trust(self) -> Trust | None:
        replica = self._access.tls.current.replica if self._access.tls else None
        return replica and Trust(replica.context, replica.server_name)

    async def _read(self, outline: Callable[[bytearray], Callable[[], T]], body: bytearray) -> T:
        if len(body) <= _QUICK_BODY_BYTES:
            return outline(body)()
        # The decoder holds the interpreter for one pass over the body, and the loop runs between passes.
        finish = await asyncio.to_thread(outline, body)
        if not self._controller.can_answer:
            raise _NotCurrent
        return finish()

    async def _filter(self, body: bytearray, deadline: float) -> object:
        call = await self._read(wire.outline_nodes_call, body)
        if isinstance(call.pod, OversizedPod):
            return wire.filter_reply(call, Filtered([], {}, dict.fromkeys(call.names, str(call.pod))))
        self._waker.in_use |= bool(call.pod.uid)
        while not (
            answer := self._extender.filter(call.pod, call.names, can_wait=time.monotonic() < deadline)
        ):
            await self._pause()
        return wire.filter_reply(call, answer)

    async def _prioritize(self, body: bytearray, _: float) -> object:
        call = await self._read(wire.outline_nodes_call, body)
        if isinstance(call.pod, OversizedPod):
            return wire.prioritize_reply(call, [0] * len(call.names))
        return wire.prioritize_reply(call, self._extender.prioritize(call.pod, call.names))

    async def _preempt(self, body: bytearray, _: float) -> object:
        call = await self._read(wire.outline_preempt_call, body)
        if isinstance(call.pod, OversizedPod):
            return wire.preempt_reply({})
        self._waker.in_use |= bool(call.pod.uid)
        return wire.preempt_reply(self._extender.preempt(call.pod, call.proposed))

    async def _bind(self, body: bytearray, deadline: float) -> object:
        call, pods = wire.read_bind_call(body), self._controller.engine.cluster.pods
        deadline = min(deadline, time.monotonic() + _POD_PATIENCE_SECONDS)
        # kube-scheduler may have heard of the pod first.
        while not (call.key in pods and pods[call.key].uid == call.uid) and time.monotonic() < deadline:
            await self._pause()
        try:
            bind = self._extender.assume(*call)
        except BindError as error:
            problem = str(error)
        else:
            problem = await self._controller.bind_assumed(bind)
        if problem:
            metrics.BIND_REFUSALS.inc()
            log.info("Refused to bind %s to %s: %s", call.key, call.node, problem)
        return {"Error": problem}

    async def _pause(self) -> None:
        """Until a pod moves, or for a moment in which a promise may run out."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_POLL_SECONDS):
                await self._controller.next_move()
        if not self._controller.can_answer:
            raise _NotCurrent


def _json(value: object, status: int = 200) -> web.Response:
    return _response(msgspec.json.encode(value), status)


def _response(body: bytes, status: int) -> web.Response:
    if len(body) <= _LARGE_BODY_BYTES:
        return web.Response(body=body, status=status, content_type=_JSON)
    length = {"Content-Length": str(len(body))}
    return web.Response(body=pieces(body), status=status, content_type=_JSON, headers=length)
