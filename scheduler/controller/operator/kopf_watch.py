"""Runs kopf for one kind, on a thread and loop of its own.

On the main thread kopf would take over the signal handlers, and on any loop it cancels every newer task
when it stops. Only an event handler is registered: the other kinds write annotations or finalizers.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

import aiohttp
from multidict import CIMultiDict

from scheduler.kube.connection.credentials import Credentials
from scheduler.kube.connection.proxies import connector_for
from scheduler.kube.resources import Resource
from scheduler.model.meta import Body

if TYPE_CHECKING:
    import kopf

log = logging.getLogger(__name__)

# kopf reads discovery once, and if the kind is not there yet it waits for ever.
_DISCOVERY_SECONDS = 10.0

OnEvent = Callable[[Body, bool], None]


class WatchEnded(Exception):
    """kopf stopped, and must be started again."""


async def watch(credentials: Credentials, resource: Resource, on_event: OnEvent) -> None:
    """Calls `on_event(body, deleted)` on the caller's loop, until cancelled or `WatchEnded`."""
    loop = asyncio.get_running_loop()
    messages: asyncio.Queue[tuple[Body, bool] | WatchEnded] = asyncio.Queue()
    stop: Future[None] = Future()

    def post(message: tuple[Body, bool] | WatchEnded) -> None:
        # The caller's loop may have closed, since nothing waits for this thread.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(messages.put_nowait, message)

    def run() -> None:
        try:
            asyncio.run(_operate(credentials, resource, lambda *event: post(event), stop))
            post(WatchEnded("the watch stopped"))
        # Whatever stopped kopf, the remedy is the same.
        except (Exception, asyncio.CancelledError) as error:
            post(WatchEnded(_describe(error)))

    threading.Thread(target=run, name=f"kopf {resource.plural}", daemon=True).start()
    try:
        while not isinstance(message := await messages.get(), WatchEnded):
            on_event(*message)
        raise message
    finally:
        stop.cancel()


def _describe(error: BaseException) -> str:
    return str(getattr(error, "message", None) or str(error) or type(error).__name__)


class _Sessions:
    """Signs each of kopf's calls with the current credentials, which kopf itself would copy only once."""

    def __init__(self, credentials: Credentials, resource: Resource) -> None:
        self._credentials = credentials
        self._path = resource.path()
        self._ssl_context = credentials.login().ssl_context
        self._opened: list[aiohttp.ClientSession] = []
        self.found_the_kind = asyncio.Event()

    def open(self) -> aiohttp.ClientSession:
        proxy = self._credentials.proxy
        session = aiohttp.ClientSession(
            connector=connector_for(proxy, ssl=self._ssl_context),
            proxy=proxy.http_address if proxy else None,
            headers=self._credentials.headers,
            skip_auto_headers=None if self._credentials.compresses else ["Accept-Encoding"],
            middlewares=[self._sign],
        )
        self._opened.append(session)
        return session

    async def close(self) -> None:
        for session in self._opened:
            await session.close()

    async def _sign(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        login = self._credentials.login()
        if login.ssl_context is not self._ssl_context:
            raise WatchEnded("the certificates changed")
        if login.authorization:
            request.headers["Authorization"] = login.authorization
        if self._credentials.proxy:
            request.proxy_headers = CIMultiDict(self._credentials.proxy.headers)
        request.server_hostname = self._credentials.tls_server_name
        if request.url.path.endswith(self._path):
            self.found_the_kind.set()
        response = await send(request)
        if response.status == 401:
            response.close()
            await self._credentials.renew(login)
            raise WatchEnded("the API server refused the credentials")
        return response


async def _operate(credentials: Credentials, resource: Resource, post: OnEvent, stop: Future[None]) -> None:
    # Imported late: a cluster with neither CRD never pays for it.
    import kopf

    # kopf logs each retry as an error, and each stop as a traceback. The caller reports a stop in one line.
    logging.getLogger("kopf").setLevel(logging.CRITICAL)
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(lambda _, context: log.debug("kopf: %s", context["message"]))
    registry = kopf.OperatorRegistry()
    sessions = _Sessions(credentials, resource)

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        return kopf.AiohttpSession(server=credentials.server, aiohttp_session=sessions.open())

    @kopf.on.event(resource.api_version, resource.plural, registry=registry)
    async def pass_on(event: kopf.RawEvent, **_: Any) -> None:
        post(dict(event["object"]), event["type"] == "DELETED")

    async def until_stopped() -> None:
        try:
            await asyncio.wait_for(sessions.found_the_kind.wait(), _DISCOVERY_SECONDS)
        except TimeoutError:
            raise WatchEnded("discovery did not list the kind in time") from None
        await asyncio.wrap_future(stop)

    operator = kopf.operator(
        registry=registry,
        settings=_configured(kopf.OperatorSettings()),
        clusterwide=True,
        standalone=True,
        # The default looks up the user's name, and the image's user has none.
        identity=cast(Any, "loadline"),
    )
    tasks = [loop.create_task(until_stopped()), loop.create_task(operator)]
    done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    await asyncio.gather(*pending, return_exceptions=True)
    await sessions.close()
    done.pop().result()


def _configured(settings: "kopf.OperatorSettings") -> "kopf.OperatorSettings":
    settings.scanning.disabled = True
    settings.posting.enabled = False
    # Or kopf kills the process ten minutes after it stops.
    settings.process.ultimate_exiting_timeout = None
    # kopf removes a finalizer of this name, and by default it is every kopf operator's.
    settings.persistence.finalizer = "loadline.dev/never-set"
    settings.networking.request_timeout = 30
    settings.networking.error_backoffs = (1, 1, 2)
    settings.watching.chunk_size = 500
    settings.watching.reconnect_backoff = 1
    # A watch that has gone silent is replaced within this time.
    settings.watching.inactivity_timeout = 30
    return settings
