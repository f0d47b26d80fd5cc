"""The benchmark's own machinery, at a size where its figures mean nothing."""

import re
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.bench import workloads
from tests.bench.burst import FellAsleep
from tests.bench.contenders import KUBE_SCHEDULER
from tests.bench.devices import wrong_allocations
from tests.bench.helm import anti_affinity
from tests.bench.loop_lag import longest_pause
from tests.bench.mixed_cluster import NEVER_FITS, mixed_objects
from tests.bench.plan import PlanTime
from tests.bench.runner import Runner
from tests.bench.verify import verify
from tests.bench.verify_mixed import verify_mixed
from tests.support.devices import allocated, claim
from tests.support.objects import node, pod
from tests.support.waiting import wait_until


def bench(*arguments):
    command = [sys.executable, "-m", "tests.bench", *arguments, "--runs=1", "--scale=0.01"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("arguments", "contenders", "bars"),
    [
        ("mixed --only=loadline --only=round-robin", ["loadline", "round-robin"], 2),
        ("identical helm --only=loadline", ["loadline", "loadline"], 1),
        ("preemption-budgets", ["loadline", "kube-scheduler", "round-robin"], 2),
    ],
)
def test_a_scenario_runs_its_contenders_and_judges_every_bar(arguments, contenders, bars):
    output = bench(*arguments.split())
    assert re.findall(r"^  \S+: ([a-z-]+).* \d+ pods/s", output, re.MULTILINE) == contenders
    assert len(re.findall(r"^  (met|MISSED) ", output, re.MULTILINE)) == bars


def test_a_scenario_of_waits_judges_every_bar():
    assert len(re.findall(r"^  (met|MISSED) ", bench("many-budgets", "--only=loadline"), re.MULTILINE)) == 3


def test_a_seed_fixes_the_mixed_cluster():
    assert list(mixed_objects(100, 1)) == list(mixed_objects(100, 1)) != list(mixed_objects(100, 2))


def test_a_missing_lag_gauge_is_not_read_as_no_pause():
    with pytest.raises(AssertionError, match="exports no loadline_loop_lag_max_seconds"):
        longest_pause(SimpleNamespace(metrics=list))


def test_a_wrong_outcome_on_the_mixed_cluster_earns_no_figure(cluster):
    solitary = {"labels": {"app": "a"}, "affinity": anti_affinity({"app": "a"}, required=True), "node": "n1"}
    cluster.create_all(
        [
            node("n1", "2"),
            pod("first", "1", **solitary),
            pod("second", "1", nodeSelector={"pool": "other"}, **solitary),
            pod("misfit", "1", node="n1", labels={NEVER_FITS: "true"}),
            pod("late", "1"),
        ]
    )
    wait_until(lambda: len(cluster.list("pods", resourceVersion="0")) == 4, "the server's cache")
    with pytest.raises(AssertionError) as failure:
        verify_mixed(cluster, {("default", "first"), ("default", "late")})
    for complaint in ("late is waiting", "overcommitted", "repel", "outside its pool", "cannot fit"):
        assert complaint in str(failure.value)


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


def test_a_wrong_allocation_earns_no_figure():
    def bound(name, node):
        status = {"resourceClaimStatuses": [{"resourceClaimName": name}]}
        return pod(name, node=node, metadata={"uid": name}, status=status)

    claims = [
        allocated(claim("a"), "node-1", "gpu-0", pods="a"),
        allocated(claim("b"), "node-1", "gpu-0"),
        allocated(claim("c"), "node-9", "gpu-0", pods="c"),
        claim("d"),
    ]
    pods = list(map(bound, "abcd", ["node-1", "node-1", "node-9", "node-2"]))
    assert wrong_allocations(SimpleNamespace(list=lambda _: claims), pods) == [
        "node-1/gpu-0 was given 2 times",
        "the claim of b is not reserved for it",
        "c has a device that its selector rules out",
        "d is on node-2 with the devices []",
    ]


def test_a_run_in_which_the_peer_falls_asleep_is_repeated(tmp_path, capsys):
    run = Runner(tmp_path, scale=1, runs=1, peer_runs=1, programs=["kube-scheduler"], command=None)
    run.clusters = SimpleNamespace(fresh=nullcontext)
    outcomes = [PlanTime(1.0), FellAsleep("asleep")]

    def once(plane):
        if isinstance(outcome := outcomes.pop(), Exception):
            raise outcome
        return outcome

    assert run.on_fresh("burst", None, KUBE_SCHEDULER, once) == PlanTime(1.0)
    assert "asleep, so that run is repeated" in capsys.readouterr().out
