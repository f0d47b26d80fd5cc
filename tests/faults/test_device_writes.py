"""A claim's writes are lost, late, refused or cut short, beside the real claim controller.

The tests share one replica until the last, which kills it. Each has a node and a pool of its own.
"""

from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from scheduler.sandbox.workspace import Workspace
from tests.faults.checker import assert_settles
from tests.faults.mischief import CLAIM_WATCH
from tests.faults.witness import DeviceWitness
from tests.support.devices import allocated, asking, claim, device_class, devices_of, resource_slice, using
from tests.support.loadline import Loadline
from tests.support.objects import HOSTNAME, gang_labels, node, pod
from tests.support.proxy import Calls, Proxy
from tests.support.waiting import wait_until

POOLS = {
    "lost": 2,
    "late": 1,
    "denied": 1,
    "again": 1,
    "gang": 3,
    "gone": 1,
    "lag": 1,
    "undone": 1,
    "crash": 10,
}


@pytest.fixture(scope="module")
def module_stage(module_cluster):
    cluster, plane = module_cluster, module_cluster.plane
    cluster.create_all(
        [device_class(), *map(node, POOLS), *(resource_slice(*each) for each in POOLS.items())]
    )
    with ExitStack() as stack:
        stack.callback(plane.start_controller_manager("resourceclaim-controller").kill)
        proxy, witness = (stack.enter_context(closing(each(plane))) for each in (Proxy, DeviceWitness))
        workspace, replicas = stack.enter_context(Workspace()), []

        def start():
            replicas.append(Loadline(workspace, proxy.kubeconfig))
            replicas[-1].wait_ready()

        start()
        yield SimpleNamespace(cluster=cluster, proxy=proxy, witness=witness, replicas=replicas, start=start)


@pytest.fixture
def stage(module_stage):
    yield module_stage
    log = module_stage.replicas[-1].log()
    print(log[-5000:])
    assert "Traceback (most recent call last)" not in log
    module_stage.witness.assert_nothing_wrong()


def on(pool):
    return {"nodeSelector": {HOSTNAME: pool}}


def finalizer(name):
    return Calls("PATCH", f"/resourceclaims/{name}$")


def status(name):
    return Calls("PATCH", f"/resourceclaims/{name}/status$")


def binding(name):
    return Calls("POST", f"/pods/{name}/binding$")


def held_by(cluster, name):
    return devices_of(cluster.get("resourceclaims", name))


def wait_without_devices(cluster, name):
    cluster.wait_unschedulable(name, containing="cannot allocate all claims")


def test_each_reply_is_lost_once(stage):
    cluster, proxy = stage.cluster, stage.proxy
    for name, code in (("lost-cut", None), ("lost-504", 504)):
        for calls in (finalizer, status, binding):
            proxy.lose_reply(calls(name), code, times=1)
        cluster.create_all(asking(name, **on("lost")))
    for name in ("lost-cut", "lost-504"):
        cluster.wait_bound(name)
    assert sorted(held_by(cluster, "lost-cut") + held_by(cluster, "lost-504")) == ["lost/gpu-0", "lost/gpu-1"]


def test_an_allocation_lands_after_its_pod_was_deleted(stage):
    cluster = stage.cluster
    with stage.proxy.hold(status("late"), cut=True) as held:
        cluster.create_all(asking("late", **on("late")))
        [first, *_] = held.wait()
        cluster.delete("pods", "late")
        cluster.create_all(asking("late-next", **on("late")))
        wait_without_devices(cluster, "late-next")
    wait_until(lambda: first.status)
    cluster.wait_bound("late-next")
    assert not held_by(cluster, "late")


def test_a_refused_allocation_or_binding_leaves_the_device_to_another_pod(stage):
    cluster, proxy = stage.cluster, stage.proxy
    with proxy.fail(status("no-devices"), 403), proxy.fail(binding("no-binding"), 403) as refused:
        for name in ("no-devices", "no-binding"):
            cluster.create_all(asking(name, **on("denied")))
            cluster.wait_unschedulable(name, containing="Binding rejected")
        cluster.create_all(asking("denied-next", **on("denied")))
        # A count that had to lapse would take 35 s.
        cluster.wait_bound("denied-next", timeout=30)
    assert not held_by(cluster, "no-binding")
    assert len(refused.hits) < 10, "clearing the claim ended the pod's back-off"


