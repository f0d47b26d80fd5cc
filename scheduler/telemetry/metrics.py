"""Counters and histograms of decisions. The `scheduler_` ones mean what they mean in kube-scheduler."""

from collections.abc import Sequence
from functools import cache

from prometheus_client import Counter, Histogram, disable_created_metrics

from scheduler.engine.decisions import SCHEDULER_ERROR, Bind, Decision, Evict, Wait

disable_created_metrics()  # type: ignore[no-untyped-call]

_ATTEMPT_BUCKETS = [0.001 * 2**power for power in range(15)]
_MAX_ATTEMPTS_LABEL = 15

_ATTEMPTS = Counter("scheduler_schedule_attempts", "Attempts to schedule a pod.", ["result", "profile"])
_ATTEMPT_SECONDS = Histogram(
    "scheduler_scheduling_attempt_duration_seconds",
    "Time to decide a pod and, if it fits, to bind it.",
    ["result", "profile"],
    buckets=_ATTEMPT_BUCKETS,
)
_ALGORITHM_SECONDS = Histogram(
    "scheduler_scheduling_algorithm_duration_seconds",
    "Time to decide a pod or a gang.",
    buckets=_ATTEMPT_BUCKETS,
)
_POD_SECONDS = Histogram(
    "scheduler_pod_scheduling_sli_duration_seconds",
    "Time from a pod joining the queue to its binding.",
    ["attempts"],
    buckets=[0.01 * 2**power for power in range(20)],
)
_POD_ATTEMPTS = Histogram(
    "scheduler_pod_scheduling_attempts", "Attempts that a bound pod took.", buckets=[1, 2, 4, 8, 16]
)
_PREEMPTIONS = Counter("scheduler_preemption_attempts", "Decisions to evict pods.")
_VICTIMS = Histogram(
    "scheduler_preemption_victims", "Victims of a preemption.", buckets=[1, 2, 4, 8, 16, 32, 64]
)
BINDING_RETRIES = Counter("loadline_binding_retries", "Bindings sent again, with their room still held.")
CLAIMS_CLEARED = Counter("loadline_claims_cleared", "Device claims taken back from pods that were not bound.")
EVENTS_DROPPED = Counter("loadline_events_dropped", "Events that were refused, or did not fit the backlog.")


@cache
def attempts(profile: str, result: str) -> Counter:
    return _ATTEMPTS.labels(result, profile)


@cache
def _attempt_seconds(profile: str, result: str) -> Histogram:
    return _ATTEMPT_SECONDS.labels(result, profile)


@cache
def _pod_seconds(tries: int) -> Histogram:
    return _POD_SECONDS.labels(f"{tries}+" if tries == _MAX_ATTEMPTS_LABEL else str(tries))


def start_at_zero(profile: str) -> None:
    """So that a rate is right from the first pod."""
    for result in ("scheduled", "unschedulable", "error"):
        attempts(profile, result)
        _attempt_seconds(profile, result)
    _pod_seconds(1)


def count_decisions(profile: str, decisions: Sequence[Decision], seconds: float) -> None:
    _ALGORITHM_SECONDS.observe(seconds)
    victims = 0
    for decision in decisions:
        if isinstance(decision, Wait):
            result = "error" if decision.reason == SCHEDULER_ERROR else "unschedulable"
            attempts(profile, result).inc()
            _attempt_seconds(profile, result).observe(seconds)
        victims += isinstance(decision, Evict)
    if victims:
        _PREEMPTIONS.inc()
        _VICTIMS.observe(victims)


def count_binding(profile: str, bind: Bind, seconds: float) -> None:
    """`seconds` is the time since the decision."""
    attempts(profile, "scheduled").inc()
    _attempt_seconds(profile, "scheduled").observe(seconds)
    _pod_seconds(min(bind.attempts, _MAX_ATTEMPTS_LABEL)).observe(bind.waited + seconds)
    _POD_ATTEMPTS.observe(bind.attempts)
