"""Samples etcd's revision and a contender's CPU time, which afterwards tells when each write was made.

A watch would cost the API server an encoding for each binding, which it shares with watchers of the same
format, so it would favour one contender.
"""

import time

import numpy as np
import psutil

from tests.bench.processes import cpu_seconds
from tests.support.etcd import Etcd

_SAMPLE_PERIOD = 0.04
_QUIET = 0.5
_TIMEOUT = 360


class Timeline:
    def __init__(self, plane, contender, command):
        self._plane = plane
        self._etcd = Etcd(plane)
        self._first_revision = self._etcd.revision()
        self.started = time.monotonic()
        self.running = contender.start(plane, command)
        self.process = self.running.process
        self._usage = psutil.Process(self.process.pid)
        self._samples = [(self._first_revision, self.started, 0.0)]

    def _sample(self):
        time.sleep(_SAMPLE_PERIOD)
        if self.process.popen.poll() is not None:
            raise self.process.failure("exited")
        revision, now = self._etcd.revision(), time.monotonic()
        self._samples.append((revision, now, cpu_seconds(self._usage)))
        return revision, now

    def follow_for(self, seconds):
        end = time.monotonic() + seconds
        while self._sample()[1] < end:
            pass

    def follow_until_quiet(self, at_least=0):
        """Samples until `at_least` writes were made in all and there is a pause."""
        last_change = time.monotonic()
        while True:
            previous = self._samples[-1][0]
            revision, now = self._sample()
            if revision != previous:
                last_change = now
            if revision - self._first_revision >= at_least and now - last_change > _QUIET:
                return
            if revision - self._first_revision < at_least and now - self.started > _TIMEOUT:
                raise self.process.failure("made too few writes")

    def was_idle_for(self, seconds):
        """Whether it used under a twentieth of a core, in the last so many seconds."""
        _, now, cpu = self._samples[-1]
        earlier = next((each for each in reversed(self._samples) if now - each[1] >= seconds), None)
        return earlier is not None and cpu - earlier[2] < seconds / 20

    def first_write(self, resource="pods"):
        """Its revision. This waits for it, and any thread may call it."""
        return Etcd(self._plane).first_write(f"/registry/{resource}/".encode(), self._first_revision)

    def at(self, revision):
        """The time and the CPU time at which this revision was written, between the samples around it."""
        samples = np.array(self._samples)
        after = np.searchsorted(samples[:, 0], revision)
        low, high = samples[after - 1], samples[after]
        return (low + (high - low) * (revision - low[0]) / (high[0] - low[0]))[1:]
