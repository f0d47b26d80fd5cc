"""Whether a leader keeps its Lease and answers its probes while it lists the whole cluster again."""

import time
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from prometheus_client.parser import text_string_to_metric_families

from tests.bench.loop_lag import longest_pause
from tests.bench.processes import peak_mib
from tests.support.loadline import Loadline
from tests.support.waiting import wait_until

# The kubelet's default.
_PROBE_TIMEOUT = 1
_TIMEOUT = 600
_PROBES_PER_COUNT = 20


@dataclass(frozen=True)
class Relist:
    failed_probes: float
    slowest_probe_s: float
    longest_renewal_gap_s: float
    lease_changes: float
    peak_mib: float
    longest_pause_s: float


def _pod_pages_served(api):
    lines = api.send("GET", "/metrics", accept="text/plain").data.decode().splitlines()
    text = "\n".join(line for line in lines if line.startswith("apiserver_request_total{"))
    wanted = {"resource": "pods", "verb": "LIST"}.items()
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return sum(sample.value for sample in samples if wanted <= sample.labels.items())


def _lease(api):
    leases = api.list("leases", fieldSelector="metadata.name=loadline")
    return leases[0]["spec"] if leases else None


def _probe(loadline, path):
    began = time.monotonic()
    return loadline.status(path), time.monotonic() - began


def measure_relist(plane, command):
    """An audit is a relist, so a short period forces them back to back."""
    api = plane.api
    pages_before = _pod_pages_served(api)
    flags = ["--leader-elect", "--leader-elect-namespace=default", "--audit-period=2s"]
    loadline = Loadline(plane.workspace, plane.kubeconfig, *flags, command=command).wait_ready(_TIMEOUT)
    pages_when_ready = _pod_pages_served(api)
    # Twice the pages of the first list include one whole relist and what follows its last page.
    goal = pages_when_ready + 2 * (pages_when_ready - pages_before)
    leases, probes = [wait_until(lambda: _lease(api), "the Lease")], []
    deadline = time.monotonic() + _TIMEOUT
    while _pod_pages_served(api) < goal:
        if not loadline.is_running() or time.monotonic() > deadline:
            raise loadline.process.failure("did not get through two relists")
        for _ in range(_PROBES_PER_COUNT):
            probes += [_probe(loadline, "/healthz"), _probe(loadline, "/readyz")]
            leases.append(_lease(api))
            time.sleep(0.1)
    renewals = [*(datetime.fromisoformat(lease["renewTime"]).timestamp() for lease in leases), time.time()]
    peak, pause = peak_mib(loadline.pid), longest_pause(loadline)
    loadline.stop()
    return Relist(
        failed_probes=sum(status != 200 or seconds > _PROBE_TIMEOUT for status, seconds in probes),
        slowest_probe_s=max(seconds for _, seconds in probes),
        longest_renewal_gap_s=max(later - earlier for earlier, later in pairwise(renewals)),
        lease_changes=len({(lease.get("holderIdentity"), lease.get("acquireTime")) for lease in leases}) - 1,
        peak_mib=peak,
        longest_pause_s=pause,
    )
