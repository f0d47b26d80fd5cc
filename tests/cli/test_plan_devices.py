"""`plan` for pods with device claims, from files."""

import json

import pytest

from tests.support.devices import (
    DRIVER,
    GPUS,
    allocated,
    asking,
    attribute,
    claim,
    claim_template,
    device,
    device_class,
    gpus,
    option,
    resource_slice,
    taint_rule,
    using,
)
from tests.support.objects import HOSTNAME, ZONE, node, pod, priority_class
from tests.support.workloads import gang, paced, quota, stored, workload

CLAIMS = "count/resourceclaims.resource.k8s.io"
EXTENDED = "example.com/gpu"
SUPPLIER = device_class(extendedResourceName=EXTENDED)
HIGH = priority_class("high", 10)
URGENT = {"priorityClassName": "high"}


def machine(name, devices, zone=None, cpu=64, **fields):
    return [node(name, cpu, labels=zone and {ZONE: zone}), resource_slice(name, devices, **fields)]


def users(name, replicas, *requests, kind="Deployment", cpu="10m", spec=None, **fields):
    """A workload whose pods each have a claim from a template of the same name."""
    spec = (spec or {}) | ({} if replicas is None else {"replicas": replicas})
    template = pod("", cpu, **using(templates=[name]), **fields)
    return [claim_template(name, *requests), workload(kind, name, template, **spec)]


def sharers(name, replicas, *requests, cpu="10m"):
    return [
        claim(name, *requests),
        workload("Deployment", name, pod("", cpu, **using(name)), replicas=replicas),
    ]


def counted(replicas, each):
    return [SUPPLIER, workload("Deployment", "web", pod("", requests={EXTENDED: each}), replicas=replicas)]


def saved_claim(name, on, devices, pods, owner=None):
    written = stored(allocated(claim(name, option(len(devices))), on, *devices), owner and f"Pod/{owner}")
    written["status"]["reservedFor"] = [
        {"resource": "pods", "name": each, "uid": f"uid-{each}"} for each in pods
    ]
    return written


def holder(name, on, *devices, template="old", owner="ReplicaSet/old", phase="Running"):
    """A saved pod, and the claim that was made for it."""
    status = {"phase": phase, "resourceClaimStatuses": [{"name": template, "resourceClaimName": f"{name}-x"}]}
    its_pod = stored(pod(name, node=on, status=status, **using(templates=[template])), owner)
    return [saved_claim(f"{name}-x", on, devices, [name], name), its_pod]


def sharing(on, **owners):
    """Saved pods that share gpu-0."""
    pods = [stored(pod(name, node=on, **using("both")), owner) for name, owner in owners.items()]
    return [saved_claim("both", on, ["gpu-0"], owners), *pods]


@pytest.fixture
def plan(plan):
    """With the class `gpu`, unless the objects have it."""
    return lambda objects, *flags: plan(
        objects if SUPPLIER in objects else [device_class(), *objects], *flags
    )