def test_a_refusal_does_not_free_what_an_earlier_try_may_yet_write(stage):
    cluster, proxy = stage.cluster, stage.proxy
    with proxy.hold(status("again"), cut=True, times=1) as held, proxy.fail(status("again"), 403):
        cluster.create_all(asking("again", **on("again")))
        wait_until(lambda: "default/again was not bound" in stage.replicas[-1].log())
        cluster.delete("pods", "again")
        cluster.create_all(asking("again-next", **on("again")))
        wait_without_devices(cluster, "again-next")
    wait_until(lambda: held.hits[0].status)
    cluster.wait_bound("again-next")


def test_a_gang_binds_and_keeps_nothing_while_one_members_write_fails(stage):
    cluster, proxy, names = stage.cluster, stage.proxy, ["gang-0", "gang-1", "gang-2"]
    with proxy.fail(status("gang-2"), 403):
        with proxy.hold(finalizer("gang-2")):
            for name in names:
                cluster.create_all(asking(name, labels=gang_labels("gang", 3), **on("gang")))
            wait_until(lambda: held_by(cluster, "gang-0") and held_by(cluster, "gang-1"))
        wait_until(lambda: not any(held_by(cluster, name) for name in names), "the claims to be cleared")
        assert not proxy.calls(binding("gang-."))
    for name in names:
        cluster.wait_bound(name)


def test_a_pod_is_deleted_between_its_allocation_and_its_binding(stage):
    cluster = stage.cluster
    with stage.proxy.hold(binding("gone")) as held:
        cluster.create_all(asking("gone", **on("gone")))
        held.wait()
        cluster.create_all(asking("gone-next", **on("gone")))
        cluster.delete("pods", "gone")
        cluster.wait_bound("gone-next")
    assert not held_by(cluster, "gone")


def test_an_allocation_that_a_lagging_watch_hid_is_not_doubled(stage):
    cluster, proxy = stage.cluster, stage.proxy
    cluster.create_all([claim("lag"), claim("lag-other")])
    # Once this is refused, Loadline has seen the claims before it.
    cluster.create_all(asking("lag-nowhere", **on("nowhere")))
    cluster.wait_unschedulable("lag-nowhere", containing="0/")
    with proxy.silence(CLAIM_WATCH):
        unguarded = allocated(claim("lag-other"), "lag", "gpu-0")["status"]
        cluster.patch("resourceclaims", "lag-other/status", {"status": unguarded})
        cluster.create(pod("lag", **using("lag"), **on("lag")))
        wait_until(lambda: any(each.status for each in proxy.calls(finalizer("lag"))))
    wait_until(lambda: "lag/gpu-0 is taken by claim default/lag-other" in stage.replicas[-1].log())
    assert not proxy.calls(status("lag"))
    cluster.delete("resourceclaims", "lag-other")
    cluster.wait_bound("lag")


def test_a_binding_is_not_sent_again_once_its_claim_has_lost_its_devices(stage):
    cluster, proxy = stage.cluster, stage.proxy
    with proxy.fail(binding("undone"), 429) as busy:
        cluster.create_all(asking("undone", **on("undone")))
        busy.wait()
        cluster.patch(
            "resourceclaims", "undone/status", {"status": {"allocation": None, "reservedFor": None}}
        )
        wait_until(lambda: held_by(cluster, "undone"), "the devices to be written anew", timeout=30)
    cluster.wait_bound("undone")


def test_a_crash_between_any_two_writes(stage):
    """Four pods are each stopped at another write. Four more are too, and fit nowhere after the crash."""
    cluster, proxy = stage.cluster, stage.proxy
    cluster.patch("nodes", "crash", {"metadata": {"labels": {"open": "true"}}})
    steps = {"finalizer": finalizer, "status": status, "second": status, "binding": binding}
    with ExitStack() as stack:
        for fate, selector in (("stays", {HOSTNAME: "crash"}), ("loses", {"open": "true"})):
            for step, calls in steps.items():
                name = f"{fate}-{step}"
                claims = [f"{name}-first", name] if step == "second" else [name]
                stopped = stack.enter_context(proxy.drop(calls(name)))
                cluster.create_all([*map(claim, claims), pod(name, **using(*claims), nodeSelector=selector)])
                stopped.wait()
        stage.replicas[-1].kill()
    assert held_by(cluster, "loses-second-first") and held_by(cluster, "loses-binding")
    cluster.patch("nodes", "crash", {"metadata": {"labels": {"open": None}}})
    stage.start()
    for step in steps:
        cluster.wait_bound(f"stays-{step}")
    assert_settles(cluster.plane)
