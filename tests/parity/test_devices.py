"""Decisions about devices that the real kube-scheduler was recorded making, so nothing here falls by chance.

`make parity ARGS="--count=0 --renew-sample"` records them anew.
"""

import pytest

from tests.parity.devices.planted import FAULTS, first_to_catch
from tests.parity.devices.recording import SAMPLE, Recording, load
from tests.parity.devices.replay import replay
from tests.parity.findings import describe


@pytest.fixture(scope="module")
def sample():
    return load(SAMPLE, dict[str, Recording])


@pytest.mark.parametrize("fault", FAULTS)
def test_loadline_decides_as_kube_scheduler_did_unless(sample, fault):
    *_, decision = replay(sample[fault])
    assert not decision.differences, describe(decision)
    assert first_to_catch(fault, [(sample[fault], None)])