A1, A2, B1, B2 = machine("a", 1), machine("a", 2), machine("b", 1), machine("b", 2)
STRANDED = [saved_claim("p", "a", ["gpu-0"], []), pod("p", 8, **using("p"))]
# The objects, the flags, the node of each pod or - for none, and the devices that are left.
PLANS = {
    "each replica gets its own claim": ([*A2, *users("web", 3)], "", "a a -", 0),
    "replicas share a named claim": ([*A2, *sharers("web", 3)], "", "a a a", 1),
    "a DaemonSet's pods get claims": (
        [*A2, *B1, *users("d", None, option(2), kind="DaemonSet")],
        "",
        "a -",
        1,
    ),
    "a class supplies a resource": ([*A2, *counted(3, 1)], "", "a a -", 0),
    "a rule taints a device": ([*A2, taint_rule("t", device="gpu-0"), *users("web", 2)], "", "a -", 1),
    "a gang takes nothing in vain": ([*A2, *users("g", 3, labels=gang("g", 3))], "", "- - -", 2),
    "a saved pod keeps its device": ([*A2, *holder("old", "a", "gpu-0"), *users("web", 2)], "", "a -", 0),
    "so does one that was not saved": ([*A1, holder("old", "a", "gpu-0")[0], *users("web", 1)], "", "-", 0),
    "one that has ended does not": (
        [*A1, *holder("old", "a", "gpu-0", phase="Failed"), *users("w", 1)],
        "",
        "a",
        0,
    ),
    "a pod written with its node takes one": ([*A2, *asking("p", node="a"), *users("web", 2)], "", "a -", 0),
    "so does one that counts them": (
        [*A2, pod("p", node="a", requests={EXTENDED: 1}), *counted(2, 1)],
        "",
        "a -",
        0,
    ),
    "a replaced pod frees its own": (
        [*A1, *holder("old", "a", "gpu-0", owner="StatefulSet/web"), *users("web", 1, kind="StatefulSet")],
        "",
        "a",
        0,
    ),
    "a shared claim stays with its last pod": (
        [*A1, *sharing("a", x="StatefulSet/web", y="ReplicaSet/other"), *users("web", 1, kind="StatefulSet")],
        "",
        "-",
        0,
    ),
    "and goes with it": (
        [*A1, *sharing("a", x="StatefulSet/web", y="StatefulSet/web"), *users("web", 1, kind="StatefulSet")],
        "",
        "a",
        0,
    ),
    "a claim that is applied again keeps its device": (
        [*A2, *sharing("a", x="ReplicaSet/x"), claim("both"), *users("web", 2)],
        "",
        "a -",
        0,
    ),
    "a victim gets a new claim": (
        [*A2, *B1, HIGH, *holder("old", "a", "gpu-0"), *users("web", 1, option(2), **URGENT)],
        "",
        "a b",
        0,
    ),
    "a claim that strands its pod is freed": ([*machine("a", 1, cpu=1), *B1, *STRANDED], "", "b", 1),
    "even if that does not help": ([*machine("a", 1, cpu=1), node("b", 64), *STRANDED], "", "-", 1),
    "a drained pod gets a new claim": ([*A1, *B2, *holder("old", "a", "gpu-0")], "--drain a", "b", 1),
    "or none": ([*A1, node("b"), *holder("old", "a", "gpu-0")], "--drain a", "-", 0),
    "drained pods move their shared claim": (
        [*A1, *B1, *sharing("a", x="ReplicaSet/x", y="ReplicaSet/y")],
        "--drain a",
        "b b",
        0,
    ),
    "planned pods keep theirs through a loss": (
        [*machine("a", 1, "east"), *machine("b", 2, "west"), *users("web", 3)],
        "--lose-zone east",
        "- b b",
        0,
    ),
}


@pytest.mark.parametrize("objects, flags, nodes, left", PLANS.values(), ids=PLANS)
def test_plans(plan, objects, flags, nodes, left):
    planned = plan(objects, *flags.split())
    found = [each or "-" for each in planned.nodes.values()]
    assert (sorted(found), planned.data["free"].get(GPUS, 0)) == (sorted(nodes.split()), left)
    assert planned.not_counted == []


# The objects, the message of the last pod, and what is not counted.
GAPS = {
    "no template": ([*A1, users("web", 1)[1]], 'no ResourceClaimTemplate "web"', []),
    "no claim": ([*A1, sharers("web", 1)[1]], '"web" not found', []),
    "no class": ([*A1, *users("web", 1, option(of="tpu"))], "device class tpu does not exist", []),
    "no slices": ([node("a"), *users("web", 1)], "cannot allocate", ["ResourceSlice/"]),
    "no slices, for a claim that has devices": ([node("a", 8), *STRANDED], "", ["ResourceSlice/"]),
    "a pod saved without its claim": (
        [*A1, holder("old", "a", "gpu-0")[1], *users("w", 1)],
        "",
        ["ResourceClaim/"],
    ),
    "a pod written on a node that lacks devices": (
        [*A1, *asking("p", option(2), node="a"), pod("q")],
        "",
        ["Pod/p"],
    ),
    "a claim under a quota, with no pod": (
        [*A1, quota({GPUS: 1}), claim("c"), pod("q")],
        "",
        ["ResourceClaim/c"],
    ),
}


