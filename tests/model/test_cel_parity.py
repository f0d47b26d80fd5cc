"""The table of selectors holds the answers of the real kube-scheduler."""

from tests.support.objects import HOSTNAME, node, theirs
from tests.support.selectors import CASES, ERROR, MATCH, NO_MATCH
from tests.support.waiting import wait_until


def resource(kind, name, **spec):
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def node_with_copies(device, count):
    """A node to each kind of device, since a selector's error on any device fails the pod."""
    name = device.driver
    yield node(name, pods=500)
    yield resource(
        "ResourceSlice",
        name,
        driver=name,
        nodeName=name,
        pool={"name": name, "generation": 1, "resourceSliceCount": 1},
        devices=[device.published(f"device-{number}") for number in range(count)],
    )


def pod_with_claim(case):
    exactly = {"deviceClassName": "any", "selectors": [{"cel": {"expression": case.expression}}]}
    yield resource("ResourceClaim", case.name, devices={"requests": [{"name": "it", "exactly": exactly}]})
    claims = [{"name": "it", "resourceClaimName": case.name}]
    yield theirs(case.name, resourceClaims=claims, nodeSelector={HOSTNAME: case.device.driver})


def outcome(pod):
    if pod["spec"].get("nodeName"):
        return MATCH, ""
    message = "".join(condition.get("message", "") for condition in pod["status"].get("conditions", []))
    if "selector #0" in message:
        return ERROR, message
    return (NO_MATCH, "") if "cannot allocate all claims" in message else None


def test_kube_scheduler_gives_the_answers_in_the_table(cluster, kube_scheduler):
    objects = [resource("DeviceClass", "any")]
    for device in {case.device.driver: case.device for case in CASES}.values():
        objects += node_with_copies(device, sum(case.device is device for case in CASES))
    cluster.create_all([*objects, *(each for case in CASES for each in pod_with_claim(case))])
    kube_scheduler()

    def outcomes():
        found = {pod["metadata"]["name"]: outcome(pod) for pod in cluster.list("pods", "default")}
        return all(found.values()) and found

    found = wait_until(outcomes, "an answer for every pod", interval=0.2)
    wrong = {
        case.name: found[case.name]
        for case in CASES
        if found[case.name][0] != case.answer or case.cause not in found[case.name][1]
    }
    assert not wrong
