"""The guard's verdicts on other schedulers' allocations, with no server."""

import msgspec
import pytest

from scheduler.guard.allocations import MOST_COUNTS, AllocationGuard
from scheduler.model.devices.claims import Claim, ResourceClaim
from tests.support.device_world import DeviceWorld
from tests.support.devices import allocated, asking, claim, device, gpus, resource_slice, running

UNALLOCATED = claim("new") | {"metadata": claim("new")["metadata"] | {"uid": "new", "resourceVersion": "7"}}


def read(written):
    return Claim.of(msgspec.convert(written, ResourceClaim))


class Gate(DeviceWorld):
    def __init__(self, *objects):
        super().__init__(UNALLOCATED, *objects)
        self.counted = []
        self._guard = AllocationGuard(self.engine, lambda: self.now, self.counted.append)

    def review(self, *devices, stored=UNALLOCATED, dry_run=False):
        written = read(allocated(UNALLOCATED, "a", *devices))
        return self._guard.review(written, stored and read(stored), dry_run=dry_run).result


@pytest.mark.parametrize(("second", "result"), [("loadline", "collision"), ("other", "admitted")])
def test_a_counter_runs_out_by_all_grants_and_is_guarded_if_one_is_loadlines(second, result):
    gate = Gate(
        resource_slice("a", gpus(3, draws={"card": {"cores": 1}}), counters={"card": {"cores": 2}}),
        *running("first", "a", "gpu-0", scheduler="other"),
        *running("second", "a", "gpu-1", scheduler=second),
    )
    assert gate.review("gpu-2") == result


def test_what_cannot_land_is_not_counted():
    gate = Gate(resource_slice("a", 2))
    newer = UNALLOCATED | {"metadata": UNALLOCATED["metadata"] | {"resourceVersion": "8"}}
    assert gate.review("gpu-0", dry_run=True) == "admitted"
    assert gate.review("gpu-0", stored=None) == gate.review("gpu-0", stored=newer) == "admitted"
    assert gate.review("gpu-0", "gpu-1") == "unjudged"
    assert gate.taken() == []


def test_forged_reviews_renew_a_count_only_a_few_times():
    gate = Gate(resource_slice("a", [device("gpu")]), *asking("own"))
    assert [gate.review("gpu") for _ in range(MOST_COUNTS + 1)] == ["admitted"] * MOST_COUNTS + ["unjudged"]
    assert len(gate.counted) == MOST_COUNTS
    assert gate.run() == {}
