"""A standby's calls to the leader, which alone knows what is assumed."""

import logging
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import aiohttp

from scheduler.kube.pacing import paced
from scheduler.server.tls import Tls

log = logging.getLogger(__name__)

FORWARDED_HEADER = "Loadline-Forwarded"
"""Marks a call from a standby, which is never passed on again."""

# A node that has gone answers nothing, and there must be time left to try the next leader.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=1)
_PIECE_BYTES = 1 << 20


class LeaderReply(NamedTuple):
    status: int
    body: bytes


class Forwarder:
    def __init__(self, tls: Tls | None) -> None:
        self._tls = tls
        self._session = aiohttp.ClientSession(timeout=_TIMEOUT, skip_auto_headers=["Accept-Encoding"])
        self.problem = ""
        """Why the last call failed, if it did."""

    async def close(self) -> None:
        await self._session.close()

    async def call(self, address: str, path: str, body: bytearray) -> LeaderReply | None:
        """None if no leader answered there."""
        replica = self._tls.current.replica if self._tls else None
        secure: dict[str, Any] = (
            {"ssl": replica.context, "server_hostname": replica.server_name} if replica else {}
        )
        url = f"{'https' if self._tls else 'http'}://{address}{path}"
        headers = {FORWARDED_HEADER: "true", "Content-Type": "application/json"}
        try:
            async with self._session.post(
                url,
                data=pieces(body),
                headers=headers | {"Content-Length": str(len(body))},
                allow_redirects=False,
                **secure,
            ) as response:
                reply = LeaderReply(response.status, await response.read())
        except (aiohttp.ClientError, OSError, ValueError) as error:
            self._failed(address, str(error) or type(error).__name__)
            return None
        if reply.status == 503:
            self._failed(address, "it is not deciding")
            return None
        self.problem = ""
        return reply

    def _failed(self, address: str, cause: str) -> None:
        problem = f"the leader at {address} did not answer: {cause}"
        if not self.problem:
            log.warning("Cannot pass a call on: %s", problem)
        self.problem = problem


async def pieces(body: bytes | bytearray) -> AsyncIterator[bytes]:
    """Written at once, a large body would be copied and encrypted whole, in one turn of the loop."""
    async for start in paced(range(0, len(body), _PIECE_BYTES)):
        yield bytes(body[start : start + _PIECE_BYTES])
