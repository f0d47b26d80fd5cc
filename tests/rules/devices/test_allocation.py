"""Which devices one pod is given, or why it waits."""

import pytest

from scheduler.rules.devices import search
from tests.support.device_world import DeviceWorld
from tests.support.devices import (
    DRIVER,
    allocated,
    asking,
    attribute,
    claim,
    device,
    device_class,
    gpus,
    in_rack,
    option,
    resource_slice,
    running,
    taint_rule,
    using,
)
from tests.support.objects import node, pod

LACKS = "cannot allocate all claims"
MODEL, NUMA = attribute("model"), f"{DRIVER}/numa"
MIXED = [device("t4", {"model": "T4"}), device("a100", {"model": "A100"})]
BY_NUMA = [device(f"gpu-{index}", {"numa": numa}) for index, numa in enumerate([0, 1, 1])]
BROKEN = [{"key": "example.com/broken", "effect": "NoSchedule"}]
TOLERANT = [{"key": "example.com/broken", "operator": "Exists"}]
HALVES = [
    device("whole", {"size": 2}, draws={"card": {"memory": "40Gi"}}),
    *(device(f"half-{index}", {"size": 1}, draws={"card": {"memory": "20Gi"}}) for index in range(2)),
]
CARD = {"card": {"memory": "40Gi"}}
WHOLE, HALF = f"{attribute('size')} == 2", f"{attribute('size')} == 1"


def on_a(devices, **fields):
    return resource_slice("a", devices, **fields)


def shareable(**policy):
    capacity = {"value": "40Gi"} | ({"requestPolicy": policy} if policy else {})
    return on_a([device("gpu", capacity={"memory": capacity}, allowMultipleAllocations=True)])


def memory(amount):
    return option(capacity={"memory": amount})


