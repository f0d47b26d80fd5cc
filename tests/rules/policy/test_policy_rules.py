import pytest

from tests.support.engine import World
from tests.support.objects import container, namespace, node, pod, policy

LICENCE = "example.com/license"
NO_HARDCAP = {
    "conditions": [{"type": "Ready", "status": "True", "message": "ok. CPU hardcapping unsupported"}]
}
TEAM = [namespace("default", {"team": "a"}), namespace("second", {"team": "a"}), namespace("other")]
BUDGET = policy(
    budgets=[
        {"name": "a", "namespaceSelector": {"matchLabels": {"team": "a"}}, "requests": {"memory": "10G"}}
    ]
)


def pool(**fields):
    return policy(nodePools=[{"name": "general", **fields}])


def many(count, *args, **fields):
    return [pod(f"p{index}", *args, **fields) for index in range(count)]


def daemon_set(name, cpu=None, memory=None, *, limits=None, ports=(), **spec):
    containers = [container(name, cpu, memory, limits=limits, ports=list(ports))]
    template = {"spec": {"containers": containers, **spec}}
    return {
        "kind": "DaemonSet",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"template": template},
    }


def owned_by(name):
    return {
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "controller": True}]
    }


KEEP = policy(reserveForDaemonSets=True)
ADD_ONS = [KEEP, node("n", 1), daemon_set("proxy", "20m"), daemon_set("logs", "80m", "200Mi")]
PORT = [{"containerPort": 80, "hostPort": 80}]
# The objects, how many of the waiting pods bind, and the reason given to the rest.
CASES = {
    "2 cores take 20 pods": (
        [pool(podsPerCore=10), node("n", 2), *many(25)],
        20,
        "pods per core of pool general",
    ),
    "16 cores take 110": ([pool(podsPerCore=10), node("n", 16), *many(111)], 110, "Too many pods"),
    "density follows capacity": (
        [pool(podsPerCore=1), node("n", "1500m", status={"capacity": {"cpu": "2"}}), *many(3)],
        2,
        "pods per core",
    ),
    "reserved": (
        [pool(reserved={"cpu": "100m"}), node("n", 1), *many(10, "100m")],
        9,
        "cpu reserved in pool general",
    ),
    "950m waits for the add-ons": ([*ADD_ONS, pod("p", "950m")], 0, "keep their remaining cpu for DaemonSet"),
    "900m does not": ([*ADD_ONS, pod("p", "900m")], 1, None),
    "a bound add-on counts once": (
        [*ADD_ONS, pod("l", "80m", node="n", metadata=owned_by("logs")), pod("p", "900m")],
        1,
        None,
    ),
    "a template's limit is its request": (
        [KEEP, node("n", 1), daemon_set("d", limits={"cpu": "500m"}), pod("p", "600m")],
        0,
        "DaemonSet",
    ),
    "nothing is kept for one too large": ([KEEP, node("n", 1), daemon_set("d", 2), pod("p", 1)], 1, None),
    "or one that belongs elsewhere": (
        [KEEP, node("n", 1), daemon_set("d", 1, nodeSelector={"a": "b"}), pod("p", 1)],
        1,
        None,
    ),
    "the controller's tolerations count": (
        [
            KEEP,
            node("n", 1, taints=[{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}]),
            daemon_set("d", 1),
            pod("p", 1, tolerations=[{"operator": "Exists"}]),
        ],
        0,
        "DaemonSet",
    ),
    "a pod slot is kept": ([KEEP, node("n", pods=2), daemon_set("d"), *many(2)], 1, "remaining pods"),
    "a host port is kept": (
        [KEEP, node("n"), daemon_set("d", ports=PORT), pod("p", ports=PORT)],
        0,
        "host port",
    ),
    "118G stays off 64G": (
        [
            pool(maxLimitRatio={"memory": 1}),
            node("n", memory="64G"),
            pod("p", memory="1G", limits={"memory": "118G"}),
        ],
        0,
        "node(s) would exceed the memory limit ratio of pool general",
    ),
    "transcoders never share": (
        [pool(maxLimitRatio={"cpu": 1}), node("n", 16), *many(2, 1, limits={"cpu": 12})],
        1,
        "cpu limit ratio",
    ),
    "1.15 of 100 admits 115": (
        [
            pool(maxLimitRatio={"memory": 1.15}),
            node("n", memory=100),
            *many(24, memory=1, limits={"memory": 5}),
        ],
        23,
        "memory limit ratio",
    ),
    "a pod that adds no limit passes": (
        [
            pool(maxLimitRatio={"cpu": 1}),
            node("n"),
            pod("o", 1, limits={"cpu": 99}, node="n"),
            pod("p", memory=1),
        ],
        1,
        None,
    ),
    "no limit counts at the request": (
        [pool(maxLimitRatio={"cpu": 0.5}), node("n", 4), *many(3, 1)],
        2,
        "cpu limit ratio",
    ),
    "or is refused": (
        [pool(maxLimitRatio={"cpu": 9}, missingLimits="Refuse"), node("n"), pod("p", 1)],
        0,
        "require a cpu limit",
    ),
    "a pod-level limit covers its containers": (
        [
            pool(maxLimitRatio={"cpu": 9}, missingLimits="Refuse"),
            node("n"),
            pod("p", 1, resources={"limits": {"cpu": 2}}),
        ],
        1,
        None,
    ),
    "the first pool that selects a node": (
        [
            policy(nodePools=[{"name": "a", "podsPerCore": 2}, {"name": "b", "podsPerCore": 1}]),
            node("n", 1),
            *many(3),
        ],
        2,
        "of pool a",
    ),
    "hardcap": (
        [
            policy(requireCPUHardcap=True),
            node("n", status=NO_HARDCAP),
            pod("p", limits={"cpu": 1}),
            pod("free", 1),
        ],
        1,
        "cannot enforce",
    ),
    "add-ons pass the node rules": (
        [
            pool(reserved={"cpu": 1}, maxLimitRatio={"cpu": 0.1}, podsPerCore=1),
            node("n", 1),
            pod("d", "500m", metadata=owned_by("d")),
            pod("c", "500m", namespace="kube-system", priorityClassName="system-node-critical"),
        ],
        2,
        None,
    ),
    "five licences, two a pod": (
        [policy(clusterResources={LICENCE: 5}), node("n"), *many(3, requests={LICENCE: 2})],
        2,
        f"supply of {LICENCE}",
    ),
    "10G holds ten of 1G": (
        [BUDGET, *TEAM, node("n", memory="99G"), *many(11, memory="1G")],
        10,
        "memory of budget a",
    ),
    "or two of 5G, across namespaces": (
        [
            BUDGET,
            *TEAM,
            node("n", memory="99G"),
            *many(2, memory="5G", namespace="second"),
            pod("q", memory="5G"),
        ],
        2,
        "budget a",
    ),
    "other namespaces are free": (
        [BUDGET, *TEAM, node("n", memory="99G"), pod("p", memory="50G", namespace="other")],
        1,
        None,
    ),
    "a budget refuses an add-on": (
        [BUDGET, *TEAM, node("n", memory="99G"), pod("d", memory="11G", metadata=owned_by("d"))],
        0,
        "budget a",
    ),
}


