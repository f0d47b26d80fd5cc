"""The operator alone, on a thread, with figures that a test sets."""

import asyncio
import threading
from contextlib import contextmanager
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from scheduler.controller.operator import run_operator
from scheduler.kube.connection.credentials import load_credentials
from scheduler.kube.connection.target import Target
from scheduler.model.policy import PolicyUsage
from tests.support.waiting import wait_until


class Gang(NamedTuple):
    min_member: int = 3
    waiting: int = 0
    bound: int = 0
    running: int = 0
    succeeded: int = 0
    failed: int = 0


class Source:
    def __init__(self):
        self.usage = PolicyUsage({}, {}, {})
        self.gangs = {}
        self.asked_on = set()

    def policy_usage(self):
        self.asked_on.add(threading.current_thread().name)
        return self.usage

    def gang_counts(self, key):
        self.asked_on.add(threading.current_thread().name)
        return self.gangs.get(key)


@contextmanager
def running_operator(kubeconfig, source=None):
    source = source or Source()
    loop = asyncio.new_event_loop()
    task = loop.create_task(run_operator(load_credentials(Target(str(kubeconfig))), "loadline", source))
    thread = threading.Thread(target=loop.run_until_complete, args=(asyncio.wait([task]),), name="main loop")
    thread.start()
    try:
        yield source
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()
    assert task.cancelled(), task.exception()
    wait_until(
        lambda: not any(each.name.startswith("kopf") for each in threading.enumerate()), "kopf to stop"
    )


def server_metric(cluster, name, /, **labels):
    """The sum of the API server's samples with this name and these labels."""
    lines = cluster.send("GET", "/metrics").data.decode().splitlines()
    text = "\n".join(line for line in lines if line.startswith(name + "{"))
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())
