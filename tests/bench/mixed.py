"""Measures a contender on the mixed cluster: first a burst under churn, and then churn alone.

The burst's pods all wait when the contender starts, so that no client's speed at creating them caps the rate.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from tests.bench.churn import Churn, key
from tests.bench.processes import peak_mib
from tests.bench.round_robin import METADATA_ONLY
from tests.bench.timeline import Timeline
from tests.bench.verify_mixed import verify_mixed
from tests.bench.waits import binding_times

_BURST_CHURN_PER_SECOND = 10
_STEADY_PER_SECOND = 20
_POLL = 0.25
_EVENTS_POLL = 1
_EVENTS_TIMEOUT = 30
_STALL_TIMEOUT = 300


@dataclass(frozen=True)
class Mixed:
    pods_per_second: float
    burst_cpu_ms: float
    cpu_ms: float
    peak_mib: float
    first_write_s: float
    median_ms: float | None
    p99_ms: float | None
    longest_pause_s: float | None


def _list(api, kind, **query):
    return api.request("GET", api.path(kind, namespace=None), accept=METADATA_ONLY["Accept"], **query)


def _waiting(api):
    """From the server's cache, which is indexed by node."""
    return _list(api, "pods", fieldSelector="spec.nodeName=", resourceVersion="0")


def _follow_until_bound(api, timeline, pods):
    """Lists only when one chosen pod is bound, since reading that one costs the API server far less."""
    left, deadline = set(pods), time.monotonic() + _STALL_TIMEOUT
    while left:
        namespace, name = max(left)
        timeline.follow_for(_POLL)
        if api.get("pods", name, namespace)["spec"].get("nodeName"):
            left &= set(map(key, _waiting(api)["items"] or []))
        elif time.monotonic() > deadline:
            raise timeline.process.failure(f"left {namespace}/{name} waiting")


def _burst(api, timeline, pods, churn):
    def churn_from_first_write():
        timeline.first_write()
        churn.run()

    pool = ThreadPoolExecutor(1)
    churning = pool.submit(churn_from_first_write)
    try:
        _follow_until_bound(api, timeline, pods)
    finally:
        churn.stop()
        # If the contender never wrote, the thread ends only with the sandbox.
        pool.shutdown(wait=False)
    churning.result()


def _last_event(api, timeline, count):
    """The revision of the Scheduled event that makes `count` of them."""
    deadline = time.monotonic() + _EVENTS_TIMEOUT
    while True:
        events = _list(api, "events", fieldSelector="reason=Scheduled")["items"] or []
        if len(events) >= count:
            return sorted(int(event["metadata"]["resourceVersion"]) for event in events)[count - 1]
        if time.monotonic() > deadline:
            raise timeline.process.failure(f"wrote {len(events)} of {count} Scheduled events")
        timeline.follow_for(_EVENTS_POLL)


def _steady_waits(api, timeline, churn, pods):
    """Milliseconds from each new pod's request until a watch shows it bound."""
    with binding_times(api, timeline.process, pods) as bound:
        churn.run()
    return [1000 * (bound[pod] - churn.created[pod]) for pod in pods]


def measure_mixed(plane, cluster, steady_count, contender, command):
    api, burst = plane.api, set(map(key, cluster.burst))
    steady_pairs = cluster.churn[:steady_count]
    early = Churn(api, cluster.churn[steady_count:], _BURST_CHURN_PER_SECOND)
    steady = Churn(api, steady_pairs, _STEADY_PER_SECOND)
    timeline = Timeline(plane, contender, command)
    _burst(api, timeline, burst, early)
    last_event, median, p99 = 0, None, None
    if contender.schedules:
        # The steady phase must not pay for what the burst left undone.
        _follow_until_bound(api, timeline, early.created)
        last_event = _last_event(api, timeline, len(burst) + len(early.created))
    timeline.follow_for(_POLL)
    if contender.schedules:
        waits = _steady_waits(api, timeline, steady, {key(new) for _, new in steady_pairs})
        median, p99 = np.percentile(waits, [50, 99])
    peak, pause = peak_mib(timeline.process.pid), timeline.running.longest_pause()
    timeline.running.stop()

    new = burst | {*early.created, *steady.created}
    if contender.schedules:
        pods = verify_mixed(api, set(map(key, cluster.placed)) - early.ended - steady.ended | new)
    else:
        pods = _list(api, "pods", resourceVersion="0")["items"]
    revisions = {key(pod): int(pod["metadata"]["resourceVersion"]) for pod in pods}
    last = max(revisions[pod] for pod in burst)
    # Replacements that overtook the burst's pods were work too.
    overtakers = sum(revisions[pod] < last for pod in early.created) if contender.schedules else 0
    began, cpu_began = timeline.at(timeline.first_write())
    ended, cpu_ended = timeline.at(last)
    _, cpu_reported = timeline.at(max(last, last_event))
    reported = len(burst) + (len(early.created) if contender.schedules else 0)
    return Mixed(
        pods_per_second=(len(burst) + overtakers) / (ended - began),
        burst_cpu_ms=1000 * (cpu_ended - cpu_began) / (len(burst) + overtakers),
        cpu_ms=1000 * (cpu_reported - cpu_began) / reported,
        peak_mib=peak,
        first_write_s=began - timeline.started,
        median_ms=median,
        p99_ms=p99,
        longest_pause_s=pause,
    )
