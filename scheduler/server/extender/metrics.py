"""The extender's metrics."""

from prometheus_client import Counter, Gauge, Histogram

REQUESTS = Counter("loadline_extender_requests", "Calls to the extender.", ["verb", "code"])
REQUEST_SECONDS = Histogram(
    "loadline_extender_request_duration_seconds",
    "Time to answer a call to the extender.",
    ["verb"],
    buckets=[0.001 * 2**power for power in range(14)],
)
FORWARDED = Counter(
    "loadline_extender_forwarded_requests", "Calls that the leader answered for this standby."
)
BIND_REFUSALS = Counter("loadline_extender_bind_refusals", "Calls to /bind that were answered with an error.")
REFUSED_PODS = Gauge(
    "loadline_extender_refused_pods", "Pods of kube-scheduler that Loadline watches for room."
)
WAKE_UPS = Counter("loadline_extender_wake_ups", "Times that kube-scheduler was made to try a pod again.")
