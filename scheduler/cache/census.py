"""The pod shapes that `LeastFragmentation` keeps room for."""

from scheduler.model.record import PodRecord


class Census:
    def count(self, pod: PodRecord, sign: int) -> None:
        """An unfinished pod, waiting or placed, appeared or went. Placing it does not call this."""
