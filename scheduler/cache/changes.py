"""The kinds of change that can help a waiting pod. Each rule names the ones it waits for."""

from enum import IntFlag, auto
from typing import NamedTuple

from scheduler.model.constraints import PodTerm
from scheduler.model.record import PodRecord
from scheduler.model.selectors import Labels

_MAX_MOVES = 2048


class Change(IntFlag):
    NOTHING = 0
    NODE_ADDED = auto()
    NODE_REMOVED = auto()
    NODE_LABELS = auto()
    NODE_TAINTS = auto()
    NODE_STATUS = auto()
    """Allocatable, capacity, declared features or CPU hard-capping."""
    POD_PLACED = auto()
    POD_LEFT = auto()
    """A pod was deleted, finished or shrank, a hold ended, or an eviction was called off."""
    POD_RELABELLED = auto()
    """Or began to terminate."""
    NAMESPACES = auto()
    DAEMON_SETS = auto()
    SUPPLY = auto()
    """What an allocator hands out, such as volumes."""
    POLICY = auto()


# As plain integers, since flag arithmetic is slow enough to show in a profile.
_PLACED, _LEFT = int(Change.POD_PLACED), int(Change.POD_LEFT)
POD_CHANGES = int(Change.POD_PLACED | Change.POD_LEFT | Change.POD_RELABELLED)


class Move(NamedTuple):
    """A pod or a hold came to some node, or left one."""

    kind: int
    """`POD_PLACED` or `POD_LEFT`."""
    namespace: str
    labels: Labels
    anti_affinity: tuple[PodTerm, ...]


class News:
    """What has changed since it was last taken, and where. It stays small, since a standby takes none."""

    def __init__(self) -> None:
        self.kinds = 0
        self.freed: dict[int, dict[str, int]] = {}
        """By slot, the requests of the pods and holds that left it."""
        self.nodes: dict[int, int] = {}
        """By slot, the kinds of change to its node."""
        self.moves: dict[tuple[int, str, int, int], Move] | None = {}
        """None if there were too many to tell."""

    def came(self, pod: PodRecord) -> None:
        self._moved(_PLACED, pod)

    def left(self, pod: PodRecord, *, frees: bool = True) -> None:
        self._moved(_LEFT, pod)
        if not (frees and pod.placed):
            return
        freed = self.freed.setdefault(pod.slot, {})
        for resource, amount in pod.demand.requests.items():
            freed[resource] = freed.get(resource, 0) + amount

    def _moved(self, kind: int, pod: PodRecord) -> None:
        if self.moves is not None and pod.placed:
            terms = pod.shape.constraints.anti_affinity
            self.moves[kind, pod.namespace, id(pod.labels), id(terms)] = Move(
                kind, pod.namespace, pod.labels, terms
            )
            if len(self.moves) > _MAX_MOVES:
                self.moves = None
