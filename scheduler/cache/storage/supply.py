"""The volumes that no claim has."""

from bisect import bisect_left

import numpy as np

from scheduler.cache.columns import Mask
from scheduler.cache.memo import Memo
from scheduler.model.storage import PersistentVolume, PersistentVolumeClaim, Reach


class Stock:
    """Volumes of one class as columns, the smallest first. Rows are only ever marked as taken or free."""

    def __init__(self, volumes: list[PersistentVolume]) -> None:
        self.volumes = sorted(volumes, key=lambda each: (each.offer.size, each.metadata.name))
        self.rows = {each.metadata.name: row for row, each in enumerate(self.volumes)}
        self.free = np.ones(len(volumes), np.bool_)
        self._offers = [each.offer for each in self.volumes]
        self._sizes = [each.size for each in self._offers]
        self.first_of_size = np.array([bisect_left(self._sizes, size) for size in self._sizes], np.int64)
        self.reaches: dict[Reach, int] = {}
        self.reach_numbers = np.array(
            [self.reaches.setdefault(each.reach, len(self.reaches)) for each in self.volumes], np.int64
        )
        self._by_reach = np.argsort(self.reach_numbers, kind="stable")
        grouped = self.reach_numbers[self._by_reach]
        self._group_starts = np.searchsorted(grouped, grouped)
        self.memo = Memo(1)
        """For what the rules derive from its reaches."""
        self._suited = Memo(32)

    def serving(self, claim: PersistentVolumeClaim) -> Mask:
        wanted, selector = claim.wanted, claim.selector
        any_size = wanted._replace(size=0)

        def suited() -> Mask:
            pairs = zip(self._offers, self.volumes, strict=True)
            return np.array(
                [offer.serves(any_size) and selector.matches(each.metadata.labels) for offer, each in pairs]
            )

        rows = self._suited.get((any_size, selector), suited) & self.free
        rows[: bisect_left(self._sizes, wanted.size)] = False
        return rows

    def first_of_each_reach(self, rows: Mask, count: int) -> Mask:
        """Of these rows, the `count` smallest among those with the same reach."""
        grouped = rows[self._by_reach]
        earlier = grouped.cumsum() - grouped
        first = np.empty_like(rows)
        first[self._by_reach] = grouped & (earlier - earlier[self._group_starts] < count)
        return first


class FreeVolumes:
    def __init__(self) -> None:
        self.by_class: dict[str, dict[str, PersistentVolume]] = {}
        self._stocks: dict[str, Stock] = {}

    def stock(self, class_name: str) -> Stock | None:
        """Built when it is asked for. It lasts while volumes are taken and given back, until one is added."""
        if class_name in self.by_class and class_name not in self._stocks:
            self._stocks[class_name] = Stock(list(self.by_class[class_name].values()))
        return self._stocks.get(class_name)

    def count(self, volume: PersistentVolume, sign: int) -> None:
        class_name, name = volume.class_name, volume.metadata.name
        volumes = self.by_class.setdefault(class_name, {})
        if sign > 0:
            volumes[name] = volume
        else:
            del volumes[name]
        stock = self._stocks.get(class_name)
        if volumes and stock and name in stock.rows and stock.volumes[stock.rows[name]] is volume:
            stock.free[stock.rows[name]] = sign > 0
        else:
            self._stocks.pop(class_name, None)
        if not volumes:
            del self.by_class[class_name]