INVALID = [on_a(1, name="1", of=2), on_a(1, name="2", of=2)]
GIVEN = {
    "the first free device": ([on_a(3), *running("x", "a", "gpu-0"), *asking("p")], ["r0=gpu-1"]),
    "a count": ([on_a(3), *asking("p", option(2))], ["r0=gpu-0", "r0=gpu-1"]),
    "all": ([on_a(2), *asking("p", option("All"))], ["r0=gpu-0", "r0=gpu-1"]),
    "by selector": ([on_a(MIXED), *asking("p", option(1, f'{MODEL} == "A100"'))], ["r0=a100"]),
    "by its class's selector": (
        [on_a(MIXED), device_class("big", f'{MODEL} == "A100"'), *asking("p", option(of="big"))],
        ["r0=a100"],
    ),
    "an earlier request makes way": (
        [on_a(MIXED), *asking("p", option(), option(1, f'{MODEL} == "T4"'))],
        ["r0=a100", "r1=t4"],
    ),
    "the first alternative": ([on_a(2), *asking("p", [option(2), option()])], ["r0/o0=gpu-0", "r0/o0=gpu-1"]),
    "a later alternative": ([on_a(1), *asking("p", [option(2), option()])], ["r0/o1=gpu-0"]),
    "matching attributes": (
        [on_a(BY_NUMA), *asking("p", option(2), constraints=[{"matchAttribute": NUMA}])],
        ["r0=gpu-1", "r0=gpu-2"],
    ),
    "a constraint on some requests": (
        [
            on_a(BY_NUMA),
            *asking("p", *[option()] * 3, constraints=[{"matchAttribute": NUMA, "requests": ["r0", "r2"]}]),
        ],
        ["r0=gpu-1", "r1=gpu-0", "r2=gpu-2"],
    ),
    "distinct attributes": (
        [on_a(BY_NUMA[::-1]), *asking("p", option(2), constraints=[{"distinctAttribute": NUMA}])],
        ["r0=gpu-2", "r0=gpu-0"],
    ),
    "admin access to a device in use": (
        [on_a(1), *running("x", "a", "gpu-0"), *asking("p", option(adminAccess=True))],
        ["r0=gpu-0"],
    ),
    "the newest generation": (
        [on_a([device("old")], name="1"), on_a([device("new")], name="2", generation=2), *asking("p")],
        ["r0=new"],
    ),
    "a count from an incomplete pool": ([on_a(1, of=2), *asking("p")], ["r0=gpu-0"]),
    "a device that every node reaches": ([node("a"), resource_slice(None, 1), *asking("p")], ["r0=gpu-0"]),
    "a device that names its own node": (
        [
            node("a"),
            resource_slice(
                None, [device("far", nodeName="b"), device("near", nodeName="a")], perDeviceNodeSelection=True
            ),
            *asking("p"),
        ],
        ["r0=near"],
    ),
    "a slice's order, whatever each device's reach": (
        [
            node("a"),
            resource_slice(
                None, [device("any", allNodes=True), device("own", nodeName="a")], perDeviceNodeSelection=True
            ),
            *asking("p"),
        ],
        ["r0=any"],
    ),
    "beside a slice whose devices are null": ([on_a(None, pool="none"), on_a(1), *asking("p")], ["r0=gpu-0"]),
    "nothing, for a claim whose requests are null": (
        [on_a(1), claim("p") | {"spec": {"devices": {"requests": None}}}, pod("p", **using("p"))],
        [],
    ),
    "past a device that an earlier request has, on which its selector errs": (
        [on_a([device("plain"), *MIXED]), *asking("p", option(), option(1, f'{MODEL} == "T4"'))],
        ["r0=plain", "r1=t4"],
    ),
    "from a pool that comes before an invalid one": (
        [on_a(1, pool="1"), *INVALID, *asking("p")],
        ["r0=gpu-0"],
    ),
    "past a taint": ([on_a([device("bad", taints=BROKEN), device("good")]), *asking("p")], ["r0=good"]),
    "a tolerated taint": (
        [on_a([device("bad", taints=BROKEN)]), *asking("p", option(tolerations=TOLERANT))],
        ["r0=bad"],
    ),
    "past a taint rule": ([on_a(2), taint_rule("t", device="gpu-0"), *asking("p")], ["r0=gpu-1"]),
    "a taint of no effect": ([on_a(1), taint_rule("t", "None", driver=DRIVER), *asking("p")], ["r0=gpu-0"]),
    "the other half of a card": (
        [on_a(HALVES, counters=CARD), *running("x", "a", "half-0"), *asking("p")],
        ["r0=half-1"],
    ),
    "counters from another slice": (
        [on_a(HALVES, of=2), on_a([], name="counters", of=2, counters=CARD), *asking("p", option(2))],
        ["r0=half-0", "r0=half-1"],
    ),
    "two shares of one device": (
        [shareable(), *asking("p", memory("20Gi"), memory("20Gi"))],
        ["r0=gpu", "r1=gpu"],
    ),
    "a device that is ready, before one that must be attached": (
        [on_a([device("slow", bindingConditions=["Attached"])], pool="1"), on_a(1, pool="2"), *asking("p")],
        ["r0=gpu-0"],
    ),
    "an extended resource": (
        [
            on_a(2),
            device_class(extendedResourceName="example.com/gpu"),
            pod("p", "1", requests={"example.com/gpu": 2}),
        ],
        ["container-0-request-1=gpu-0", "container-0-request-1=gpu-1"],
    ),
    "an extended resource that the node lists": (
        [
            on_a(2),
            node("a", resources={"example.com/gpu": 1}),
            device_class(extendedResourceName="example.com/gpu"),
            pod("p", requests={"example.com/gpu": 1}),
        ],
        [],
    ),
    "a selector that errs only on a node that is ruled out": (
        [
            on_a(MIXED),
            resource_slice("b", 1),
            node("b", unschedulable=True),
            *asking("p", option(1, f'{MODEL} == "T4"')),
        ],
        ["r0=t4"],
    ),
}

