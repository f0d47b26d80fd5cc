"""The checker can fail, for each thing that it claims to check. No scheduler runs here."""

import ast
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.faults import checker, witness
from tests.faults.checker import DeviceLedger, Reader, assert_settles, judge
from tests.faults.scenery import LICENCE, add_devices, add_nodes, add_nodes_under_policy, unit, units
from tests.support.devices import allocated, asking, claim, device_class, resource_slice
from tests.support.objects import node, pod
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


def give(cluster, name, device, *, node=None, **fields):
    """A pod, and a claim that has this device of node `a` for it."""
    own, its_pod = asking(name, node=node, **fields)
    uid = cluster.create(its_pod)["metadata"]["uid"]
    written = allocated(own, "a", device, pods=[name])
    written["status"]["reservedFor"][0]["uid"] = uid
    cluster.create(written)


def test_it_reports_each_way_in_which_devices_go_wrong(cluster):
    cluster.create_all([node("a"), node("b"), device_class(), resource_slice("a", 4)])
    reader = Reader(cluster.plane)
    give(cluster, "first", "gpu-0", node="a")
    assert judge(reader) == ([], [])
    give(cluster, "second", "gpu-0", node="a")
    give(cluster, "far", "gpu-1", node="b")
    give(cluster, "hoarding", "gpu-2", cpu=5, status=UNSCHEDULED)
    cluster.create_all([*asking("bare", node="a"), *asking("fits", status=UNSCHEDULED)])
    assert judge(reader) == (
        [
            "default/bare is bound, and claim default/bare keeps nothing for it",
            "default/far is bound out of reach of claim default/far",
            "device gpu.example.com/a/gpu-0 is over in claims: 2 of 1",
        ],
        ["claim default/hoarding keeps devices for a pod that is not bound", "default/fits waits but fits a"],
    )
    give(cluster, "last", "gpu-3", node="a")
    assert len(judge(reader)[1]) == 1


@pytest.mark.parametrize(
    ("kind", "problem"),
    [
        ("share", "device share.example.com/d-0/whole is over in memory: 5.36871e+10 of 4.29497e+10"),
        ("part", "counters part.example.com/d-0/card is over in cores: 5 of 4"),
    ],
)
def test_it_accepts_four_shares_or_parts_and_reports_a_fifth(kind, problem):
    """The shared API server has their gates off, so the objects are read from a list."""
    objects = []
    add_devices(SimpleNamespace(create_all=objects.extend), 1)
    lists = {"deviceclasses": "DeviceClass", "resourceslices": "ResourceSlice"}
    devices = DeviceLedger(
        SimpleNamespace(
            get=lambda path: {"items": [each for each in objects if each["kind"] == lists[Path(path).name]]}
        )
    )
    for number in range(5):
        assert not devices.overdrawn(devices.sizes)
        name = "whole" if kind == "share" else f"part-{number}"
        written = allocated(claim(f"c-{number}"), "d-0", name, driver=f"{kind}.example.com")
        written["status"]["allocation"]["devices"]["results"][0]["consumedCapacity"] = {"memory": "10Gi"}
        devices.put(written)
    assert devices.overdrawn(devices.sizes) == [problem]


def test_the_witness_sees_a_passing_double_grant_and_excuses_kube_schedulers_own(cluster):
    def allocate(name, device, manager):
        cluster.create(claim(name))
        path, status = cluster.path("resourceclaims", f"{name}/status"), allocated(claim(name), "a", device)
        merge = "application/merge-patch+json"
        cluster.send("PATCH", path, {"status": status["status"]}, content_type=merge, fieldManager=manager)

    cluster.create(resource_slice("a", 2))
    watching = witness.DeviceWitness(cluster.plane)
    for name in ("one", "two"):
        allocate(name, "gpu-0", "kube-scheduler")
    allocate("theirs", "gpu-1", "kube-scheduler")
    allocate("ours", "gpu-1", "loadline")
    cluster.delete("resourceclaims", "ours")
    assert wait_until(lambda: watching.wrong) == [
        "with default/theirs and default/ours, device gpu.example.com/a/gpu-1 is over in claims: 2 of 1"
    ]
    assert watching.by_kube_scheduler_alone == 1
    watching.close()


@pytest.mark.parametrize("module", [checker, witness])
def test_it_imports_nothing_of_the_scheduler(module):
    statements = ast.walk(ast.parse(Path(module.__file__).read_text()))
    imports = [ast.unparse(each) for each in statements if isinstance(each, ast.Import | ast.ImportFrom)]
    assert imports
    assert not [line for line in imports if "scheduler" in line or "tests.support" in line]
