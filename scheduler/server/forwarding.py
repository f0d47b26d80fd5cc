"""A standby's calls to the leader, which alone knows what is assumed."""

import asyncio
import logging
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any, NamedTuple

import aiohttp

from scheduler.kube.lease import Elector, Listener
from scheduler.kube.pacing import paced

log = logging.getLogger(__name__)

FORWARDED_HEADER = "Loadline-Forwarded"
"""Marks a call from a standby, which is never passed on again."""

# A node that has gone answers nothing, and there must be time left to try the next leader.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=1)
_PROBE_SECONDS = 2.0
_LEASE_SECONDS = 0.5
_LEFT_ALONE_SECONDS = 5.0
_PIECE_BYTES = 1 << 20


class LeaderReply(NamedTuple):
    status: int
    body: bytes


class Trust(NamedTuple):
    """How a standby knows the leader."""

    context: ssl.SSLContext
    server_name: str


class Forwarder:
    """Gives up on a leader that has not answered within `seconds`.

    A `patient` one goes on waiting for as long as the leader answers its probe. A leader that does not is
    left alone for a while, since kube-scheduler asks about one pod at a time.
    """

    def __init__(
        self,
        elector: Elector | None,
        listener: Listener,
        trust: Callable[[], Trust | None],
        *,
        seconds: float,
        patient: bool = False,
    ) -> None:
        self._elector, self._listener, self._trust = elector, listener, trust
        self._seconds, self._patient = seconds, patient
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), timeout=_TIMEOUT, skip_auto_headers=["Accept-Encoding"]
        )
        self._silent: tuple[str | None, float] = (None, 0.0)
        self._is_failing = False

    async def aclose(self) -> None:
        await self._session.close()

    async def call(self, path: str, body: bytearray) -> LeaderReply | None:
        """None if no other replica leads and answers."""
        if self._elector is None:
            return None
        address = self._elector.address_of_leader(self._listener)
        if reply := await self._ask(address, path, body):
            return reply
        # This replica may not have heard yet of a new leader, which would be placing pods.
        with suppress(TimeoutError):
            await asyncio.wait_for(self._elector.look_again(), _LEASE_SECONDS)
        newer = self._elector.address_of_leader(self._listener)
        return None if newer == address else await self._ask(newer, path, body)

    async def _ask(self, address: str | None, path: str, body: bytearray) -> LeaderReply | None:
        if address is None or (address == self._silent[0] and time.monotonic() < self._silent[1]):
            return None
        posting = asyncio.create_task(self._send("POST", address, path, body))
        try:
            while not (await asyncio.wait([posting], timeout=self._seconds))[0]:
                if not self._patient:
                    raise TimeoutError
                await asyncio.wait_for(self._send("GET", address, "/healthz", bytearray()), _PROBE_SECONDS)
            reply = posting.result()
            if reply.status == 503:
                raise ConnectionError("it no longer leads, or is not following the cluster")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            self._failed(address, error)
            return None
        finally:
            posting.cancel()
            await asyncio.gather(posting, return_exceptions=True)
        self._is_failing = False
        return reply

    async def _send(self, method: str, address: str, path: str, body: bytearray) -> LeaderReply:
        trust = self._trust()
        secure: dict[str, Any] = {"ssl": trust.context, "server_hostname": trust.server_name} if trust else {}
        async with self._session.request(
            method,
            f"{'https' if trust else 'http'}://{address}{path}",
            data=body if len(body) <= _PIECE_BYTES else pieces(body),
            headers={
                FORWARDED_HEADER: "true",
                "Content-Type": "application/json",
                "Content-Length": str(len(body)),
            },
            allow_redirects=False,
            **secure,
        ) as response:
            return LeaderReply(response.status, await response.read())

    def _failed(self, address: str, error: Exception) -> None:
        if self._patient and isinstance(error, TimeoutError):
            self._silent = address, time.monotonic() + _LEFT_ALONE_SECONDS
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
