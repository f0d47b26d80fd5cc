"""The strategy LeastFragmentation. tests/bench/packing.py measures it on a real trace."""

import random

import pytest

from scheduler.rules.policy import fragmentation
from scheduler.rules.registry import DEFAULT_PROFILE
from scheduler.rules.rule import MAX_SCORE
from tests.support.engine import World
from tests.support.objects import node, pod, policy

GPU = "nvidia.com/gpu"
FPGA = "example.com/fpga"
PACKING = policy(strategy="LeastFragmentation")
TAINT = {"key": "team", "effect": "NoSchedule"}


def gpu_node(name, gpus, cpu=32, **fields):
    return node(name, cpu, "256Gi", resources={GPU: gpus}, **fields)


def gpu_pod(name, gpus, cpu=4, **fields):
    return pod(name, cpu, "1Gi", requests={GPU: gpus or None}, **fields)


# The nodes, other pods, the pod to place, and where it goes.
CASES = {
    "a small pod leaves a whole node to a large one": (
        [gpu_node("used", 8), gpu_node("whole", 8)],
        [gpu_pod("running", 1, node="used"), gpu_pod("large", 8)],
        gpu_pod("new", 1),
        "used",
    ),
    "a pod with no GPU takes CPU where no GPU needs it": (
        [gpu_node("tight", 1, cpu=64), gpu_node("loose", 2, cpu=100)],
        [gpu_pod("hungry", 1, cpu=60)],
        gpu_pod("new", 0, cpu=8),
        "loose",
    ),
    "a pod with no GPU prefers a node with none": (
        [node("plain", 8), gpu_node("roomy", 8, cpu=96)],
        [gpu_pod("other", 1)],
        gpu_pod("new", 0),
        "plain",
    ),
    "a GPU that nobody else could use goes first": (
        [gpu_node("starved", 4, cpu=8), gpu_node("fed", 2, cpu=64)],
        [gpu_pod("hungry", 1, cpu=16)],
        gpu_pod("new", 1, cpu=1),
        "starved",
    ),
    "CPU is kept for all of a node's GPUs, not just the next": (
        [gpu_node("many", 8, cpu=64), gpu_node("few", 2, cpu=32)],
        [gpu_pod("other", 1, cpu=8)],
        gpu_pod("new", 0, cpu=8),
        "few",
    ),
    "a pod that takes any model avoids the one in short supply": (
        [gpu_node("rare", 2, labels={"model": "a"}), gpu_node("ample", 16, cpu=96, labels={"model": "b"})],
        [gpu_pod(f"wants-{model}-{n}", 1, nodeSelector={"model": model}) for n, model in enumerate("aabbb")],
        gpu_pod("new", 1),
        "ample",
    ),
    "a pod that tolerates a taint leaves the other node to those that do not": (
        [gpu_node("tainted", 4, taints=[TAINT]), gpu_node("open", 2)],
        [gpu_pod("other", 1)],
        gpu_pod("new", 1, tolerations=[{"operator": "Exists"}]),
        "tainted",
    ),
    "an equal loss goes to the node with fewest free": (
        [gpu_node("eight", 8, cpu=96), gpu_node("two", 2)],
        [],
        gpu_pod("new", 1),
        "two",
    ),
    "one counted resource is not stranded for the sake of another": (
        [node("both", 8, resources={GPU: 1, FPGA: 1}), gpu_node("gpus", 4)],
        [pod("encoder", 6, requests={FPGA: 1})],
        gpu_pod("new", 1),
        "gpus",
    ),
    "a pod too large for any node changes nothing": (
        [gpu_node("eight", 8, cpu=96), gpu_node("two", 2)],
        [pod("absurd", 1, "50E", requests={GPU: "50E"})],
        gpu_pod("new", 1),
        "two",
    ),
    "a soft taint only breaks ties": (
        [gpu_node("eight", 8), gpu_node("two", 2, taints=[TAINT | {"effect": "PreferNoSchedule"}])],
        [],
        gpu_pod("new", 1),
        "two",
    ),
}


