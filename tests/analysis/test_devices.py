"""What `explain` and `nodes` say of devices."""

import pytest

from scheduler.analysis.explain.explanation import explain
from scheduler.analysis.overview import loads
from tests.support.device_world import DeviceWorld
from tests.support.devices import (
    DRIVER,
    GPUS,
    allocated,
    asking,
    attribute,
    claim,
    device,
    device_class,
    gpus,
    option,
    resource_slice,
    running,
    using,
)
from tests.support.fingerprint import fingerprint
from tests.support.objects import gang_labels, pod, policy

A100 = f'{attribute("model")} == "A100"'
NUMA = f"{DRIVER}/numa"
MIXED = [
    device(f"gpu-{at}", {"model": model, "numa": at // 2}) for at, model in enumerate(["A100", "T4"] * 2)
]
BROKEN = [{"key": "example.com/broken", "effect": "NoSchedule"}]
NEEDS = "request r0 needs {} of class gpu: "

CASES = {
    "in use": (
        [resource_slice("a", 4), *running("x", "a", "gpu-0", "gpu-1"), *asking("p", option(3))],
        NEEDS.format("3 devices") + "4 matching, 2 free",
        ["Ask for 2 devices, not 3, for request r0 in claim p"],
    ),
    "a selector": (
        [resource_slice("a", MIXED), *asking("p", option(3, A100))],
        NEEDS.format("3 devices") + f"2 matching, 2 free, 2 ruled out by the selector `{A100}`",
        [
            "Ask for 2 devices, not 3, for request r0 in claim p",
            f"Remove the selector `{A100}` of request r0 in claim p",
        ],
    ),
    "a constraint": (
        [resource_slice("a", MIXED), *asking("p", option(3), constraints=[{"matchAttribute": NUMA}])],
        NEEDS.format("3 devices")
        + f"4 matching, 4 free; the constraint matchAttribute {NUMA} rules them out",
        [
            "Ask for 2 devices, not 3, for request r0 in claim p",
            f"Remove the constraint matchAttribute {NUMA} in claim p",
        ],
    ),
    "a taint": (
        [resource_slice("a", gpus(1, taints=BROKEN)), *asking("p")],
        NEEDS.format("1 device") + "1 matching, 0 free, 1 with the taint example.com/broken:NoSchedule",
        ["Tolerate the device taint example.com/broken:NoSchedule for request r0 in claim p"],
    ),
    "all": (
        [resource_slice("a", 3), *running("x", "a", "gpu-0"), *asking("p", option("All"))],
        NEEDS.format("all devices") + "3 matching, 2 free",
        ["Ask for 2 devices, not all, for request r0 in claim p"],
    ),
    "a share": (
        [
            resource_slice("a", gpus(1, capacity={"memory": "10Gi"}, allowMultipleAllocations=True)),
            *asking("p", option(capacity={"memory": "20Gi"})),
        ],
        NEEDS.format("1 device") + "0 matching, 0 free, 1 unable to give 20Gi of memory",
        ["Ask for 10Gi of memory, not 20Gi, for request r0 in claim p"],
    ),
    "two requests together": (
        [resource_slice("a", 1), *asking("p", option(), option())],
        "request r0 needs 1 device of class gpu: 1 matching, 1 free; "
        "request r1 needs 1 device of class gpu: 1 matching, 1 free; too few for all of these together",
        [],
    ),
    "a budget": (
        [
            resource_slice("a", 4),
            policy(budgets=[{"name": "b", "requests": {GPUS: 1}}]),
            *asking("p", option(2)),
        ],
        f"policy: would exceed the {GPUS} of budget b (needs 2 gpu devices, 1 free)",
        [f"Raise the {GPUS} of budget b from 1 to 2"],
    ),
}


@pytest.mark.parametrize(("objects", "detail", "remedies"), CASES.values(), ids=CASES)
def test_a_node_says_what_rules_its_devices_out(objects, detail, remedies):
    world = DeviceWorld(*objects)
    before = fingerprint(world.cluster)
    told = explain(world.engine, world.pod("p"))
    assert told.nodes[0].details == [detail]
    assert [each.text for each in told.suggestions] == remedies
    assert fingerprint(world.cluster) == before


def test_each_node_has_its_own_figures():
    offered = [resource_slice(name, count) for name, count in zip("abcd", (2, 2, 2, 1), strict=True)]
    world = DeviceWorld(*offered, *running("x", "b", "gpu-0"), *asking("p", option(3)))
    told = {
        each.name: each.details[0].partition(": ")[2] for each in explain(world.engine, world.pod("p")).nodes
    }
    whole = "2 matching, 2 free"
    assert told == {"a": whole, "b": "2 matching, 1 free", "c": whole, "d": "1 matching, 1 free"}


def test_nodes_are_grouped_by_cause_and_one_that_is_only_busy_is_nearest():
    offered = [resource_slice("a", []), resource_slice("b", []), resource_slice("c", 1)]
    world = DeviceWorld(*offered, *running("x", "c", "gpu-0"), *asking("p"))
    told = explain(world.engine, world.pod("p"))
    assert [each.nodes for each in told.groups] == [["a", "b"], ["c"]] and told.nearest[0] == "c"


def test_a_gang_is_told_to_change_its_template():
    def member(name):
        made = {"resourceClaimStatuses": [{"name": "t", "resourceClaimName": name}]}
        own = claim(name, option(1, A100))
        own["metadata"]["ownerReferences"] = [{"uid": name, "controller": True}]
        fields = {"labels": gang_labels("g", 3), "metadata": {"uid": name}, "status": made}
        return [own, pod(name, **using(templates=["t"]), **fields)]

    world = DeviceWorld(resource_slice("a", MIXED), *member("p"), *member("q"), *member("r"))
    told = explain(world.engine, world.pod("p"))
    assert told.gang.requests == {GPUS: 3}
    assert told.suggestions[0].changes[0].text == f"remove the selector `{A100}` of request r0 in template t"


def test_a_gang_is_told_to_ask_for_fewer():
    members = [each for name in "pq" for each in asking(name, option(3), labels=gang_labels("g", 2))]
    world = DeviceWorld(resource_slice("a", 5), *members)
    assert "ask for 2 devices, not 3" in explain(world.engine, world.pod("p")).suggestions[0].text


def test_a_pod_that_awaits_its_driver_says_so():
    own = allocated(claim("p"), "a", "gpu-0", pods=["p"])
    own["status"]["allocation"]["devices"]["results"][0]["bindingConditions"] = ["Attached"]
    world = DeviceWorld(resource_slice("a", 1), own, pod("p", metadata={"uid": "p"}, **using("p")))
    (note,) = explain(world.engine, world.pod("p")).notes
    assert note == "It is not bound until the driver has met condition Attached of device gpu-0, in claim p."


def test_a_node_shows_each_class_and_a_shared_claim_once():
    sharers = [pod(name, node="a", metadata={"uid": name}, **using("x")) for name in "pq"]
    world = DeviceWorld(
        resource_slice("a", MIXED),
        resource_slice(None, 9),
        device_class("big", A100, extendedResourceName="example.com/gpu"),
        device_class("other", driver="other.example.com"),
        allocated(claim("x"), "a", "gpu-0", pods="pq"),
        *sharers,
        pod("extended", node="a", requests={"example.com/gpu": 1}),
    )
    (view,) = loads.node_views(world.cluster, [0])
    shown = {name: (each.requests, each.allocatable) for name, each in view.resources.items() if "/" in name}
    assert shown == {GPUS: (1, 4), GPUS.replace("gpu", "big"): (1, 2)}
    assert loads.load_columns(world.cluster, GPUS)["requests"][0] == 1