@pytest.mark.parametrize(("objects", "bound", "reason"), CASES.values(), ids=CASES)
def test_rule(objects, bound, reason):
    world = World(*objects)
    assert len(world.run()) == bound
    assert bool(world.waits) == bool(reason)
    assert all(reason in wait.message for wait in world.waits.values())


def test_a_shared_limit_has_its_own_reason_and_wakes_when_a_pod_ends():
    world = World(policy(clusterResources={LICENCE: 5}), node("n"), *many(3, requests={LICENCE: 2}))
    world.add(pod("large", 99, requests={LICENCE: 2})).run()
    assert (world.waits["p2"].reason, world.waits["p2"].policy_only) == ("SharedLimitReached", False)
    assert world.waits["large"].reason == "Unschedulable"
    assert world.remove("p0").run() == {"p2": "n"}


def test_a_pod_that_only_the_policy_refuses_says_so():
    world = World(pool(reserved={"cpu": 1}), node("n", 2), pod("policy", 2), pod("large", 3))
    world.run()
    assert [name for name, wait in world.waits.items() if wait.policy_only] == ["policy"]
    assert [name for name, wait in world.waits.items() if "autoscaler" in wait.message] == ["policy"]
    assert world.add(policy()).run() == {"policy": "n"}


def test_a_relabelled_namespace_takes_its_use_with_it():
    world = World(BUDGET, *TEAM, node("n", memory="99G"), pod("o", memory="9G", namespace="second", node="n"))
    assert world.add(pod("p", memory="2G")).run() == {}
    assert world.add(namespace("second")).run() == {"p": "n"}


