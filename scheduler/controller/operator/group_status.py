"""The status that a PodGroup should have, in the fields and phases of scheduler-plugins."""

from collections.abc import Callable
from typing import Protocol

from scheduler.controller.operator.observed import Observed, StatusPatch
from scheduler.model.meta import Body

_ENDED = ("Finished", "Failed")


class GangCounts(Protocol):
    @property
    def min_member(self) -> int: ...
    @property
    def waiting(self) -> int: ...
    @property
    def bound(self) -> int:
        """Members that have a node and have not ended, the running ones included."""

    @property
    def running(self) -> int: ...
    @property
    def succeeded(self) -> int: ...
    @property
    def failed(self) -> int: ...


def phase(gang: GangCounts) -> str:
    minimum = max(gang.min_member, 1)
    if gang.succeeded >= minimum:
        return "Finished"
    if gang.succeeded + gang.running >= minimum:
        return "Running"
    if gang.succeeded + gang.bound >= minimum:
        return "Scheduling"
    if gang.failed and gang.succeeded + gang.bound + gang.waiting < minimum:
        return "Failed"
    # scheduler-plugins' word for a gang of which only a part is placed.
    return "Unknown" if gang.bound else "Pending"


class GroupStatus:
    def __init__(self, manager: str, counts: Callable[[str], GangCounts | None]) -> None:
        self._manager = manager
        self._counts = counts
        # The groups whose phase this scheduler wrote last, which are its own even when no pod is left.
        self._written: set[str] = set()

    def observe(self, target: Observed, body: Body) -> bool:
        self.forget(target.key)
        for entry in body["metadata"].get("managedFields", ()):
            fields = entry.get("fieldsV1", {}).get("f:status", {})
            if entry.get("manager") == self._manager and "f:phase" in fields:
                self._written.add(target.key)
        return True

    def forget(self, key: str) -> None:
        self._written.discard(key)

    def change(self, target: Observed) -> StatusPatch | None:
        gang, old = self._counts(target.key), target.status
        # An outcome outlasts the removal of the pods that it came from.
        if old.get("phase") in _ENDED and (gang is None or _only_lost_members(gang, old)):
            return None
        if gang is not None:
            new = _status(phase(gang), gang.running, gang.succeeded, gang.failed)
        elif target.key in self._written:
            new = _status("Pending", 0, 0, 0)
        else:
            return None
        # Other writers leave a count of zero out.
        if all(old.get(field, 0) == value for field, value in new.items()):
            return None
        status = {"scheduleStartTime": target.seen_at, **old, **new}
        return StatusPatch(target, status, only_figures=new["phase"] == old.get("phase"))


def _only_lost_members(gang: GangCounts, status: Body) -> bool:
    if gang.waiting or gang.bound or status.get("running"):
        return False
    return bool(gang.succeeded <= status.get("succeeded", 0) and gang.failed <= status.get("failed", 0))


def _status(phase: str, running: int, succeeded: int, failed: int) -> Body:
    return {"phase": phase, "running": running, "succeeded": succeeded, "failed": failed}
