"""A bound on the part of the time that one kind of work may take."""


class TimeShare:
    """After a rest it allows a burst of some seconds, and from then on a quarter of the time."""

    _SLOWDOWN = 4

    def __init__(self, burst: float) -> None:
        self._span = burst * self._SLOWDOWN
        self.free_from = float("-inf")

    def charge(self, began: float, ended: float) -> None:
        self.free_from = max(self.free_from, began - self._span) + (ended - began) * self._SLOWDOWN

    def spent(self, now: float) -> float:
        """How much of its burst is used up. Above 1, it is in debt."""
        return max(0.0, 1 + (self.free_from - now) / self._span)
