"""What the engine decides. The controller carries it out, and `plan` prints it."""

from collections.abc import Iterable
from dataclasses import dataclass

from scheduler.engine.counts import Count
from scheduler.model.record import PodRecord
from scheduler.rules import rule
from scheduler.rules.profile import Profile

UNSCHEDULABLE = rule.UNSCHEDULABLE
SHARED_LIMIT_REACHED = "SharedLimitReached"
WAITING_FOR_GANG = "WaitingForGangMembers"
INVALID_GANG = "InvalidGang"
GATED = "SchedulingGated"
SCHEDULER_ERROR = rule.SCHEDULER_ERROR


@dataclass(frozen=True, eq=False)
class Start:
    """The members of a gang that are bound together, of which `need` must first have their devices."""

    members: int
    need: int


@dataclass(frozen=True, slots=True)
class Bind:
    """The pod is already assumed on the node."""

    pod: PodRecord
    node: str
    profile: Profile
    """The rules that it passed, and must pass again if its binding is late."""
    attempts: int = 1
    waited: float = 0.0
    """Seconds since it joined the queue."""
    start: Start | None = None


@dataclass(frozen=True, slots=True)
class Wait:
    pod: PodRecord
    reason: str
    """For its `PodScheduled` condition."""
    message: str
    nominated_to: str = ""
    rules: frozenset[str] = frozenset()
    """The rules that refused it."""
    policy_only: bool = False
    """kube-scheduler would place it, so an autoscaler may see no need for a node."""
    stranding: tuple[str, ...] = ()
    """The device claims to free, since what they have keeps it off a node."""


@dataclass(frozen=True, slots=True)
class Evict:
    victim: PodRecord
    node: str
    preemptor: PodRecord
    nominated_to: str
    """The preemptor's node. The victim may be on another, if it frees a budget or a cluster resource."""
    awaits: tuple[Count, ...] = ()
    """It may be needed only because of these, so it is carried out only once they have all come true."""


Decision = Bind | Wait | Evict
Steps = Iterable[Decision | None]
"""To be gone through to the end. None is a step that decides nothing, after which the caller may pause."""
