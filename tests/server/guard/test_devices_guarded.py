"""Allocations of devices under the shipped manifests: the guard, the fence and the permissions.

The tests share one control plane and its replicas. Each has nodes and pools of its own.
"""

import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from scheduler.sandbox.api import ApiError
from scheduler.sandbox.control_plane import ControlPlane
from tests.deploy.installation import NAMESPACE
from tests.faults.mischief import CLAIM_WATCH
from tests.faults.rival import AuditLog
from tests.faults.scenery import DEVICE_KINDS, add_devices, with_constant
from tests.faults.witness import DeviceWitness
from tests.server.guard.installed import Installed, works
from tests.support.cluster import Cluster
from tests.support.devices import (
    APISERVER_FLAGS,
    GATES,
    allocated,
    asking,
    claim,
    device,
    device_class,
    devices_of,
    option,
    resource_slice,
    using,
)
from tests.support.loadline import Loadline
from tests.support.objects import node, pod, theirs
from tests.support.proxy import Calls, Proxy
from tests.support.waiting import wait_until

HASTY = with_constant("scheduler.controller.claim_keeper", "_LANDING_SECONDS", 1)
LEASE = (
    "--leader-elect-lease-duration=200s",
    "--leader-elect-renew-deadline=100s",
    "--leader-elect-retry-period=300ms",
)
OWN = "own.example.com"


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with ExitStack() as stack:
        audit = AuditLog(tmp_path_factory.mktemp("audit"))
        plane = stack.enter_context(ControlPlane(apiserver_flags=[*APISERVER_FLAGS, *audit.flags]))
        cluster, proxy = (stack.enter_context(closing(each(plane))) for each in (Cluster, Proxy))
        plane.start_controller_manager("resourceclaim-controller", flags=[GATES])
        replicas = []

        def start(*flags, kubeconfig, ready):
            replicas.append(Loadline(plane.workspace, kubeconfig, *flags, command=HASTY))
            stack.callback(replicas[-1].kill)
            return replicas[-1].wait_ready()

        installed = stack.enter_context(closing(Installed(cluster, start)))
        cluster.create(device_class("own", driver=OWN))
        leader = installed.leader(*LEASE, server=proxy.url)
        standby = installed.start(*LEASE, server=proxy.url)
        installed.service.endpoints = [leader.admission_port]
        yield SimpleNamespace(
            cluster=cluster, proxy=proxy, installed=installed, leader=leader, standby=standby, audit=audit
        )
        logs = "\n".join(each.log() for each in replicas)
    assert "Traceback (most recent call last)" not in logs, logs
    assert not [(each.method, each.path) for each in proxy.calls() if each.status == 403]


def add_pool(cluster, name, devices, **fields):
    cluster.create_all([node(name), resource_slice(name, devices, driver=OWN, **fields)])


def add_pod(cluster, name, where, **request):
    cluster.create_all(
        asking(name, option(of="own", **request), nodeSelector={"kubernetes.io/hostname": where})
    )


def add_claim(cluster, name, **request):
    return cluster.create(claim(name, option(of="own", **request)))


def held_by(cluster, name):
    return devices_of(cluster.get("resourceclaims", name))


def with_devices(cluster, name, where, *devices, share=None):
    written = cluster.get("resourceclaims", name)
    written["status"] = {
        "allocation": allocated(written, where, *devices, driver=OWN)["status"]["allocation"]
    }
    for result in written["status"]["allocation"]["devices"]["results"] if share else ():
        result |= {"shareID": written["metadata"]["uid"], "consumedCapacity": share}
    return written


def refusal(cluster, name, where, *devices, share=None, **query):
    """Allocates as kube-scheduler does. Gives why the API server would not, or None."""
    written = with_devices(cluster, name, where, *devices, share=share)
    try:
        cluster.send("PUT", cluster.path("resourceclaims", f"{name}/status"), written, **query)
    except ApiError as error:
        return str(error)
    return None


def reviews(replica, result):
    return replica.metric("loadline_guard_allocation_reviews_total", result=result)


