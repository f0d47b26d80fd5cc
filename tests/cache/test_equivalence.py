"""After any history, the cache and its counts equal those built afresh from what is left."""

import random

import numpy as np
import pytest

from scheduler.analysis.overview.usage import policy_usage
from scheduler.cache import peers
from scheduler.cache.gangs import MINIMUM_LABEL, NAME_LABEL
from tests.support.engine import World
from tests.support.objects import HOSTNAME, REQUIRED, ZONE, namespace, node, pod, policy

NODES = [f"n{index}" for index in range(12)]
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
POLICY = policy(
    limitRiskWeight=1,
    preemption="All",
    nodePools=[{"name": "a", "nodeSelector": {"matchLabels": {ZONE: "a"}}, "maxLimitRatio": {"cpu": 2}}],
    budgets=[{"name": "b", "namespaceSelector": {"matchLabels": {"team": "a"}}, "requests": {"cpu": 20}}],
)


def random_node(rng, name):
    return node(
        name,
        rng.choice([4, 8]),
        labels=rng.choice([{}, {ZONE: "a"}, {ZONE: "b"}]),
        taints=rng.choice([[], [], [{"key": "k", "effect": rng.choice(["NoSchedule", "PreferNoSchedule"])}]]),
        status={"images": rng.choice([[], [{"names": ["app:1"], "sizeBytes": 2**30}]])},
    )


def random_pod(rng, name, **fields):
    term = {
        "labelSelector": {"matchLabels": {"app": rng.choice("xy")}},
        "topologyKey": rng.choice([ZONE, HOSTNAME]),
    }
    constraints = [
        {},
        {"ports": [{"containerPort": 1, "hostPort": 80}]},
        {
            "topologySpreadConstraints": [
                term | {"whenUnsatisfiable": rng.choice(["DoNotSchedule", "ScheduleAnyway"])}
            ]
        },
        {"affinity": {rng.choice(["podAffinity", "podAntiAffinity"]): {REQUIRED: [term]}}},
        {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 5, "podAffinityTerm": term}]}}},
    ]
    labels = {"app": rng.choice("xy")} | rng.choice([{}, {}, {NAME_LABEL: "g", MINIMUM_LABEL: "3"}])
    memory = rng.choice(["1Gi"] * 9 + ["7Ei"])
    extra = rng.choice(constraints) | fields
    return pod(
        name, rng.choice([1, 2]), memory, limits={"cpu": 3}, labels=labels, priority=rng.randrange(3), **extra
    )


def step(rng, world, truth):
    """One event, applied to the world and to `truth`, which holds the latest of each object."""
    name, host = f"p{rng.randrange(30)}", rng.choice(NODES)
    known = truth.get(name)
    match rng.choice(
        ["node", "node", "no node", "pod", "pod", "remake", "no pod", "decide", "settle", "team", "relist"]
    ):
        case "node":
            truth[host] = random_node(rng, host)
            world.add(truth[host])
        case "no node":
            world.remove(host, "Node")
            truth.pop(host, None)
        case "pod" | "remake" as event:
            same = known and event == "pod"
            metadata = {"uid": known["metadata"]["uid"] if same else str(rng.random())}
            metadata |= rng.choice([{}] * 5 + [{"deletionTimestamp": "2026-01-01T00:00:00Z"}])
            bound_to = (same and known["spec"].get("nodeName")) or rng.choice([None, host])
            status = {"phase": rng.choice(["Running"] * 5 + ["Succeeded"])} if bound_to else None
            truth[name] = random_pod(rng, name, node=bound_to, metadata=metadata, status=status)
            world.add(truth[name])
        case "no pod":
            world.remove(name)
            truth.pop(name, None)
        case "decide":
            world.run()
        case "settle" if known and world.pod(name).assumed:
            if rng.random() < 0.5:
                world.engine.not_bound(world.pod(name), refused=True)
            else:
                known["spec"]["nodeName"] = world.cluster.node_of(world.pod(name))
                world.add(known)
        case "team":
            truth["default"] = namespace("default", {"team": rng.choice("ab")})
            world.add(truth["default"])
        case "relist":
            world.add(*rng.sample(list(truth.values()), len(truth)))


def state(world, probes):
    cluster = world.cluster
    slots = cluster.slots.index
    ledgers = (cluster.nodes.allocatable, cluster.requested, cluster.limits, cluster.scored)
    ledgers += tuple(ledger for _, ledger in sorted(cluster.placed.requests.items()))
    tallies = (cluster.placed.ports, cluster.nodes.images)
    answers = []
    for probe in probes:
        evaluation = world.evaluate(probe)
        totals = (
            evaluation.totals() * evaluation.feasible if evaluation.fits else np.zeros(cluster.slots.size)
        )
        answers.append(
            {
                name: (evaluation.reasons(slot), totals[slot])
                for name, slot in slots.items()
                if slot in cluster.nodes.records
            }
        )
        world.remove("probe")
    return {
        "ledgers": {name: [ledger.amounts(slot) for ledger in ledgers] for name, slot in slots.items()},
        "tallies": [
            {
                key: {cluster.slots.names[slot]: n for slot, n in counts.by_slot.items()}
                for key, counts in tally.items()
            }
            for tally in tallies
        ],
        "gangs": {
            key: (len(gang.waiting), gang.started(2), gang.outcomes(2), dict(gang.minimums))
            for key, gang in cluster.gangs.by_key.items()
        },
        "usage": policy_usage(cluster),
        "answers": answers,
    }


@pytest.mark.parametrize("few_pods", [0, 32], ids=["counts are followed", "counts are made anew"])
@pytest.mark.parametrize("seed", range(40))
def test_incremental_equals_fresh(seed, few_pods, monkeypatch):
    monkeypatch.setattr(peers, "_FEW_PODS", few_pods)
    rng, world, truth = random.Random(seed), World(POLICY), {}
    probes = [random_pod(rng, "probe") for _ in range(8)]
    for _ in range(6):
        for _ in range(50):
            step(rng, world, truth)
        fresh = World(POLICY)
        for name, obj in truth.items():
            if obj["kind"] == "Pod" and world.pod(name).assumed:
                obj = obj | {"spec": obj["spec"] | {"nodeName": world.cluster.node_of(world.pod(name))}}
            fresh.add(obj)
        for held in list(world.cluster.holds):
            world.cluster.release_hold(held)
        assert state(world, probes) == state(fresh, probes)
