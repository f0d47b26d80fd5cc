"""`reserveForDaemonSets` keeps room for the pod that the API server will admit, not for the bare template."""

import pytest

from tests.support.engine import World
from tests.support.objects import node, pod, policy
from tests.support.workloads import limit_range, runtime_class, workload


def in_namespace(obj, namespace="default"):
    obj["metadata"]["namespace"] = namespace
    return obj


def daemon_set(*amounts, **fields):
    return in_namespace(workload("DaemonSet", "logs", pod("", *amounts, **fields)))


ONE_CORE = in_namespace(limit_range({"defaultRequest": {"cpu": "1"}}))
CASES = {
    "no default": ([daemon_set()], True),
    "a default request": ([daemon_set(), ONE_CORE], False),
    "a default limit, which is then the request": (
        [daemon_set(), in_namespace(limit_range({"default": {"cpu": "1"}}))],
        False,
    ),
    "a request of its own": ([daemon_set("100m"), ONE_CORE], True),
    "a limit of its own": ([daemon_set(limits={"cpu": "100m"}), ONE_CORE], True),
    "another namespace's default": (
        [daemon_set(), in_namespace(limit_range({"defaultRequest": {"cpu": "1"}}), "x")],
        True,
    ),
    "its runtime's overhead": ([daemon_set(runtimeClassName="vm"), runtime_class("vm", {"cpu": "1"})], False),
    "a runtime that is not on this node": (
        [daemon_set(1, runtimeClassName="vm"), runtime_class("vm", {"cpu": "1"}, nodeSelector={"vm": "yes"})],
        True,
    ),
    "a runtime that does not exist yet": ([daemon_set(1, runtimeClassName="vm")], False),
}


@pytest.mark.parametrize(("objects", "fits"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("step", [1, -1], ids=["the DaemonSet first", "the DaemonSet last"])
def test_a_pod_of_3500m_on_four_cores(objects, fits, step):
    world = World(policy(reserveForDaemonSets=True), node("n"), *objects[::step])
    assert world.add(pod("p", "3500m")).run() == ({"p": "n"} if fits else {})


def test_the_room_comes_free_with_the_limit_range():
    world = World(policy(reserveForDaemonSets=True), node("n"), daemon_set(), ONE_CORE, pod("p", "3500m"))
    assert world.run() == {}
    assert world.remove("default/bounds", "LimitRange").run() == {"p": "n"}