def test_a_device_is_refused_to_others_at_each_step_of_its_way(stage):
    cluster, proxy = stage.cluster, stage.proxy
    add_pool(cluster, "steps", 1)
    add_claim(cluster, "rival")
    taken = f"collides with Loadline: device {OWN}/steps/gpu-0 is taken by claim default/steps"
    steps = [proxy.hold(Calls("PATCH|POST", f"/steps{end}$")) for end in ("", "/status", "/binding")]
    add_pod(cluster, "steps", "steps")
    for step in steps:
        with step:
            step.wait()
            assert taken in refusal(cluster, "rival", "steps", "gpu-0")
    cluster.wait_bound("steps")
    assert taken in refusal(cluster, "rival", "steps", "gpu-0", dryRun="All")

    before = reviews(stage.leader, "collision")
    for replica in (stage.standby, stage.leader):
        stage.installed.route_to(replica)
        # The first call may meet a connection that was just cut, so it is a dry run.
        wait_until(lambda: refusal(cluster, "rival", "steps", "gpu-0", dryRun="All"))
        assert taken in refusal(cluster, "rival", "steps", "gpu-0")
    assert (reviews(stage.leader, "collision"), reviews(stage.standby, "collision")) == (before + 2, 0)

    cluster.delete("pods", "steps")
    wait_until(lambda: refusal(cluster, "rival", "steps", "gpu-0") is None, "the device to come free")


def test_any_other_is_counted_before_the_watch_shows_it_but_not_a_dry_run(stage):
    cluster, proxy = stage.cluster, stage.proxy
    add_pool(cluster, "count", 2)
    for name in ("tried", "counted"):
        add_claim(cluster, name)
    cluster.create(claim("count", option(of="own")))
    # Once this is refused, Loadline has seen the claims before it.
    add_pod(cluster, "too-many", "count", count=3)
    cluster.wait_unschedulable("too-many", containing="cannot allocate all claims")
    with proxy.silence(CLAIM_WATCH):
        assert refusal(cluster, "tried", "count", "gpu-1", dryRun="All") is None
        assert refusal(cluster, "counted", "count", "gpu-0") is None
        # The count has lapsed when it reads the claim, and must outlast that, since the write did land.
        wait_until(lambda: [each for each in proxy.calls(Calls("GET", "/counted$")) if each.status])
        cluster.create(pod("count", **using("count"), nodeSelector={"kubernetes.io/hostname": "count"}))
        wait_until(lambda: proxy.calls(Calls("PATCH", "/resourceclaims/count$")), "Loadline to choose")
    cluster.wait_bound("count")
    assert held_by(cluster, "count") == ["count/gpu-1"]
    assert "default/count was not bound" not in stage.leader.log()
    assert "claim default/tried" not in stage.leader.log()
    cluster.delete("pods", "too-many")


def test_the_last_share_is_refused_when_both_schedulers_have_the_others(stage):
    cluster, half = stage.cluster, {"memory": "20Gi"}
    add_pool(cluster, "halves", [device("gpu", capacity={"memory": "40Gi"}, allowMultipleAllocations=True)])
    for name in ("first-half", "third-half"):
        add_claim(cluster, name, capacity=half)
    assert refusal(cluster, "first-half", "halves", "gpu", share=half) is None
    uid = cluster.create(theirs("first-half", node="halves", **using("first-half")))["metadata"]["uid"]
    consumer = {"resource": "pods", "name": "first-half", "uid": uid}
    cluster.patch("resourceclaims", "first-half/status", {"status": {"reservedFor": [consumer]}})
    add_pod(cluster, "second-half", "halves", capacity=half)
    cluster.wait_bound("second-half")
    assert "collides with Loadline" in refusal(cluster, "third-half", "halves", "gpu", share=half)


def test_a_claim_with_no_pod_keeps_its_device_until_the_api_server_shows_it_cleared(stage):
    cluster = stage.cluster
    add_pool(cluster, "left", 1)
    for name in ("left", "heir"):
        add_claim(cluster, name)
    assert refusal(cluster, "left", "left", "gpu-0") is None
    wait_until(lambda: refusal(cluster, "heir", "left", "gpu-0", dryRun="All"), "the watch to show it")
    with stage.proxy.silence(CLAIM_WATCH):
        cluster.patch("resourceclaims", "left/status", {"status": {"allocation": None}})
        assert refusal(cluster, "heir", "left", "gpu-0") is None


