"""The benchmark's own machinery, at a size where its figures mean nothing."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.bench import workloads
from tests.bench.verify import verify
from tests.support.objects import node, pod


def test_a_scenario_runs_every_contender_and_judges_every_bar():
    command = [sys.executable, "-m", "tests.bench", "identical", "--runs=1", "--scale=0.01"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    rows = re.findall(r"identical: (\S+) +\d+ pods/s", result.stdout)
    assert rows == ["loadline", "round-robin", "kube-scheduler"]
    assert len(re.findall(r"^  (met|MISSED) ", result.stdout, re.MULTILINE)) == 4


@pytest.mark.parametrize(
    ("workload", "second_pod", "complaint"),
    [
        (workloads.IDENTICAL, pod("pod-2", "1"), "pod-2 is bound to None"),
        (workloads.IDENTICAL, pod("pod-2", "1001m", node="n1"), "n1 is overcommitted on cpu"),
        (workloads.GPUS, pod("pod-2", requests={workloads.GPU: 1}, node="n1"), "overcommitted on nvidia"),
        (workloads.IDENTICAL, pod("other", "1", node="n1"), "1 of 2 pods are left"),
        (workloads.ANTI_AFFINITY, pod("pod-2", "1", node="n1"), "n1 holds 2 pods"),
        (workloads.SPREAD, pod("pod-2", "1", node="n1"), r"the zones hold \[2, 0, 0\]"),
    ],
)
def test_a_wrong_outcome_earns_no_figure(cluster, workload, second_pod, complaint):
    cluster.create_all(
        [node("n1", "2", labels={workloads.ZONE: "zone-0"}), pod("pod-1", "1", node="n1"), second_pod]
    )
    with pytest.raises(AssertionError, match=complaint):
        verify(cluster, workload, 2)
