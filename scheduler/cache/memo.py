"""A bounded memo of things derived from the cache."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cachetools import FIFOCache

T = TypeVar("T")


class Memo:
    """Its owner clears it when the source changes. What it returns is shared, and must not be written to."""

    def __init__(self, size: int = 512) -> None:
        self._entries: FIFOCache[Hashable, Any] = FIFOCache(size)

    def get(self, key: Hashable, build: Callable[[], T]) -> T:
        try:
            value: T = self._entries[key]
        except KeyError:
            value = self._entries[key] = build()
        return value

    def find(self, key: Hashable) -> Any:
        return self._entries.get(key)

    def clear(self) -> None:
        if self._entries:
            self._entries = FIFOCache(self._entries.maxsize)