@pytest.mark.parametrize("objects, message, not_counted", GAPS.values(), ids=GAPS)
def test_what_is_missing_is_named(plan, objects, message, not_counted):
    planned = plan(objects)
    told = list(planned.pods.values())[-1]["message"]
    assert (message in told, bool(told), planned.not_counted) == (True, bool(message), not_counted), told


@pytest.mark.parametrize("nodes", [2, 6], ids=["afresh", "in a trial"])
@pytest.mark.parametrize(
    "make, spare, can_lose",
    [(users, 0, False), (users, 1, True), (sharers, 0, True)],
    ids=["full", "spare", "shared"],
)
def test_losing_any_node(plan, nodes, make, spare, can_lose):
    machines = [each for index in range(nodes) for each in machine(f"n{index}", 1)]
    losses = plan([*machines, *make("web", nodes - spare)], "--lose-any", "node").losses
    assert [bool(each) for each in losses.values()] == [not can_lose] * nodes


def old_pods(count):
    pods = (
        holder(f"old-{at}", "a", f"gpu-{at}", template="web", owner="Deployment/web") for at in range(count)
    )
    return [each for pair in pods for each in pair]


ROLLOUTS = {
    "no device for the surge": (2, [], (1, 0), {"Deployment/web": 0}),
    "one for the surge": (3, [], (1, 0), {}),
    "an old pod goes first": (2, [], (0, 1), {}),
    "running pods hold theirs": (2, old_pods(2), (1, 0), {"Deployment/web": 0}),
    "and free them in turn": (3, old_pods(2), (1, 0), {}),
    "no quota for the surge": (3, [quota({GPUS: 2})], (1, 0), {"Deployment/web": 0}),
    "an old pod's quota is freed": (3, [quota({GPUS: 3}), *old_pods(2)], (1, 0), {}),
}


@pytest.mark.parametrize("devices, others, pace, stuck", ROLLOUTS.values(), ids=ROLLOUTS)
def test_rollouts(plan, devices, others, pace, stuck):
    web = users("web", 2, spec={"strategy": paced(*pace)})
    planned = plan([*machine("a", devices), *others, *web], "--rollout")
    assert (planned.waiting, planned.stuck) == ([], stuck)


@pytest.mark.parametrize("devices, stuck", [(2, {"DaemonSet/d": 0}), (3, {})])
def test_a_daemons_surge_needs_a_device_beside_its_old_pods(plan, devices, stuck):
    old = holder("d-old", "a", "gpu-0", template="d", owner="DaemonSet/d")
    new = users("d", None, kind="DaemonSet", spec={"updateStrategy": paced(1, 0)})
    assert plan([*machine("a", devices), *old, *asking("first"), *new], "--rollout").stuck == stuck


# The limits, the objects, and how many pods are let through.
QUOTAS = {
    "devices": ({GPUS: 5}, users("web", 3, option(2)), 2),
    "claims": ({CLAIMS: 1}, users("web", 3), 1),
    "All counts as 32": ({GPUS: 31}, users("web", 1, option("All")), 0),
    "the largest alternative counts": ({GPUS: 6}, users("web", 3, [option(1), option(3)]), 2),
    "requests add up": ({GPUS: 5}, users("web", 3, option(1), option(2)), 1),
    "another class": ({GPUS.replace("gpu", "tpu"): 0}, users("web", 3), 3),
    "a shared claim counts once": ({GPUS: 1}, sharers("web", 3), 3),
    "a saved claim counts": ({GPUS: 2}, [*holder("old", "a", "gpu-0"), *users("web", 3)], 1),
    "a supplied resource counts": ({GPUS: 4}, counted(3, 2), 2),
}


