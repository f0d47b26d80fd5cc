"""A bounded memo of things derived from the cache."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    """Its owner clears it when the source changes. What it returns is shared, and must not be written to."""

    def __init__(self, size: int = 512) -> None:
        self._size = size
        self._entries: OrderedDict[Hashable, Any] = OrderedDict()
        self.find: Callable[[Hashable], Any] = self._entries.get
        self.clear = self._entries.clear

    def get(self, key: Hashable, build: Callable[[], T]) -> T:
        try:
            value: T = self._entries[key]
        except KeyError:
            value = self._entries[key] = build()
            if len(self._entries) > self._size:
                self._entries.popitem(last=False)
        return value
