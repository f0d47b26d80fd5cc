"""What is known of one pod that awaits a decision. It is in exactly one state.

active         to be tried, by priority and then by arrival
deciding       handed out; it comes back through `park` or `back_off`, or leaves when it is bound
backoff        its binding was refused; active again after a delay
unschedulable  tried again on a change that could help it, or after five minutes
"""

from dataclasses import dataclass
from enum import StrEnum

from scheduler.engine.decisions import Wait
from scheduler.engine.waiting.sieve import Sieve
from scheduler.model.meta import Owner
from scheduler.model.record import PodRecord


class State(StrEnum):
    ACTIVE = "active"
    DECIDING = "deciding"
    BACKOFF = "backoff"
    UNSCHEDULABLE = "unschedulable"
    GATED = "gated"


@dataclass(slots=True, eq=False)
class Entry:
    pod: PodRecord
    since: float
    arrival: int
    state: State = State.DECIDING
    ticket: int = -1
    """Heap items are never removed: one whose ticket is not this is stale."""
    row: int = -1
    """Among the parked pods."""
    ungated_at: float | None = None
    attempts: int = 0
    errors: int = 0
    slow_counts: int = 0
    """How often its present decision has been put off, to count what a selector matches."""
    has_evicted: bool = False
    evicted_from: frozenset[Owner] = frozenset()
    """The controllers of its victims so far."""
    evicted_twice_from: frozenset[Owner] = frozenset()
    wakes: int = 0
    sieve: Sieve | None = None
    resumes_first: bool = False
    wait: Wait | None = None
    announced: tuple[tuple[float, str], ...] = ()
    """When recent events were written about it, and their messages."""

    @property
    def rank(self) -> tuple[bool, int, int]:
        """The least goes first."""
        return not self.resumes_first, -self.pod.priority, self.arrival
