"""Measures a contender on pods that are all waiting when it starts.

Afterwards each pod's and event's resourceVersion tells when it was written.
"""

import time
from dataclasses import dataclass

from tests.bench.processes import peak_mib
from tests.bench.round_robin import METADATA_ONLY
from tests.bench.timeline import Timeline
from tests.bench.verify import verify

_STALL_TIMEOUT = 180
_EVENTS_TIMEOUT = 30
# Longer than any back-off.
_ASLEEP_SECONDS = 15


class FellAsleep(Exception):
    """kube-scheduler can miss its victim's deletion, and then forgets the preemptor for five minutes."""


@dataclass(frozen=True)
class Burst:
    pods_per_second: float
    burst_cpu_ms: float
    """CPU a pod until the last binding."""
    cpu_ms: float
    """CPU a pod until the last event."""
    peak_mib: float
    first_binding_s: float
    """From the start of the process."""
    events_s: float | None
    """From the last binding to the last Scheduled event: infinite if one is missing."""
    two_fifths_s: float
    """From the first binding until two fifths of the pods are bound."""
    longest_pause_s: float | None


def _metadata(plane, kind, **query):
    items = plane.api.list(kind, "default", accept=METADATA_ONLY["Accept"], **query)
    return [item["metadata"] for item in items or []]


def _follow_bindings(plane, timeline, count, contender):
    timeline.follow_until_quiet(at_least=count)
    fewest, progressed = count, time.monotonic()
    while waiting := len(_metadata(plane, "pods", fieldSelector="spec.nodeName=", resourceVersion="0")):
        if waiting < fewest:
            fewest, progressed = waiting, time.monotonic()
        if contender.program == "kube-scheduler" and timeline.was_idle_for(_ASLEEP_SECONDS):
            raise FellAsleep(f"{contender} fell asleep with {waiting} waiting")
        if time.monotonic() - progressed > _STALL_TIMEOUT:
            raise timeline.process.failure(f"left {waiting} pods waiting")
        timeline.follow_until_quiet()


def _follow_events(plane, timeline, count):
    """The revisions of the Scheduled events."""
    deadline = time.monotonic() + _EVENTS_TIMEOUT
    while True:
        events = _metadata(plane, "events", fieldSelector="reason=Scheduled")
        if len(events) >= count or time.monotonic() > deadline:
            return [int(event["resourceVersion"]) for event in events]
        timeline.follow_until_quiet()


def measure_burst(plane, workload, count, contender, command):
    timeline = Timeline(plane, contender, command)
    _follow_bindings(plane, timeline, count, contender)
    events = _follow_events(plane, timeline, count) if contender.schedules else []
    # Whatever was written while those lists were read needs a sample after it.
    timeline.follow_until_quiet()
    peak, pause = peak_mib(timeline.process.pid), timeline.running.longest_pause()
    timeline.running.stop()
    bound = verify(plane.api, workload, count)
    bindings = sorted(int(pod["metadata"]["resourceVersion"]) for pod in bound)
    if wrong := workload.misallocations(plane.api, bound):
        # kube-scheduler 1.34.3 can give a device twice in a burst, which makes it no slower.
        assert contender.program == "kube-scheduler", "; ".join(wrong[:5])
        print(f"  ({contender} made {len(wrong)} wrong allocations: {wrong[0]})", flush=True)

    # The first write to a pod is the first binding, unless evictions must come before it.
    began, cpu_began = timeline.at(timeline.first_write(workload.first_written))
    ended, cpu_ended = timeline.at(bindings[-1])
    reported, cpu_reported = timeline.at(max([bindings[-1], *events]))
    first_binding, _ = timeline.at(bindings[0])
    events_s = reported - ended if len(events) >= count else float("inf")
    return Burst(
        pods_per_second=count / (ended - began),
        burst_cpu_ms=1000 * (cpu_ended - cpu_began) / count,
        cpu_ms=1000 * (cpu_reported - cpu_began) / count,
        peak_mib=peak,
        first_binding_s=first_binding - timeline.started,
        events_s=events_s if contender.schedules else None,
        two_fifths_s=timeline.at(bindings[count * 2 // 5 - 1])[0] - first_binding,
        longest_pause_s=pause,
    )
