"""Claims, volumes, storage classes and what is attached where."""

from scheduler.cache.columns import Slots
from scheduler.model.meta import Object
from scheduler.model.record import PodRecord

KINDS: dict[str, type[Object]] = {}


class Storage:
    def __init__(self, slots: Slots) -> None:
        self._slots = slots

    def put(self, kind: str, key: str, obj: Object | None) -> bool:
        """Adds, updates or (with None) removes an object. Returns whether that could change a decision."""
        return False

    def count(self, pod: PodRecord, sign: int) -> None:
        """A pod with volumes was put on `pod.slot`, or taken off. Trials and updates call this too."""

    def release(self, pod: PodRecord) -> bool:
        """The pod is bound, gone or no longer assumed. Returns whether volumes reserved for it came free."""
        return False