WAITS = {
    "too few": (
        [on_a(1), *asking("p", option(2))],
        f"1 {LACKS}. still not schedulable, preemption: 0/1 nodes",
    ),
    "all, with one in use": ([on_a(2), *running("x", "a", "gpu-1"), *asking("p", option("All"))], LACKS),
    "all of none": ([on_a([]), *asking("p", option("All"))], LACKS),
    "all, from an incomplete pool": (
        [on_a(1, of=2), *asking("p", option("All"))],
        f"claim default/p, request r0: asks for all devices, but resource pool {DRIVER}/a is currently being",
    ),
    "a name twice in a pool": (
        [*INVALID, *asking("p")],
        "pool a is invalid: duplicate device name gpu-0",
    ),
    "all, from a pool that is incomplete and invalid": (
        [on_a(1, name="1", of=3), on_a(1, name="2", of=3), *asking("p", option("All"))],
        "is currently being updated",
    ),
    "a hopeless claim behind one that can be met in many ways": (
        [
            on_a([device(f"gpu-{index}", {"numa": index}) for index in range(20)]),
            claim("many", *[option()] * 5, constraints=[{"distinctAttribute": NUMA}]),
            claim("none", option(2), constraints=[{"matchAttribute": NUMA}]),
            pod("p", **using("many", "none")),
        ],
        LACKS,
    ),
    "a name twice, once for another node": (
        [
            on_a(1, name="1", of=2),
            resource_slice(
                None,
                [device("gpu-0", nodeName="b"), device("near", nodeName="a")],
                pool="a",
                of=2,
                perDeviceNodeSelection=True,
            ),
            *asking("p"),
        ],
        "pool a is invalid: duplicate device name gpu-0",
    ),
    "an invalid pool with no device that it wants": (
        [*INVALID, *asking("p", option(1, "false"))],
        "pool a is invalid: duplicate device name gpu-0",
    ),
    "an alternative for all, which goes by its own name": (
        [on_a(1, of=2), *asking("p", [option(), option("All")])],
        "claim default/p, request o1: asks for all devices",
    ),
    "all, against a constraint, before a request that cannot be met": (
        [on_a(BY_NUMA), *asking("p", option("All"), option(9), constraints=[{"matchAttribute": NUMA}])],
        f"request r0: cannot add device {DRIVER}/a/gpu-1 because a claim constraint would not be satisfied",
    ),
    "more than a claim can hold": ([on_a(40), *asking("p", option(33))], "33 exceeds the claim limit of 32"),
    "no class": ([on_a(1), *asking("p", option(of="x"))], "request r0: device class x does not exist"),
    "no claim": ([on_a(1), pod("p", **using("x"))], 'resourceclaim.resource.k8s.io "x" not found'),
    "no claim from its template": ([on_a(1), pod("p", **using(templates=["t"]))], "not created yet"),
    "another pod's template claim": (
        [
            on_a(1),
            claim("x"),
            pod(
                "p",
                **using(templates=["t"]),
                status={"resourceClaimStatuses": [{"name": "t", "resourceClaimName": "x"}]},
            ),
        ],
        "pod is not owner",
    ),
    "a selector that errs, though another node fits": (
        [on_a(MIXED), resource_slice("b", 1), *asking("p", option(1, f'{MODEL} == "T4"'))],
        'running "DynamicResources" filter plugin: claim default/p: selector #0: CEL runtime error',
    ),
    "a function that Loadline lacks": ([on_a(1), *asking("p", option(1, 'isURL("x")'))], "isURL"),
    "a mode from a newer Kubernetes": (
        [on_a(1), *asking("p", option() | {"allocationMode": "Some"})],
        "unknown allocationMode Some",
    ),
    "an attribute from a newer Kubernetes": (
        [on_a([device("x", {"model": {"strings": ["T4"]}})]), *asking("p", option(1, f'{MODEL} != "T4"'))],
        "cannot read the attribute",
    ),
    "a constraint": ([on_a(BY_NUMA), *asking("p", option(3), constraints=[{"matchAttribute": NUMA}])], LACKS),
    "a device without the constrained attribute": (
        [on_a(1), *asking("p", constraints=[{"matchAttribute": NUMA}])],
        LACKS,
    ),
    "another rack's device": (
        [node("a", labels={"rack": "1"}), resource_slice(None, 1, **in_rack("2")), *asking("p")],
        LACKS,
    ),
    "a card that is half in use": (
        [on_a(HALVES, counters=CARD), *running("x", "a", "half-0"), *asking("p", option(1, WHOLE))],
        LACKS,
    ),
    "a whole card and a half": (
        [on_a(HALVES, counters=CARD), *asking("p", option(1, WHOLE), option(1, HALF))],
        LACKS,
    ),
    "counters that no slice has": ([on_a(HALVES), *asking("p")], LACKS),
    "shares past the capacity": ([shareable(), *asking("p", memory("30Gi"), memory("20Gi"))], LACKS),
    "a share of a device that someone has whole": (
        [shareable(), *running("x", "a", "gpu"), *asking("p", memory("1Gi"))],
        LACKS,
    ),
    "a capacity that it lacks": ([on_a(1), *asking("p", memory("1Gi"))], LACKS),
    "a claim that another node has, for another pod": (
        [on_a(1), *running("x", "b", "gpu-0"), pod("p", **using("x"))],
        "1 resourceclaim not available on the node. still not schedulable",
    ),
    "a claim that strands it": (
        [on_a(1), allocated(claim("x"), "b", "gpu-0"), pod("p", **using("x"))],
        "deallocation of ResourceClaim completed",
    ),
    "a claim whose device another has": (
        [on_a(2), *running("x", "a", "gpu-0"), allocated(claim("y"), "a", "gpu-0"), pod("p", **using("y"))],
        "deallocation of ResourceClaim completed",
    ),
    "a claim with all the consumers that it can have": (
        [
            on_a(1),
            allocated(claim("x"), "a", "gpu-0", pods=list(map(str, range(256)))),
            pod("p", **using("x")),
        ],
        "resourceclaim in use",
    ),
}


@pytest.mark.parametrize(("objects", "devices"), GIVEN.values(), ids=GIVEN)
def test_it_is_given(objects, devices):
    world = DeviceWorld(*objects)
    assert world.run() == {"p": "a"}, world.waits
    assert world.given("p") == devices


