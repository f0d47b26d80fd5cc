"""The guard's metrics."""

from prometheus_client import Counter, Gauge, Histogram

from scheduler.guard.verdicts import Result

REVIEWS = Counter("loadline_guard_reviews", "Bindings that this replica judged.", ["result"])
ALLOCATION_REVIEWS = Counter(
    "loadline_guard_allocation_reviews", "Allocations of devices that this replica judged.", ["result"]
)
REVIEW_SECONDS = Histogram(
    "loadline_guard_review_duration_seconds",
    "Time to answer a review of a binding or an allocation.",
    buckets=[0.0005 * 2**power for power in range(13)],
)
FORWARDED = Counter("loadline_guard_forwarded_reviews", "Reviews that the leader answered for this standby.")
LEADERLESS = Counter(
    "loadline_guard_leaderless_reviews", "Reviews that it answered as a standby, or while taking over."
)
BAD_CALLS = Counter("loadline_guard_bad_calls", "Calls that were broken, too large or too slow.")
COUNTED_PODS = Gauge("loadline_guard_counted_pods", "Admitted pods whose binding has not been seen yet.")
LAPSED_COUNTS = Counter("loadline_guard_lapsed_counts", "Admitted bindings that never landed.")
WORKING = Gauge("loadline_guard_working", "On the leader, 1 if the last dry run proved this part.", ["part"])

for result in Result:
    REVIEWS.labels(result)
for result in (Result.ADMITTED, Result.COLLISION, Result.UNJUDGED):
    ALLOCATION_REVIEWS.labels(result)
