"""Loadline's CPU time for an extender call that names every node."""

from dataclasses import dataclass

import msgspec
import psutil

from tests.bench.processes import cpu_seconds
from tests.bench.workloads import small_pod
from tests.support.loadline import Loadline

_CALLS = 500


@dataclass(frozen=True)
class FilterCost:
    cpu_ms: float


def measure_filter(plane, command):
    names = [node["metadata"]["name"] for node in plane.api.list("nodes")]
    pods = plane.api.create_all(small_pod(number, scheduler="default-scheduler") for number in range(_CALLS))
    loadline = Loadline(plane.workspace, plane.kubeconfig, command=command).wait_ready()
    usage = psutil.Process(loadline.pid)
    before = cpu_seconds(usage)
    for pod in pods:
        body = msgspec.json.encode({"Pod": pod, "NodeNames": names})
        reply = loadline.request("POST", "/filter", body=body, headers={"Content-Type": "application/json"})
        assert reply.status == 200, reply.data
        fields = {key.lower(): value for key, value in msgspec.json.decode(reply.data).items()}
        assert fields["nodenames"] == names, f"/filter passed {len(fields['nodenames'])} nodes"
    spent = cpu_seconds(usage) - before
    loadline.stop()
    return FilterCost(1000 * spent / _CALLS)
