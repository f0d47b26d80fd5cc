"""Measures a contender on pods that are all waiting when it starts.

A watch would cost the API server an encoding for each binding, which it shares with watchers of the same
format, so it would favour one contender. Instead this samples etcd's revision and the contender's CPU time.
Afterwards each pod's and event's resourceVersion tells when it was written.
"""

import time
from dataclasses import dataclass

import numpy as np
import psutil

from tests.bench.processes import cpu_seconds, peak_mib
from tests.bench.round_robin import METADATA_ONLY
from tests.bench.verify import verify
from tests.support.etcd import Etcd

_SAMPLE_PERIOD = 0.04
_QUIET = 0.5
_STALL_TIMEOUT = 180
_EVENTS_TIMEOUT = 30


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
    events_s: float
    """From the last binding to the last Scheduled event: infinite if one is missing."""
    two_fifths_s: float
    """From the first binding until two fifths of the pods are bound."""


class _Timeline:
    def __init__(self, plane, start_process):
        self.etcd = Etcd(plane)
        self.first_revision = self.etcd.revision()
        self.started = time.monotonic()
        self.process = start_process()
        self._usage = psutil.Process(self.process.pid)
        self._samples = [(self.first_revision, self.started, 0.0)]

    def follow_until_quiet(self, at_least=0):
        """Samples until `at_least` writes were made in all and there is a pause."""
        last_change = time.monotonic()
        while True:
            time.sleep(_SAMPLE_PERIOD)
            if self.process.popen.poll() is not None:
                raise self.process.failure("exited")
            revision, now = self.etcd.revision(), time.monotonic()
            if revision != self._samples[-1][0]:
                last_change = now
            self._samples.append((revision, now, cpu_seconds(self._usage)))
            if revision - self.first_revision >= at_least and now - last_change > _QUIET:
                return
            if revision - self.first_revision < at_least and now - self.started > _STALL_TIMEOUT * 2:
                raise self.process.failure("made too few writes")

    def at(self, revision):
        """The time and the CPU time at which this revision was written, between the samples around it."""
        samples = np.array(self._samples)
        after = np.searchsorted(samples[:, 0], revision)
        low, high = samples[after - 1], samples[after]
        return (low + (high - low) * (revision - low[0]) / (high[0] - low[0]))[1:]


def _metadata(plane, kind, **query):
    items = plane.api.list(kind, "default", accept=METADATA_ONLY["Accept"], **query)
    return [item["metadata"] for item in items or []]


def _follow_bindings(plane, timeline, count):
    timeline.follow_until_quiet(at_least=count)
    fewest, progressed = count, time.monotonic()
    while waiting := len(_metadata(plane, "pods", fieldSelector="spec.nodeName=", resourceVersion="0")):
        if waiting < fewest:
            fewest, progressed = waiting, time.monotonic()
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
    timeline = _Timeline(plane, lambda: contender.start(plane, command))
    _follow_bindings(plane, timeline, count)
    events = _follow_events(plane, timeline, count) if contender.writes_events else []
    # Whatever was written while those lists were read needs a sample after it.
    timeline.follow_until_quiet()
    peak = peak_mib(timeline.process.pid)
    timeline.process.popen.terminate()
    timeline.process.popen.wait()
    bindings = sorted(int(pod["metadata"]["resourceVersion"]) for pod in verify(plane.api, workload, count))

    # The first write to a pod is the first binding, unless evictions must come before it.
    began, cpu_began = timeline.at(timeline.etcd.first_write(b"/registry/pods/", timeline.first_revision))
    ended, cpu_ended = timeline.at(bindings[-1])
    reported, cpu_reported = timeline.at(max([bindings[-1], *events]))
    first_binding, _ = timeline.at(bindings[0])
    return Burst(
        pods_per_second=count / (ended - began),
        burst_cpu_ms=1000 * (cpu_ended - cpu_began) / count,
        cpu_ms=1000 * (cpu_reported - cpu_began) / count,
        peak_mib=peak,
        first_binding_s=first_binding - timeline.started,
        events_s=reported - ended if len(events) >= count else float("inf"),
        two_fifths_s=timeline.at(bindings[count * 2 // 5 - 1])[0] - first_binding,
    )