@pytest.mark.parametrize(("objects", "words"), WAITS.values(), ids=WAITS)
def test_it_waits_and_the_next_pod_does_not(objects, words):
    world = DeviceWorld(*objects, pod("next"))
    assert list(world.run(60)) == ["next"]
    assert words in world.waits["p"].message


@pytest.mark.parametrize(
    ("policy", "asked", "taken"),
    [
        ({}, None, "40Gi"),
        ({"default": "4Gi"}, None, "4Gi"),
        ({"default": "8Gi", "validValues": ["8Gi", "16Gi"]}, "9Gi", "16Gi"),
        ({"default": "8Gi", "validValues": ["8Gi", "16Gi"]}, "17Gi", None),
        ({"default": "2Gi", "validRange": {"min": "2Gi", "step": "4Gi"}}, "1Gi", "2Gi"),
        ({"default": "2Gi", "validRange": {"min": "2Gi", "step": "4Gi"}}, "7Gi", "10Gi"),
        ({"default": "2Gi", "validRange": {"min": "2Gi", "max": "8Gi"}}, "9Gi", None),
    ],
)
def test_a_share_is_rounded_up_by_the_devices_policy(policy, asked, taken):
    world = DeviceWorld(shareable(**policy), *asking("p", memory(asked) if asked else option()))
    results = world.status_for("p")["allocation"]["devices"]["results"] if world.run() else []
    assert [each["consumedCapacity"]["memory"] for each in results] == [taken] * bool(taken)


@pytest.mark.parametrize(
    "requests", [[option(32)], [option(16), option(16)], [option(8)] * 4, [[option(32), option(32)]]], ids=str
)
def test_thirty_two_of_thirty_one_are_refused_without_a_search(monkeypatch, requests):
    monkeypatch.setattr(search, "_MOST_LOOKS", 1000)
    serials = [device(f"gpu-{index}", {"uuid": f"serial-{index}"}) for index in range(32)]
    world = DeviceWorld(on_a(serials), *running("x", "a", "gpu-7"), *asking("p", *requests))
    assert not world.run() and LACKS in world.waits["p"].message


def test_a_search_that_is_too_hard_is_given_up():
    """Fifteen devices for sixteen requests, no two of which the constraints let it treat alike."""
    serials = [device(f"gpu-{index}", {"numa": index}) for index in range(15)]
    constraints = [{"distinctAttribute": NUMA}]
    world = DeviceWorld(on_a(serials), *asking("p", *[option()] * 16, constraints=constraints))
    assert not world.run() and "timed out trying to allocate devices" in world.waits["p"].message


def test_the_configuration_is_the_classes_and_then_the_claims():
    def opaque(text, **more):
        return {"opaque": {"driver": DRIVER, "parameters": {"for": text}}, **more}

    own = [opaque("all"), opaque("chosen", requests=["r1/o1"]), opaque("passed over", requests=["r1/o0"])]
    world = DeviceWorld(
        on_a(gpus(2)),
        device_class(config=[opaque("class")]),
        claim("p", option(), [option(5), option()], config=own),
        pod("p", **using("p")),
    )
    world.run()
    assert world.status_for("p")["allocation"]["devices"]["config"] == [
        opaque("class", source="FromClass", requests=["r0", "r1/o1"]),
        opaque("all", source="FromClaim"),
        opaque("chosen", source="FromClaim", requests=["r1/o1"]),
    ]


def test_a_claims_configuration_is_repeated_for_each_request_that_it_names():
    own = {"opaque": {"driver": DRIVER, "parameters": {}}, "requests": ["r0", "r1"]}
    world = DeviceWorld(on_a(2), claim("p", option(), option(), config=[own]), pod("p", **using("p")))
    world.run()
    assert world.status_for("p")["allocation"]["devices"]["config"] == [own | {"source": "FromClaim"}] * 2


def test_every_allocation_has_its_time():
    world = DeviceWorld(on_a(1), *asking("p"))
    world.run()
    assert world.status_for("p")["allocation"]["allocationTimestamp"] == "now"


def test_an_allocation_says_which_nodes_reach_it():
    def reach(*slices):
        world = DeviceWorld(node("a", labels={"rack": "1"}), *slices, *asking("p", option("All")))
        world.run()
        terms = world.status_for("p")["allocation"].get("nodeSelector", {}).get("nodeSelectorTerms", ())
        return [each["key"] for term in terms for each in (*term["matchExpressions"], *term["matchFields"])]

    everywhere, rack = resource_slice(None, 1), resource_slice(None, 1, pool="rack", **in_rack("1"))
    assert reach(everywhere) == []
    assert reach(everywhere, rack) == ["rack"]
    assert reach(rack, on_a(1)) == reach(resource_slice(None, gpus(1, bindsToNode=True))) == ["metadata.name"]
