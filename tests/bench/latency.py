"""Time from creation to binding, for pods that arrive at a steady rate."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from scheduler.sandbox.api import changes
from tests.bench.verify import verify
from tests.bench.workloads import EMPTY, small_pod
from tests.support import objects

PODS_PER_SECOND = 50
# Neither contender asks for this form, so neither shares its cost.
METADATA_EVENTS = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


@dataclass(frozen=True)
class Latency:
    median_ms: float
    p99_ms: float


def _create_steadily(api, pods):
    """When each pod's request was sent. A slow reply does not hold up the next pod."""

    def create(pod):
        sent = time.monotonic()
        api.create(pod)
        return pod["metadata"]["name"], sent

    began = time.monotonic()
    with ThreadPoolExecutor(8) as pool:
        calls = []
        for number, pod in enumerate(pods):
            time.sleep(max(0, began + number / PODS_PER_SECOND - time.monotonic()))
            calls.append(pool.submit(create, pod))
        return dict(call.result() for call in calls)


def _binding_times(watch, count):
    arrivals = (change for change in changes(watch) if change["type"] == "ADDED")
    return {
        change["object"]["metadata"]["name"]: time.monotonic() for change in itertools.islice(arrivals, count)
    }


def measure_latency(plane, count, contender, command):
    api = plane.api
    running = contender.start(plane, command)
    with api.watch("pods", fieldSelector="spec.nodeName!=", accept=METADATA_EVENTS) as watch:
        api.create(objects.pod("first", "100m", "500Mi"))
        running.process.wait_for(lambda: api.get("pods", "first")["spec"].get("nodeName"), "bind a first pod")
        with ThreadPoolExecutor(1) as pool:
            watching = pool.submit(_binding_times, watch, count + 1)
            created = _create_steadily(api, [small_pod(number) for number in range(count)])
            bound = watching.result()
    running.stop()
    verify(api, EMPTY, count)
    return Latency(*np.percentile([1000 * (bound[name] - created[name]) for name in created], [50, 99]))
