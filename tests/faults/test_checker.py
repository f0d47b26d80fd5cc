"""The checker can fail, for each thing that it claims to check. No scheduler runs here."""

import ast
from pathlib import Path

import pytest

from tests.faults import checker, witness
from tests.faults.checker import Reader, assert_settles, judge
from tests.faults.scenery import LICENCE, add_nodes, add_nodes_under_policy, unit, units
from tests.support.objects import pod
from tests.support.waiting import wait_until

UNSCHEDULED = {"conditions": [{"type": "PodScheduled", "status": "False"}]}

# All but the last pod of each list fill an account exactly.
FULL = {
    "node n-0 is over in cpu: 1.1 of 1": units(11, node="n-0"),
    "node n-1 is over in pods: 11 of 10": units(11, "dense", node="n-1"),
    "node n-2 is over in cpu: 1.1 of 1": units(11, "reserved", node="n-2"),
    "limits on n-3 is over in memory: 1.61061e+10 of 1.07374e+10": [
        pod(f"limited-{number}", memory="1", limits={"memory": "5Gi"}, node="n-3") for number in range(3)
    ],
    f"the cluster is over in {LICENCE}: 9 of 8": units(9, "licensed", requests={LICENCE: 1}, node="n-4"),
    "budget team is over in cpu: 0.9 of 0.8": units(9, "team", namespace="team", node="n-5"),
}


def test_it_accepts_a_full_account_and_reports_one_pod_more(cluster):
    add_nodes_under_policy(cluster, 8)
    reader = Reader(cluster.plane)
    cluster.create_all(each for pods in FULL.values() for each in pods[:-1])
    assert judge(reader) == ([], [])
    cluster.create_all(pods[-1] for pods in FULL.values())
    assert set(judge(reader)[0]) == set(FULL)
    with pytest.raises(AssertionError, match="is over in"):
        assert_settles(cluster.plane)


def test_it_reports_pods_in_the_wrong_place_or_state(cluster):
    add_nodes(cluster, 1)
    cluster.create_all(
        [
            unit("astray", node="n-0", nodeSelector={"disk": "ssd"}),
            unit("mislabelled", node="n-0", status=UNSCHEDULED),
            pod("finished", cpu=1, node="n-0", status={"phase": "Succeeded"}),
            pod("fits", cpu="800m", status=UNSCHEDULED),
            pod("mute", cpu="801m"),
            pod("rightly-waiting", cpu="801m", status=UNSCHEDULED),
        ]
    )
    assert judge(Reader(cluster.plane)) == (
        [
            "default/astray does not select its node n-0",
            "default/mislabelled is bound but marked as unscheduled",
        ],
        ["default/fits waits but fits n-0", "default/mute waits and does not say why"],
    )


def test_a_pod_that_fits_and_waits_fails_the_check(cluster):
    add_nodes(cluster, 1)
    cluster.create(unit("fits", status=UNSCHEDULED))
    with pytest.raises(AssertionError, match="waits but fits"):
        assert_settles(cluster.plane, timeout=0)


def test_the_witness_sees_an_overcommit_that_has_passed(cluster):
    cluster.create_all(units(add_nodes(cluster, 1), node="n-0"))
    watching = witness.Witness(cluster.plane)
    cluster.create(unit("brief", node="n-0"))
    cluster.delete("pods", "brief")
    assert wait_until(lambda: watching.wrong)[0] == "with default/brief, node n-0 is over in cpu: 1.1 of 1"
    watching.close()


@pytest.mark.parametrize("module", [checker, witness])
def test_it_imports_nothing_of_the_scheduler(module):
    statements = ast.walk(ast.parse(Path(module.__file__).read_text()))
    imports = [ast.unparse(each) for each in statements if isinstance(each, ast.Import | ast.ImportFrom)]
    assert imports
    assert not [line for line in imports if "scheduler" in line or "tests.support" in line]