@pytest.mark.parametrize(("nodes", "others", "new", "expected"), CASES.values(), ids=CASES)
def test_the_node_chosen(nodes, others, new, expected):
    world = World(PACKING, *nodes, *others, new)
    [decision] = world.engine.decide_pod(world.pod("new"))
    assert decision.node == expected


@pytest.mark.parametrize(
    ("chosen", "new"),
    [
        (policy(), gpu_pod("new", 1)),
        (policy(strategy="Pack"), gpu_pod("new", 1)),
        (PACKING, gpu_pod("new", 0)),
        (policy(strategy="LeastFragmentation", clusterResources={GPU: 5}), gpu_pod("new", 1)),
    ],
    ids=["Spread", "Pack", "no pod asks for one", "the resource belongs to no node"],
)
def test_the_score_does_not_apply(chosen, new):
    assert "Fragmentation" not in World(chosen, gpu_node("a", 8)).evaluate(new).scores()


@pytest.mark.parametrize("limit_risk", [0, 100])
def test_the_winners_lead_outweighs_every_other_score(limit_risk):
    world = World(policy(strategy="LeastFragmentation", limitRiskWeight=limit_risk))
    scores = world.add(gpu_node("a", 8), gpu_node("b", 2)).scores(gpu_pod("new", 1), "Fragmentation")
    attempt = world.evaluate(gpu_pod("new", 1)).attempt
    weights = [each.weight for each in DEFAULT_PROFILE.scores if each is not fragmentation.SCORE]
    others = sum(each if isinstance(each, int) else each(attempt) for each in weights)
    assert scores["b"] - scores["a"] > MAX_SCORE * others


def random_node(chance, name):
    return gpu_node(
        name, chance.choice([0, 2, 8]), chance.choice([32, 96]), labels={"model": chance.choice("ab")}
    )


def random_pod(chance, name, **fields):
    gpus, selector = chance.choice([0, 1, 1, 1, 2, 4, 8]), chance.choice([{}, {}, {"model": "a"}])
    return gpu_pod(name, gpus, f"{chance.randrange(1000, 24_000)}m", nodeSelector=selector, **fields)


@pytest.mark.parametrize("seed", range(5))
def test_scores_depend_on_the_cluster_and_not_on_its_history(seed):
    chance = random.Random(seed)
    nodes = {f"n{n}": random_node(chance, f"n{n}") for n in range(30)}
    pods = {f"p{n}": random_pod(chance, f"p{n}") for n in range(200)}
    world = World(PACKING, *nodes.values(), *pods.values())
    probe = gpu_pod("probe", 0, cpu=2)
    for name in chance.sample(sorted(pods), 40):
        action = chance.random()
        if action < 0.2:
            del pods[name]
            world.remove(name)
        elif action < 0.3:
            changed = f"n{chance.randrange(40)}"
            nodes[changed] = random_node(chance, changed)
            world.add(nodes[changed])
        else:
            world.engine.decide_pod(world.pod(name))
            pods[name]["spec"]["nodeName"] = world.cluster.node_of(world.pod(name))
        afresh = World(PACKING, *reversed(nodes.values()), *reversed(pods.values()))
        assert world.scores(probe, "Fragmentation") == afresh.scores(probe, "Fragmentation")


def test_it_allocates_more_gpus_than_the_other_strategies():
    def allocated(strategy, seed):
        chance = random.Random(seed)
        nodes = [random_node(chance, f"n{n}") for n in range(150)]
        world = World(policy(strategy=strategy), *nodes, *(random_pod(chance, f"p{n}") for n in range(260)))
        return sum(world.pod(name).demand.requests.get(GPU, 0) for name in world.run())

    ours, *others = (
        sum(allocated(strategy, seed) for seed in range(4))
        for strategy in ("LeastFragmentation", "Spread", "Pack")
    )
    assert ours > max(others)
