"""Populates each workload once, and starts a fresh sandbox on a copy of its etcd data for every run."""

import time
from contextlib import contextmanager

import psutil

from scheduler.sandbox.control_plane import ControlPlane
from tests.bench.helm import stamped
from tests.bench.mixed_cluster import MixedCluster
from tests.bench.outages import Outage
from tests.bench.placed_pods import add_placed_pods
from tests.bench.processes import cpu_seconds
from tests.bench.stored import store

_IDLE_WINDOW = 0.3
_IDLE_CORES = 0.15
_ADMISSION_READS = ("Namespace", "PriorityClass")


class Clusters:
    def __init__(self, folder, scale):
        self._folder = folder
        self._scale = scale

    def scaled(self, count):
        return count and max(round(count * self._scale), 5)

    @contextmanager
    def fresh(self, workload):
        populate = {MixedCluster: self._mixed, Outage: self._outage}.get(type(workload), self._populated)
        with ControlPlane(etcd_data=populate(workload)) as plane:
            _wait_until_idle(plane)
            yield plane

    def _populated(self, workload):
        data = self._folder / workload.name
        if not data.exists():
            nodes, pods = self.scaled(workload.nodes), self.scaled(workload.pods)
            with ControlPlane(etcd_data=self._nodes(workload.node, nodes)) as plane:
                plane.api.create_all(_after_prerequisites(plane, workload.surroundings(nodes)))
                plane.api.create_all(workload.pod(number, pods) for number in range(pods))
                workload.prepare(plane)
                if workload.placed_per_node:
                    add_placed_pods(plane, nodes, workload.placed_per_node)
                plane.save_etcd_data(data)
        return data

    def _mixed(self, cluster):
        data = self._folder / "mixed"
        if not data.exists():
            with ControlPlane(apiserver_flags=["--watch-cache=false"]) as plane:
                store(plane, _after_prerequisites(plane, cluster.surroundings) + cluster.placed)
                plane.api.create_all(cluster.backlog)
                plane.api.create_all(cluster.burst)
                plane.save_etcd_data(data)
        return data

    def _outage(self, outage):
        data = self._folder / outage.name
        if not data.exists():
            with ControlPlane(apiserver_flags=["--watch-cache=false"]) as plane:
                store(plane, map(stamped, _after_prerequisites(plane, outage.stored(self.scaled))))
                plane.save_etcd_data(data)
        return data

    def _nodes(self, make, count):
        data = self._folder / f"{count}-{make.__name__}"
        if not data.exists():
            with ControlPlane() as plane:
                plane.api.create_all(map(make, range(count)))
                plane.save_etcd_data(data)
        return data


def _after_prerequisites(plane, objects):
    """Creates those that admission must know of before any pod, and returns the rest."""
    objects = list(objects)
    plane.api.create_all(obj for obj in objects if obj["kind"] in _ADMISSION_READS)
    return [obj for obj in objects if obj["kind"] not in _ADMISSION_READS]


def _wait_until_idle(plane):
    """A server that has just started is still filling its caches, on the contender's cores."""
    servers = [psutil.Process(plane.apiserver.pid), psutil.Process(plane.etcd.pid)]
    while True:
        before = sum(map(cpu_seconds, servers))
        time.sleep(_IDLE_WINDOW)
        if sum(map(cpu_seconds, servers)) - before < _IDLE_CORES * _IDLE_WINDOW:
            return
