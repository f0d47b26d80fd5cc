"""Time from creation to binding, for pods that arrive at a steady rate."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from tests.bench.churn import key
from tests.bench.verify import verify
from tests.bench.waits import bind_a_first_pod, binding_times
from tests.bench.workloads import EMPTY, small_pod

PODS_PER_SECOND = 50


@dataclass(frozen=True)
class Latency:
    median_ms: float
    p99_ms: float


def _create_steadily(api, pods):
    """When each pod's request was sent. A slow reply does not hold up the next pod."""

    def create(pod):
        sent = time.monotonic()
        api.create(pod)
        return key(pod), sent

    began = time.monotonic()
    with ThreadPoolExecutor(8) as pool:
        calls = []
        for number, pod in enumerate(pods):
            time.sleep(max(0, began + number / PODS_PER_SECOND - time.monotonic()))
            calls.append(pool.submit(create, pod))
        return dict(call.result() for call in calls)


def measure_latency(plane, count, contender, command):
    api, pods = plane.api, [small_pod(number) for number in range(count)]
    running = contender.start(plane, command)
    bind_a_first_pod(api, running.process)
    with binding_times(api, running.process, map(key, pods)) as bound:
        created = _create_steadily(api, pods)
    running.stop()
    verify(api, EMPTY, count)
    return Latency(*np.percentile([1000 * (bound[pod] - created[pod]) for pod in created], [50, 99]))
