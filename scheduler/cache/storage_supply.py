"""What a waiting claim can get: volumes that no claim has, and room to provision new ones."""

from collections.abc import Iterator

from cachetools import LRUCache

from scheduler.cache.storage_places import PlaceCounts
from scheduler.model.volumes_storage import CSIStorageCapacity, Offer, PersistentVolume, Reach


class Stock:
    """Volumes of which a claim may as well take one as another, on a node that reaches both."""

    def __init__(self, offer: Offer) -> None:
        self.offer = offer
        self.by_reach: dict[Reach, dict[str, PersistentVolume]] = {}
        self.counts: PlaceCounts[Reach] = PlaceCounts()

    def __iter__(self) -> Iterator[PersistentVolume]:
        for volumes in self.by_reach.values():
            yield from volumes.values()

    def count(self, volume: PersistentVolume, sign: int) -> None:
        reach = volume.reach
        self.counts.add(reach, sign)
        if sign > 0:
            self.by_reach.setdefault(reach, {})[volume.metadata.name] = volume
        elif reach in self.counts.by_place:
            del self.by_reach[reach][volume.metadata.name]
        else:
            del self.by_reach[reach]


class FreeVolumes:
    def __init__(self) -> None:
        self.by_class: dict[str, dict[Offer, Stock]] = {}

    def count(self, volume: PersistentVolume, sign: int) -> None:
        stocks, offer = self.by_class.setdefault(volume.class_name, {}), volume.offer
        if offer not in stocks:
            stocks[offer] = Stock(offer)
        stocks[offer].count(volume, sign)
        if not stocks[offer].by_reach:
            del stocks[offer]
        if not stocks:
            del self.by_class[volume.class_name]


class Capacities:
    def __init__(self) -> None:
        self.by_key: dict[str, CSIStorageCapacity] = {}
        self._enough: LRUCache[tuple[str, int], PlaceCounts[Reach]] = LRUCache(32)

    def enough_for(self, class_name: str, size: int) -> PlaceCounts[Reach]:
        """Where such a volume can be made. Built when first asked for, and kept up to date from then on."""
        counts = self._enough.get((class_name, size))
        if counts is None:
            counts = self._enough[class_name, size] = PlaceCounts()
            for capacity in self.by_key.values():
                if _is_enough(capacity, class_name, size):
                    counts.add(capacity.reach, 1)
        return counts

    def count(self, capacity: CSIStorageCapacity, sign: int) -> None:
        for (class_name, size), counts in list(self._enough.items()):
            if _is_enough(capacity, class_name, size):
                counts.add(capacity.reach, sign)


def _is_enough(capacity: CSIStorageCapacity, class_name: str, size: int) -> bool:
    return capacity.storage_class_name == class_name and capacity.largest_volume >= size