@pytest.mark.parametrize("hard, objects, let_through", QUOTAS.values(), ids=QUOTAS)
def test_quotas(plan, hard, objects, let_through):
    reasons = [each["reason"] for each in plan([*machine("a", 16), quota(hard), *objects]).pods.values()]
    assert reasons == [None] * let_through + ["ExceededQuota"] * (len(reasons) - let_through)


def test_a_quota_with_a_scope_holds_no_claim(plan):
    assert plan([*A1, quota({CLAIMS: 0}, scopes=["NotTerminating"]), *users("web", 1)]).waiting == []


BIG = f"{attribute('size')} == 'big'"
MIXED = [device(f"gpu-{index}", {"size": "big" if index < 2 else "small"}) for index in range(8)]
SHAREABLE = gpus(2, capacity={"memory": "80Gi"}, allowMultipleAllocations=True)
PARTS = [device(f"part-{index}", draws={"card": {"memory": 4}}) for index in range(8)]
ONLY_A = {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["a"]}]}]}
A8 = machine("a", 8)


def share(size):
    return option(capacity={"memory": size})


# The objects, and how many nodes like `a` they need.
GROWTH = {
    "whole devices": ([*A8, *users("web", 20, option(2))], 4),
    "pods of many shapes share a node": (
        [*A8, *(o for at in range(16) for o in asking(f"p{at}", cpu=f"{at + 1}m"))],
        1,
    ),
    "two sizes": ([*A8, *users("big", 4, option(6)), *users("small", 4, option(2))], 3),
    "a selector": ([*machine("a", MIXED), *users("web", 10, option(1, BIG))], 4),
    "classes that overlap": (
        [*machine("a", MIXED), device_class("big", BIG), *users("x", 6, option(of="big")), *users("y", 26)],
        3,
    ),
    "shares": ([*machine("a", SHAREABLE), *users("web", 16, share("30Gi"))], 3),
    "shares of two sizes": (
        [*machine("a", SHAREABLE), *users("x", 8, share("60Gi")), *users("y", 8, share("20Gi"))],
        3,
    ),
    "partitions": ([*machine("a", PARTS, counters={"card": {"memory": 8}}), *users("web", 8)], 3),
    "alternatives": ([*machine("a", MIXED), *users("web", 10, [option(1, BIG), option(2)])], 1),
    "every device": ([*A8, *users("web", 3, option("All"))], 2),
    "a supplied resource": ([*A8, *counted(20, 2)], 4),
    "shared claims": ([*A1, *(each for name in "xyz" for each in sharers(name, 4))], 2),
    "a gang": ([*A8, *users("g", 6, option(4), labels=gang("g", 6))], 2),
    "a DaemonSet takes its device first": ([*A2, *users("d", None, kind="DaemonSet"), *users("web", 4)], 3),
    "a running one too": ([*A2, *holder("d-a", "a", "gpu-0", owner="DaemonSet/d"), *users("web", 4)], 3),
    "what is taken is not copied": ([*A2, *holder("old", "a", "gpu-0", "gpu-1"), *users("web", 4)], 2),
    "nor is an old generation": (
        [*machine("a", 2, generation=2), resource_slice("a", 8, name="stale"), *users("web", 6)],
        2,
    ),
    "nor a rule for one pool": ([*A2, taint_rule("t", pool="a"), *users("web", 4)], 2),
    "a pool that spans nodes": (
        [
            *machine("a", 1, pool="p", of=2),
            resource_slice("b", [device("x")], pool="p", name="b", of=2),
            node("b"),
            *users("web", 4, option("All")),
        ],
        2,
    ),
    "devices that each name their node": (
        [
            node("a"),
            resource_slice(None, gpus(2, nodeName="a"), perDeviceNodeSelection=True),
            *users("web", 6),
        ],
        2,
    ),
    "a slice that selects the node": (
        [node("a"), resource_slice(None, 2, nodeSelector=ONLY_A), *users("w", 6)],
        2,
    ),
    "a stranded claim": ([*A1, pod("full", 60, node="a"), *STRANDED], 1),
}


