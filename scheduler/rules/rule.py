"""What a rule is. A filter yields checks and a score returns a vector, each over all nodes at once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from scheduler.cache.allocator import Allocator
from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import CEILING, Mask, Reals, Vector
from scheduler.cache.peers import PodQuery
from scheduler.cache.presence import Crowd
from scheduler.model.constraints import PodTerm
from scheduler.model.record import PodRecord

if TYPE_CHECKING:
    from scheduler.rules.profile import Profile

MAX_SCORE = 100
UNSCHEDULABLE = "Unschedulable"
UNSUPPORTED = "UnsupportedConstraint"
SCHEDULER_ERROR = "SchedulerError"

Share = Callable[[PodRecord, int], int]
Total = Callable[[Crowd], Vector | None]
Scores = Reals | Vector | int
"""Whole numbers, though often held as floats. A plain integer is the score of every node."""


class Attempt(NamedTuple):
    cluster: Cluster
    pod: PodRecord
    profile: "Profile"


@dataclass(slots=True)
class Room:
    """A node passes while `spare >= need`. Holds, and the search for victims, do their arithmetic on this."""

    spare: Vector
    need: int
    share: Share
    """What another pod takes from `spare` by being on that slot. Negative if it helps."""
    ceiling: Vector | None = None
    """The most that `spare` could be, with every pod gone."""
    total: Total | None = None
    """The shares of a whole crowd on each node. Where this gives none, they are added up pod by pod."""
    shared: bool = False
    """Whether it belongs to no node, so that a pod takes its share from every node's `spare`.

    Its `total` may then overstate.
    """

    def lacking(self, amounts: Vector | None = None) -> Mask:
        """The nodes where `spare`, or these amounts, are too little."""
        # A need that no column can hold must still compare as greater.
        return (self.spare if amounts is None else amounts) < min(self.need, CEILING + 1)


class Watched(NamedTuple):
    """Other pods, on any node, whose coming or going could make a check pass."""

    pods: PodQuery | PodTerm
    """Those that a query matches, or those that carry a required anti-affinity term."""
    kinds: int
    """`POD_PLACED`, `POD_LEFT` or both."""


@dataclass(slots=True)
class Check:
    refused: Mask
    reason: str
    """The same for every node, so that it can be counted: kube-scheduler's words, where it has the rule."""
    detail: Callable[[int], str] | None = None
    """The figures for one slot."""
    room: Room | None = None
    resolvable: bool = False
    """Whether evicting pods could help."""
    whole_pod: str = ""
    """If it refuses the pod before any node is tried, the `PodScheduled` reason to give."""
    held_for: tuple[PodRecord, ...] = ()
    """Where it counts holds itself, the waiting pods without whose holds it would pass."""
    watched: tuple[Watched, ...] | None = None
    """If given, no other pod's coming or going could help."""
    aborts: Callable[[int], str] | None = None
    """If a node that it refuses has passed every earlier check, the whole pod is refused with this error."""
    stranded_by: str = ""
    """The device claim whose present allocation is what it objects to."""

    @property
    def hopeless(self) -> Mask | None:
        """The refused nodes that no eviction could open. None if it knows of none."""
        if not self.resolvable:
            return self.refused
        if self.room and self.room.ceiling is not None:
            return self.refused & self.room.lacking(self.room.ceiling)
        return None

    @classmethod
    def of_room(
        cls,
        room: Room,
        reason: str,
        detail: Callable[[int], str] | None = None,
        watched: tuple[Watched, ...] | None = None,
    ) -> "Check":
        return cls(room.lacking(), reason, detail, room, resolvable=True, watched=watched)

    @classmethod
    def of_pod(cls, attempt: Attempt, reason: str, condition: str = UNSCHEDULABLE) -> "Check":
        return cls(np.ones(attempt.cluster.slots.size, np.bool_), reason, whole_pod=condition)


class Scope(Enum):
    KUBERNETES = auto()
    POLICY = auto()
    SHARED = auto()
    """A policy rule about the whole cluster, which a new node would not satisfy."""


class Filter(NamedTuple):
    name: str
    checks: Callable[[Attempt], Iterable[Check]]
    wakes: int
    """The kinds of `Change` that can help a pod that it refuses."""
    scope: Scope = Scope.KUBERNETES
    reports_all: bool = False
    """Whether a node that fails several of its checks is counted under each, or under the first."""
    node_local: bool = False
    """A replica placed on one node changes its answer for no other, and there only by its `Room`'s need.

    It reads neither the pod's labels, nor its namespace, nor its terms about other pods.
    """
    allocator: type[Allocator[Any]] | None = None
    """If it says where an allocator can serve the pod. It then runs only for pods that need that one."""
    labels_read: Callable[[Attempt], Iterable[str]] | None = None
    """The keys of the pod's own labels that bear on its answer. Pods that differ in others share one."""


class Score(NamedTuple):
    name: str
    scores: Callable[[Attempt, Mask], Scores | None]
    """0 to 100 on the feasible nodes, and any finite number elsewhere. None when the rule does not apply."""
    weight: Callable[[Attempt], int] | int
    node_local: bool = False
    """It reads one node and the pod's requests alone, and is not scaled among the feasible nodes."""


def scaled_to_best(counts: Vector, feasible: Mask) -> Scores:
    best = max(0, int((counts * feasible).max()))
    return counts * MAX_SCORE // best if best else 0
