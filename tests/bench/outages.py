"""Clusters on which one pod, or a crowd of them, could keep the scheduler from all the others."""

import random
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from tests.bench.churn import Churn, key
from tests.bench.processes import peak_mib
from tests.bench.waits import bind_a_first_pod, binding_times
from tests.engine import crowded
from tests.support import objects

_PODS_A_NODE = 30
_URGENT = {"priorityClassName": "urgent"}
_BYSTANDERS_PER_SECOND = 2
_BYSTANDERS = 40


@dataclass(frozen=True)
class Outage:
    name: str
    stored: Callable
    """Makes every object that is there at the start, from a function that scales a size."""
    trouble: Callable
    """Likewise the pods that are then created, and that must be bound."""


@dataclass(frozen=True)
class Ordeal:
    median_ms: float
    p99_ms: float
    trouble_s: float | None
    """From the request for the last troublesome pod until they are all bound."""
    slowest_decision_s: float | None
    """By Loadline's log, which names those over a quarter of a second."""
    peak_mib: float
    longest_pause_s: float | None


def _lesser(number, nodes, releases):
    labels = crowded.helm_labels(f"r{random.Random(number).randrange(releases)}")
    running = {"node": f"n{number % nodes}", "status": {"phase": "Running"}, "priority": 0}
    return objects.pod(f"low{number}", 1, "1Gi", labels=labels, terminationGracePeriodSeconds=0, **running)


def _full(nodes, budgets=0):
    yield objects.priority_class("urgent", 1000)
    yield from crowded.nodes(nodes, _PODS_A_NODE)
    yield from (objects.disruption_budget(f"b{i}", 0, crowded.helm_labels(f"r{i}")) for i in range(budgets))
    yield from (_lesser(number, nodes, budgets or 1) for number in range(nodes * _PODS_A_NODE))


def _members(count):
    labels = objects.gang_labels("train", count)
    return [objects.pod(f"m{i}", 3, f"{1000 + i}Mi", labels=labels, **_URGENT) for i in range(count)]


BUDGETS = Outage(
    "many-budgets",
    lambda scaled: _full(scaled(300), scaled(1500)),
    lambda _: [objects.pod("p", 3, **_URGENT)],
)
LARGE_GANG = Outage("large-gang", lambda scaled: _full(scaled(2000)), lambda scaled: _members(scaled(300)))
GUARDED_GANG = Outage(
    "guarded-gang", lambda scaled: _full(scaled(300), scaled(40)), lambda scaled: _members(scaled(60))
)
BACKLOG = Outage(
    "backlog", lambda scaled: [*_full(scaled(50)), *crowded.too_large(scaled(50_000))], lambda _: []
)


def measure_outage(plane, outage, scaled, contender, command):
    """Twice a second a pod ends and a bystander is created, which fits."""
    api, trouble = plane.api, outage.trouble(scaled)
    running = contender.start(plane, command)
    bind_a_first_pod(api, running.process)
    # Where there is a preemptor, the bystanders ask for no CPU, and so take none of its room.
    pairs = [
        (objects.pod(f"low{i}"), objects.pod(f"bystander{i}", None if trouble else 1))
        for i in range(scaled(_BYSTANDERS))
    ]
    churn = Churn(api, pairs, _BYSTANDERS_PER_SECOND)
    api.create_all(trouble[1:])
    awaited = [*map(key, trouble), *(key(new) for _, new in pairs)]
    with binding_times(api, running.process, awaited) as bound, ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn.run)
        began = time.monotonic()
        api.create_all(trouble[:1])
        churning.result()
    peak, pause = peak_mib(running.process.pid), running.longest_pause()
    running.stop()
    median, p99 = np.percentile([1000 * (bound[pod] - sent) for pod, sent in churn.created.items()], [50, 99])
    trouble_s = max(bound[key(pod)] for pod in trouble) - began if trouble else None
    slow = re.findall(r"Deciding pod .* took ([\d.]+) s", running.process.log())
    return Ordeal(median, p99, trouble_s, max(map(float, slow), default=0) if trouble else None, peak, pause)