@pytest.mark.parametrize("objects, count", GROWTH.values(), ids=GROWTH)
def test_added_nodes_bring_devices(plan, objects, count):
    planned = plan(objects, "--add-nodes-like", "a")
    assert (planned.added, planned.waiting) == (count, [])
    assert planned.data["addedNodes"]["costAtLeast"] <= count


def test_devices_that_all_nodes_reach_are_not_copied(plan):
    planned = plan([node("a"), resource_slice(None, 2), *users("web", 4)], "--add-nodes-like", "a")
    assert (planned.added, len(planned.waiting)) == (0, 2)


def priced(name, price, devices, cpu=64):
    its_node = node(name, cpu)
    its_node["metadata"]["annotations"] = {"loadline.dev/price": price}
    return [its_node, resource_slice(name, MIXED[:devices])] if devices else [its_node]


MIXES = {
    "claims": (users("web", 17), {"eight": 2, "one": 1}, 13),
    "pods of many shapes": (
        [o for at in range(8) for o in asking(f"p{at}", cpu=f"{at + 1}m")],
        {"eight": 1},
        6,
    ),
    "a supplied resource": (counted(9, 1), {"eight": 1, "one": 1}, 7),
    "a selector": (users("web", 10, option(1, BIG)), {"one": 10}, 10),
    "a shared claim": (sharers("web", 9), {"one": 1}, 1),
}


@pytest.mark.parametrize("objects, types, cost", MIXES.values(), ids=MIXES)
def test_the_cheapest_mix(plan, saved, objects, types, cost):
    offered = saved([*priced("none", "0.1", 0), *priced("one", "1", 1), *priced("eight", "6", 8)])
    planned = plan(objects, "--node-types", offered)
    added = planned.data["addedNodes"]
    assert (planned.types, added["cost"], planned.waiting, planned.not_counted) == (types, cost, [], [])
    assert 0.9 * cost <= added["costAtLeast"] <= cost


def test_pods_that_share_a_device_get_a_node_that_holds_them_all(plan, saved):
    offered = saved([*priced("small", "1", 1, cpu=2), *priced("large", "9", 1, cpu=8)])
    planned = plan(sharers("web", 6, cpu=1), "--node-types", offered)
    assert (planned.types, planned.waiting) == ({"large": 1}, [])


def test_a_slice_for_no_node_is_named(cli, plan, saved):
    assert "there is no node 'b'" in plan([*A1, B1[1], pod("p")]).stderr
    result = cli("plan", [pod("p")], "--node-types", saved([*A1, B1[1]]))
    assert result.exit_code == 2
    assert f"b-{DRIVER}: spec.nodeName: must name one of the node types" in result.stderr


WAITING = stored(pod("p", **using(templates=["web"])))
EXPLAINED = {
    "a workload's pod": (users("web", 1), "Fits", ""),
    "a saved pod whose claim is not made yet": ([claim_template("web"), WAITING], "Fits", ""),
    "no template": ([WAITING], "Waits", 'no ResourceClaimTemplate "web"'),
    "past a quota": ([quota({GPUS: 0}), *users("web", 1)], "Fits", "would not create its claim"),
}


@pytest.mark.parametrize("objects, outcome, caveat", EXPLAINED.values(), ids=EXPLAINED)
def test_explain_makes_claims_too(cli, objects, outcome, caveat):
    told = json.loads(cli("explain", [device_class(), *A1, *objects], "-o", "json").stdout)
    caveats = " ".join(told["caveats"])
    assert (told["outcome"], caveat in caveats) == (outcome, True), told
