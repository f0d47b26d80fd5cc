"""Which nodes have changed since some moment, for a decision that takes a while."""

from scheduler.cache.columns import Mask, Slots


class Touches:
    """A node is touched when it, its pods or its holds change outside a trial."""

    def __init__(self, slots: Slots) -> None:
        self.now = 0
        self._last = slots.column()

    def add(self, where: int | slice) -> None:
        self._last.values[where] = self.now = self.now + 1

    def since(self, moment: int) -> Mask:
        return self._last.values > moment

    def last_of(self, slot: int) -> int:
        return int(self._last.values[slot])
