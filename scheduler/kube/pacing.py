"""Long walks that leave the event loop its turns."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")

# Every kind may be listed at once, and a turn of the loop is the sum of their slices.
_SLICE_SECONDS = 0.004


class paced(Generic[T]):
    """For `async for`. It goes by time, since what an item costs its caller can differ a thousandfold.

    Other tasks run in between, so `items` must be something that they do not change.
    """

    def __init__(self, items: Iterable[T]) -> None:
        self._items = iter(items)
        self._pause_at = time.monotonic() + _SLICE_SECONDS

    def __aiter__(self) -> AsyncIterator[T]:
        return self

    async def __anext__(self) -> T:
        if time.monotonic() >= self._pause_at:
            await asyncio.sleep(0)
            self._pause_at = time.monotonic() + _SLICE_SECONDS
        for item in self._items:
            return item
        raise StopAsyncIteration
