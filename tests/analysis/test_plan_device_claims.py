"""The stand-in for the claim controller, where a plan seldom takes it."""

from scheduler.analysis.plan.device_claims import delete_pod
from tests.support.device_world import DeviceWorld
from tests.support.devices import resource_slice, running, using
from tests.support.objects import pod


def test_a_planned_pod_can_be_the_last_to_leave_a_shared_claim():
    world = DeviceWorld(resource_slice("a", 1), *running("old", "a", "gpu-0"), pod("new", **using("old")))
    world.engine.decide_pod(world.pod("new"))
    delete_pod(world.engine, "default/old")
    assert world.cluster.devices.claims["default/old"].allocation
    delete_pod(world.engine, "default/new")
    assert world.taken() == []