@pytest.mark.parametrize(("weight", "expected"), [(0, "first"), (2, "second")])
def test_limit_risk(weight, expected):
    world = World(policy(limitRiskWeight=weight), node("first", 8), node("second", 8))
    world.add(pod("a", 4, limits={"cpu": 10}, node="first"), pod("b", 5, limits={"cpu": 5}, node="second"))
    assert world.add(pod("p", 1, limits={"cpu": 4})).run() == {"p": expected}


def test_limit_risk_orders_nodes_far_above_one():
    world = World(policy(limitRiskWeight=1), node("a", 1), node("b", 1))
    world.add(pod("x", 0, limits={"cpu": 20}, node="a"), pod("y", 0, limits={"cpu": 30}, node="b"))
    scores = world.scores(pod("p"), "LimitRisk")
    assert scores["a"] > scores["b"]


@pytest.mark.parametrize(("strategy", "expected"), [("Spread", "idle"), ("Pack", "busy")])
def test_strategy(strategy, expected):
    world = World(policy(strategy=strategy), node("busy"), node("idle"), pod("o", 1, "2Gi", node="busy"))
    assert world.add(pod("p", 1, "2Gi")).run() == {"p": expected}


def test_pack_counts_the_opaque_resources_that_the_pod_requests():
    nodes = [node(name, resources={"x.io/gpu": 8}) for name in ("cpu", "gpu")]
    world = World(policy(strategy="Pack"), *nodes, pod("a", 1, 0, node="cpu"))
    world.add(pod("b", 0, 0, requests={"x.io/gpu": 7}, node="gpu"))
    assert world.add(pod("p", 0, 0, requests={"x.io/gpu": 1})).run() == {"p": "gpu"}


def test_nobody_is_evicted_if_the_policy_would_still_refuse():
    world = World(pool(maxLimitRatio={"cpu": 1}), node("n", 4), pod("low", 3, node="n"))
    world.add(
        pod("peer", 1, limits={"cpu": 1}, node="n", priority=5), pod("p", 2, limits={"cpu": 4}, priority=5)
    )
    assert (world.run(), world.evicted) == ({}, [])
    assert (
        "preemption: 0/1 nodes are available: 1 node(s) would exceed the cpu limit ratio"
        in world.waits["p"].message
    )


def test_preemption_frees_a_shared_counter_and_the_nomination_keeps_it():
    world = World(
        policy(clusterResources={LICENCE: 1}),
        node("a"),
        node("b"),
        pod("low", requests={LICENCE: 1}, node="a"),
    )
    world.add(pod("p", requests={LICENCE: 1}, priority=5)).run()
    assert world.evicted == ["low"]
    assert world.remove("low").feasible(pod("rival", requests={LICENCE: 1})) == set()
    assert world.run() == {"p": "a"}


def test_a_lowered_limit_makes_room_only_once_the_kubelet_has_applied_it():
    def resized(actual):
        status = {"containerStatuses": [{"name": "main", "resources": {"limits": {"memory": actual}}}]}
        return pod("old", memory="1G", limits={"memory": "2G"}, node="n", status=status)

    world = World(
        policy(nodePools=[{"maxLimitRatio": {"memory": 1}}]), node("n", memory="16G"), resized("16G")
    )
    assert world.add(pod("new", memory="1G", limits={"memory": "8G"})).run() == {}
    assert world.add(resized("2G")).run() == {"new": "n"}
