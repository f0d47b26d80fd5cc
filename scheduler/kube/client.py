"""Calls to the API server, with an exact account of whether each was sent.

aiohttp's connector pools the connections and its protocol parses the replies, but `ClientSession` is
left out. It resends a PUT or DELETE whose connection was cut, it writes a body from another task some
time after the last chance to refuse, and it costs more CPU than all the rest of a binding.
"""

import asyncio
import errno
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from enum import Enum
from typing import NamedTuple, Self
from urllib.parse import urlencode

import aiohttp
import msgspec
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from yarl import URL

from scheduler.kube.connection.credentials import Credentials, Login
from scheduler.kube.connection.proxies import Proxy, connector_for
from scheduler.telemetry import api_metrics

# Each takes milliseconds of the event loop, and a burst would begin some sixty in one turn.
_HANDSHAKES_AT_ONCE = 8
_CONNECT_TIMEOUT = aiohttp.ClientTimeout(connect=10)
_LONGEST_PAUSE = 10.0
_FAILURES = (aiohttp.ClientError, aiohttp.EofStream, HttpProcessingError, OSError)


class Lane(Enum):
    """Each lane has its own connections. Only WRITE has the rate limit, and LEASE never waits at all."""

    WRITE = "write"
    READ = "read"
    LEASE = "lease"


class NoReply(Exception):
    pass


class NotSent(NoReply):
    """The request never left this process."""


class OutcomeUnknown(NoReply):
    """The request left and no whole reply came. It may have taken effect, or may yet."""


class _Status(msgspec.Struct):
    message: str


class Reply(NamedTuple):
    status: int
    body: bytes
    retry_after: float | None = None

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def message(self) -> str:
        """The server's reason. A proxy on the way may answer with something other than a Status."""
        try:
            return msgspec.json.decode(self.body, type=_Status).message
        except (ValueError, RecursionError):
            return f"HTTP {self.status} {' '.join(self.body[:200].decode(errors='replace').split())}".strip()


