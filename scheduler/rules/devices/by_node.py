"""A figure for every node, worked out once for nodes that are alike and again only for those that change."""

from collections.abc import Callable, Hashable, Sequence

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Vector
from scheduler.cache.devices.use import Stock
from scheduler.cache.memo import Memo
from scheduler.model.devices.asks import Ask
from scheduler.model.devices.claims import Grant
from scheduler.rules.devices.alike import View, of_use

_MOST_COLUMNS = 256
_SPARE_FIGURES = 1024

Figure = Callable[[int, Stock], tuple[int, float]]
"""Gives one slot's figure, and the work that it took. It may read only what its asks can see."""


def by_node(
    cluster: Cluster,
    purpose: Hashable,
    asks: Sequence[Ask],
    figure: Figure,
    *,
    held: tuple[Grant, ...] | None = (),
) -> Vector:
    """`held` are further grants, of remote devices. With None, every device is taken to be unused."""
    memo = cluster.devices.memo.get("by node", lambda: Memo(_MOST_COLUMNS))
    column = memo.get((purpose, *asks, held), lambda: _Figures(cluster, asks))
    stock = Stock({}) if held is None else cluster.devices.stock(extra=held)
    with cluster.devices.work.resumable():
        return column.now(figure, stock, unused=held is None)


class _Figures:
    def __init__(self, cluster: Cluster, asks: Sequence[Ask]) -> None:
        self._cluster, self._view = cluster, View(cluster, asks)
        self._figures = cluster.slots.column()
        self._seen = [cluster.slots.column() for _ in range(3)]
        self._known: dict[tuple[int, ...], int] = {}

    def now(self, figure: Figure, stock: Stock, *, unused: bool) -> Vector:
        cluster = self._cluster
        use = cluster.slots.zeros.values if unused else of_use(cluster)
        # A new slot has seen zeros, and must differ.
        numbers = [self._view.of_offers(), use, self._view.of_remote(stock) + 1]
        seen = [each.values for each in self._seen]
        changed = (numbers[0] != seen[0]) | (numbers[1] != seen[1]) | (numbers[2] != seen[2])
        slots = (changed & cluster.nodes.present).nonzero()[0]
        if len(self._known) > 2 * cluster.slots.size + _SPARE_FIGURES:
            self._known.clear()
        found = []
        try:
            for slot, key in zip(
                slots.tolist(), zip(*(each[slots].tolist() for each in numbers), strict=True), strict=True
            ):
                if key not in self._known:
                    cluster.pace()
                    self._known[key], work = figure(slot, stock)
                    cluster.devices.work.spend(work)
                found.append(self._known[key])
        finally:
            done = slots[: len(found)]
            self._figures.values[done] = found
            for column, values in zip(seen, numbers, strict=True):
                column[done] = values[done]
        return self._figures.values