def test_a_forged_review_holds_a_device_briefly(stage):
    cluster = stage.cluster
    add_pool(cluster, "forged", 1)
    add_claim(cluster, "idle")
    review = {"request": {"uid": "review", "object": with_devices(cluster, "idle", "forged", "gpu-0")}}
    assert stage.installed.call(stage.leader, "/allocation", json=review).json()["response"]["allowed"]
    add_pod(cluster, "forged", "forged")
    cluster.wait_bound("forged", timeout=20)
    assert "No longer counting devices for claim default/idle" in stage.leader.log()


def test_the_shipped_role_is_enough_for_an_extended_resource(stage):
    cluster = stage.cluster
    cluster.create(device_class("extended", driver=OWN, extendedResourceName="example.com/gpu"))
    add_pool(cluster, "extended", 1)
    cluster.create(
        pod("extended", requests={"example.com/gpu": 1}, nodeSelector={"kubernetes.io/hostname": "extended"})
    )
    assert cluster.wait_bound("extended") == "extended"


def test_a_former_leaders_write_is_refused_and_no_other(stage):
    """Were it to land, the write that is held here would take the device from a bound pod."""
    cluster, proxy = stage.cluster, stage.proxy
    add_pool(cluster, "fence", 1)
    writes = Calls("PATCH", "/resourceclaims/fence/status$")
    proxy.fail(Calls("POST", "/fence/binding$"), 400, times=1)
    with proxy.hold(writes, times=1) as allocation, proxy.hold(writes, times=1) as clearing:
        add_pod(cluster, "fence", "fence")
        allocation.wait()
        allocation.end()
        [late] = clearing.wait()
        stage.installed.route_to(stage.standby)
        assert stage.leader.stop() == 0
        stage.leader = stage.standby
        cluster.wait_bound("fence")
        wait_until(lambda: works(stage.leader, "fence"))
    assert wait_until(lambda: late.status) == 422
    assert held_by(cluster, "fence") == ["fence/gpu-0"]

    def is_refused(manager):
        written, query = cluster.get("resourceclaims", "fence"), {"fieldManager": manager} if manager else {}
        try:
            cluster.send(
                "PUT", cluster.path("resourceclaims", "fence/status"), written, dryRun="All", **query
            )
        except ApiError as error:
            assert "no longer leads" in str(error)
            return True
        return False

    uid = cluster.get("Lease", "loadline", NAMESPACE)["metadata"]["uid"]
    others = [f"loadline/{uid}/1", f"loadline/{uid}/x", "loadline/other/0", "kubelet", None]
    assert list(filter(is_refused, [f"loadline/{uid}/0", *others])) == [f"loadline/{uid}/0"]


def test_a_burst_beside_kube_scheduler_gives_no_device_to_both(stage):
    cluster, nodes = stage.cluster, 4
    add_devices(cluster, nodes)
    room = 4 * nodes

    def bound(kind):
        return sum(bool(at) for name, at in cluster.placements().items() if name.startswith(f"{kind}-"))

    with closing(DeviceWitness(cluster.plane)) as witness:
        cluster.plane.start_kube_scheduler(flags=[GATES])
        cluster.create(theirs("first"))
        cluster.wait_bound("first")
        before = reviews(stage.leader, "admitted") + reviews(stage.leader, "collision")
        cluster.create_all(
            pod(f"{kind}-{scheduler}-{number}", scheduler=scheduler, **using(templates=[kind]))
            for number in range(room)
            for kind in DEVICE_KINDS
            for scheduler in ("default-scheduler", "loadline")
        )
        wait_until(
            lambda: all(bound(kind) >= room for kind in DEVICE_KINDS), cluster.placements, interval=0.3
        )
        # One allocation too many may still be on its way.
        time.sleep(1)
        assert reviews(stage.leader, "admitted") + reviews(stage.leader, "collision") > before
        # On a busy machine, the API server may give up on the guard.
        witness.assert_nothing_wrong(stage.audit.catch_up().unguarded_claims)