class Refused(Exception):
    """For callers that have no use for any reply but success."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.message)
        self.status = reply.status


class _Pool:
    def __init__(self, proxy: Proxy | None, qps: float = 0) -> None:
        self.connector = connector_for(proxy, limit=0, keepalive_timeout=30)
        self._connecting = asyncio.Semaphore(_HANDSHAKES_AT_ONCE)
        self.spacing = 1 / qps if qps else 0.0
        self.next_turn = 0.0

    async def connect(self, to: aiohttp.ClientRequest) -> Connection:
        async with self._connecting:
            return await self.connector.connect(to, [], _CONNECT_TIMEOUT)

    async def wait_turn(self) -> None:
        now = time.monotonic()
        turn = max(self.next_turn, now)
        self.next_turn = turn + self.spacing
        if turn > now:
            await asyncio.sleep(turn - now)


class _Route(NamedTuple):
    """All that requests under one login share."""

    login: Login
    connect_to: aiohttp.ClientRequest
    path_prefix: str
    headers: str


class ApiClient:
    """An async context manager, for one event loop. The caller bounds how many calls run at once."""

    def __init__(self, credentials: Credentials, qps: float = 0) -> None:
        self.credentials = credentials
        self._qps = qps

    async def __aenter__(self) -> Self:
        proxy = self.credentials.proxy
        self._pools = {Lane.WRITE: _Pool(proxy, self._qps), Lane.READ: _Pool(proxy), Lane.LEASE: _Pool(proxy)}
        self._route = self._route_for(self.credentials.login())
        logging.getLogger("asyncio").addFilter(_is_not_a_cancelled_handshake)
        return self

    async def __aexit__(self, *_: object) -> None:
        for pool in self._pools.values():
            await pool.connector.close(abort_ssl=True)

    async def send(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        params: Mapping[str, str | int] | None = None,
        content_type: str = "application/json",
        lane: Lane = Lane.WRITE,
        timeout: float = 30.0,
        permit: Callable[[], bool] | None = None,
        compressed: bool = False,
    ) -> Reply:
        """Returns any reply, or raises `NotSent` or `OutcomeUnknown`.

        `timeout` starts after any wait for the rate limit. `permit` is asked after every wait, just before
        the write. Nothing is sent twice: a 401 is returned once the credentials have been read again.
        """
        pool = self._pools[lane]
        if pool.spacing or pool.next_turn > time.monotonic():
            await pool.wait_turn()
        route = self._current_route()
        if compressed and self.credentials.compresses:
            route = route._replace(headers=f"{route.headers}Accept-Encoding: gzip\r\n")
        connection = None
        try:
            async with asyncio.timeout(timeout):
                connection = await pool.connect(route.connect_to)
                request = _request(route, method, path, params, body, content_type)
                status, retry_after, content = await _exchange(connection, request, permit)
                reply = Reply(status, await content.read(), retry_after)
            connection.release()
        except _FAILURES as error:
            raise _no_reply(method, error, sent=connection is not None) from error
        finally:
            if connection is not None:
                _drop(connection)
        api_metrics.requests(method, status).inc()
        if status >= 400:
            await self._heed(reply, lane, route.login)
        return reply

    async def find(self, path: str, timeout: float, **params: str | int) -> bytes | None:
        """A GET on the READ lane. None if there is no such object. Raises `Refused` too."""
        reply = await self.send("GET", path, params=params, lane=Lane.READ, timeout=timeout)
        if reply.status == 404:
            return None
        if not reply.ok:
            raise Refused(reply)
        return reply.body

    @asynccontextmanager
    async def stream(self, path: str, params: Mapping[str, str | int]) -> AsyncIterator[aiohttp.StreamReader]:
        """A GET on the READ lane, read as it comes. Raises `Refused` too. The caller sets the time limit."""
        pool = self._pools[Lane.READ]
        await pool.wait_turn()
        route = self._current_route()
        connection = None
        try:
            connection = await pool.connect(route.connect_to)
            status, retry_after, content = await _exchange(connection, _request(route, "GET", path, params))
            api_metrics.requests("GET", status).inc()
            if status != 200:
                reply = Reply(status, await content.read(), retry_after)
                await self._heed(reply, Lane.READ, route.login)
                raise Refused(reply)
            yield content
            if content.at_eof():
                connection.release()
        except _FAILURES as error:
            raise _no_reply("GET", error, sent=connection is not None) from error
        finally:
            if connection is not None:
                _drop(connection)

    async def _heed(self, reply: Reply, lane: Lane, login: Login) -> None:
        if reply.status == 401:
            await self.credentials.renew(login)
        elif reply.status == 429 and lane is not Lane.LEASE:
            pool = self._pools[lane]
            pause = min(reply.retry_after or 1.0, _LONGEST_PAUSE)
            pool.next_turn = max(pool.next_turn, time.monotonic() + pause)

    def _current_route(self) -> _Route:
        if (login := self.credentials.login()) is not self._route.login:
            self._route = self._route_for(login)
        return self._route

    def _route_for(self, login: Login) -> _Route:
        server = URL(self.credentials.server)
        proxy = self.credentials.proxy
        connect_to = aiohttp.ClientRequest(
            "GET",
            server,
            loop=asyncio.get_running_loop(),
            ssl=login.ssl_context,
            server_hostname=self.credentials.tls_server_name,
            proxy=proxy.http_address if proxy else None,
            proxy_headers=proxy.headers if proxy else None,
        )
        # A proxy tunnels HTTPS, but must be told the whole address of a plain request.
        prefix = str(server) if connect_to.proxy and server.scheme == "http" else server.raw_path
        headers = f"Host: {server.host_port_subcomponent}\r\n"
        headers += "".join(f"{name}: {value}\r\n" for name, value in self.credentials.headers)
        if login.authorization:
            headers += f"Authorization: {login.authorization}\r\n"
        return _Route(login, connect_to, prefix.rstrip("/"), headers)


def _request(
    route: _Route,
    method: str,
    path: str,
    params: Mapping[str, str | int] | None,
    body: bytes | None = None,
    content_type: str = "",
) -> bytes:
    if " " in path or not path.isprintable():
        raise ValueError(f"the path {path!r} is not escaped")
    query = f"?{urlencode(params)}" if params else ""
    head = f"{method} {route.path_prefix}{path}{query} HTTP/1.1\r\n{route.headers}"
    if body is None:
        return f"{head}\r\n".encode()
    return f"{head}Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


async def _exchange(
    connection: Connection, request: bytes, permit: Callable[[], bool] | None = None
) -> tuple[int, float | None, aiohttp.StreamReader]:
    protocol, transport = connection.protocol, connection.transport
    if protocol is None or transport is None or transport.is_closing():
        raise NotSent("the connection closed before the call was sent")
    protocol.set_response_params(read_until_eof=True)
    if permit is not None and not permit():
        connection.release()
        raise NotSent("the call was withdrawn before it was sent")
    transport.write(request)
    head, content = await protocol.read()
    delay = head.headers.get("Retry-After", "") if head.code >= 400 else ""
    return head.code, float(delay) if delay.isdecimal() else None, content


def _drop(connection: Connection) -> None:
    """Does nothing to a released connection. A polite close would go on sending, and wait for the peer."""
    if (transport := connection.transport) is not None:
        transport.abort()
    connection.close()


def _is_not_a_cancelled_handshake(record: logging.LogRecord) -> bool:
    """If a call is cancelled just as its handshake ends, uvloop writes to the socket that it has closed."""
    error = record.exc_info[1] if record.exc_info else None
    return not (str(record.msg).startswith("Fatal error on SSL") and "the handler is closed" in str(error))


def _no_reply(method: str, error: Exception, *, sent: bool) -> NoReply:
    api_metrics.requests(method, None).inc()
    if isinstance(error, TimeoutError):
        reason = "timed out"
    elif isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = str(error.certificate_error)
    elif isinstance(error, aiohttp.ClientHttpProxyError):
        reason = f"the proxy answered {error.status} {error.message}"
    elif isinstance(error, aiohttp.ClientProxyConnectionError):
        reason = f"cannot reach the proxy at {error.host}:{error.port}"
    elif isinstance(error, aiohttp.ClientConnectorError):
        reason = "connection refused" if error.errno == errno.ECONNREFUSED else str(error.os_error)
    elif isinstance(error, aiohttp.ClientPayloadError | aiohttp.ServerDisconnectedError | aiohttp.EofStream):
        reason = "the connection was cut"
    else:
        reason = " ".join(str(error).split())
    return OutcomeUnknown(reason) if sent else NotSent(reason)
