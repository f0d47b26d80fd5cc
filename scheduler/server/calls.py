"""What the extender's and the guard's routes share: a body within limits, and the refusal of a bad call."""

import asyncio

from aiohttp import web
from aiohttp.http import HttpProcessingError


class BadCall(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class BodyLimit:
    def __init__(self, size: int, seconds: float, advice: str = "") -> None:
        self._size, self._seconds = size, seconds
        self._too_large = f"the body is larger than {size >> 20} MiB" + f"; {advice}" * bool(advice)

    def check(self, request: web.Request) -> None:
        """By its headers, before any of it is read."""
        if (request.content_length or 0) > self._size:
            raise BadCall(self._too_large, 413)
        if "Content-Encoding" in request.headers:
            raise BadCall("the body must not be compressed", 415)

    async def read(self, request: web.Request) -> bytearray:
        body = bytearray()
        try:
            async with asyncio.timeout(self._seconds):
                async for piece in request.content.iter_any():
                    body += piece
                    if len(body) > self._size:
                        raise BadCall(self._too_large, 413)
        except TimeoutError:
            raise BadCall(f"the body did not arrive within {self._seconds:g} s", 408) from None
        except (OSError, HttpProcessingError, web.RequestPayloadError):
            raise BadCall("the body was cut short") from None
        return body
