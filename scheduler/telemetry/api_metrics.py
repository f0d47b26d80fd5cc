"""Metrics of the traffic with the API server."""

from functools import cache

from prometheus_client import Counter, Gauge

_REQUESTS = Counter(
    "rest_client_requests_total",
    "Calls to the API server, by status code. <error> stands for a call with no reply.",
    ["method", "code"],
)
WATCH_LIVE = Gauge(
    "loadline_watch_live", "1 while a resource is listed in full and its watch is healthy.", ["resource"]
)
WATCH_GAPS = Counter(
    "loadline_watch_gaps_total", "Times that a healthy watch failed, expired or went silent.", ["resource"]
)
LISTS = Counter("loadline_lists_total", "Full lists loaded into the cache.", ["resource"])
UNREADABLE = Counter(
    "loadline_unreadable_objects_total", "Object versions that could not be decoded.", ["resource"]
)
AUDITS = Counter("loadline_cache_audits_total", "Finished comparisons with a fresh list.", ["resource"])
DRIFT = Counter(
    "loadline_cache_drift_total", "Objects on which an audit found the cache to be wrong.", ["resource"]
)
LEADER = Gauge("leader_election_master_status", "1 on the leader, 0 on a standby.", ["name"])


@cache
def requests(method: str, code: int | None) -> Counter:
    """Cached, since `labels` costs several times the increment and runs for every binding."""
    return _REQUESTS.labels(method, code or "<error>")
