"""A standby's calls to the leader, which alone knows what is assumed."""

import asyncio
import logging
import ssl
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, NamedTuple

import aiohttp

from scheduler.kube.lease import Elector, Listener
from scheduler.kube.pacing import paced

log = logging.getLogger(__name__)

FORWARDED_HEADER = "Loadline-Forwarded"
"""Marks a call from a standby, which is never passed on again."""

# A node that has gone answers nothing, and there must be time left to try the next leader.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=1)
_PIECE_BYTES = 1 << 20


class LeaderReply(NamedTuple):
    status: int
    body: bytes


class Trust(NamedTuple):
    """How a standby knows the leader."""

    context: ssl.SSLContext
    server_name: str


class Forwarder:
    """A leader that has been silent for `seconds` is not called again for `rest` seconds."""

    def __init__(
        self,
        elector: Elector | None,
        listener: Listener,
        trust: Callable[[], Trust | None],
        *,
        seconds: float,
        rest: float = 0.0,
    ) -> None:
        self._elector, self._listener, self._trust = elector, listener, trust
        self._seconds, self._rest = seconds, rest
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), timeout=_TIMEOUT, skip_auto_headers=["Accept-Encoding"]
        )
        self._silent: tuple[str | None, float] = (None, 0.0)
        self._is_failing = False

    async def close(self) -> None:
        await self._session.close()

    async def call(self, path: str, body: bytearray) -> LeaderReply | None:
        """None if no other replica leads and answers."""
        if self._elector is None:
            return None
        address = self._elector.address_of_leader(self._listener)
        try:
            async with asyncio.timeout(self._seconds):
                if reply := await self._post(address, path, body):
                    return reply
                # This replica may not have heard yet of a new leader, which would be placing pods.
                await self._elector.look_again()
                tried, address = address, self._elector.address_of_leader(self._listener)
                return None if address == tried else await self._post(address, path, body)
        except TimeoutError as error:
            if address:
                self._failed(address, error)
            return None

    async def _post(self, address: str | None, path: str, body: bytearray) -> LeaderReply | None:
        if address is None or (address == self._silent[0] and time.monotonic() < self._silent[1]):
            return None
        trust = self._trust()
        secure: dict[str, Any] = {"ssl": trust.context, "server_hostname": trust.server_name} if trust else {}
        headers = {FORWARDED_HEADER: "true", "Content-Type": "application/json"}
        try:
            async with self._session.post(
                f"{'https' if trust else 'http'}://{address}{path}",
                data=body if len(body) <= _PIECE_BYTES else pieces(body),
                headers=headers | {"Content-Length": str(len(body))},
                allow_redirects=False,
                **secure,
            ) as response:
                reply = LeaderReply(response.status, await response.read())
            if reply.status == 503:
                raise ConnectionError("it no longer leads, or is not following the cluster")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            self._failed(address, error)
            return None
        self._is_failing = False
        return reply

    def _failed(self, address: str, error: Exception) -> None:
        if isinstance(error, TimeoutError):
            self._silent = address, time.monotonic() + self._rest
        if not self._is_failing:
            cause = str(error) or type(error).__name__
            log.warning(
                "Answering from this replica's cache, since the leader at %s did not: %s", address, cause
            )
        self._is_failing = True


async def pieces(body: bytes | bytearray) -> AsyncIterator[bytes]:
    """Written at once, a large body would be copied and encrypted whole, in one turn of the loop."""
    async for start in paced(range(0, len(body), _PIECE_BYTES)):
        yield bytes(body[start : start + _PIECE_BYTES])
