import msgspec
import pytest

from scheduler.model.pod import Pod
from scheduler.model.record import record_of
from tests.support.objects import container, pod


def sidecar(cpu):
    return container("sidecar", cpu, restartPolicy="Always")


def resized(actual, allocated, *conditions):
    status = {
        "name": "main",
        "resources": {"requests": {"cpu": actual}},
        "allocatedResources": {"cpu": allocated},
    }
    return {"containerStatuses": [status], "conditions": list(conditions)}


INFEASIBLE = {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
CPU_CASES = {
    "containers add up": (pod("p", containers=[container("a", 1), container("b", "250m")]), 1250),
    "a larger init container counts": (pod("p", 1, initContainers=[container("i", 3)]), 3000),
    "a sidecar runs on": (pod("p", 1, initContainers=[sidecar(2)]), 3000),
    "an init container after a sidecar": (pod("p", 1, initContainers=[sidecar(2), container("i", 3)]), 5000),
    "an init container before a sidecar": (pod("p", 1, initContainers=[container("i", 4), sidecar(2)]), 4000),
    "overhead": (pod("p", 1, overhead={"cpu": "250m"}), 1250),
    "pod-level requests replace": (
        pod("p", 1, resources={"requests": {"cpu": "2"}}, overhead={"cpu": 1}),
        3000,
    ),
    "growing": (pod("p", 3, status=resized("1", "1")), 3000),
    "shrinking": (pod("p", 1, status=resized("3", "2")), 3000),
    "an infeasible resize": (pod("p", 90, status=resized("1", "2", INFEASIBLE)), 2000),
    "a pod-level resize": (
        pod(
            "p",
            resources={"requests": {"cpu": 1}},
            status={"resources": {}, "allocatedResources": {"cpu": 4}},
        ),
        4000,
    ),
}


def demand(obj):
    return record_of(msgspec.convert(obj, Pod)).demand


@pytest.mark.parametrize(("obj", "millicores"), CPU_CASES.values(), ids=CPU_CASES)
def test_cpu_requested(obj, millicores):
    assert demand(obj).requests == {"cpu": millicores, "pods": 1}


def limited(name, memory):
    return {"name": name, "resources": {"requests": {"memory": "1G"}, "limits": {"memory": memory}}}


def resizing(wanted, actual, *conditions):
    status = {"containerStatuses": [limited("main", actual)], "conditions": list(conditions)}
    return pod("p", containers=[limited("main", wanted)], status=status)


LIMIT_CASES = {
    "being lowered": (resizing("2G", "16G"), 16),
    "lowered": (resizing("2G", "2G"), 2),
    "being raised": (resizing("16G", "2G"), 16),
    "a raise that is infeasible": (resizing("90G", "2G", INFEASIBLE), 2),
    "a status that shows no resources yet": (
        pod("p", containers=[limited("main", "2G")], status={"containerStatuses": [{"name": "main"}]}),
        2,
    ),
    "one container up and another down": (
        pod(
            "p",
            containers=[limited("a", "2G"), limited("b", "8G")],
            status={"containerStatuses": [limited("a", "8G"), limited("b", "2G")]},
        ),
        16,
    ),
    "a sidecar's": (
        pod(
            "p",
            initContainers=[limited("s", "2G") | {"restartPolicy": "Always"}],
            status={"initContainerStatuses": [limited("s", "16G")]},
        ),
        16,
    ),
    "the pod's own": (
        pod(
            "p",
            resources=limited("", "2G")["resources"],
            status={"resources": limited("", "16G")["resources"]},
        ),
        16,
    ),
}


@pytest.mark.parametrize(("obj", "gigabytes"), LIMIT_CASES.values(), ids=LIMIT_CASES)
def test_the_memory_limit_counted(obj, gigabytes):
    assert demand(obj).limits["memory"] == gigabytes * 10**9


def test_a_sum_is_rounded_once():
    halves = [container(name, memory="500m") for name in "ab"]
    assert demand(pod("p", containers=halves)).requests["memory"] == 1


def test_only_an_absent_request_is_scored_at_the_default():
    assert demand(pod("p", cpu=0)).scored_placed == {"cpu": 0, "memory": 200 * 2**20}
