"""Seeded churn on a small, full cluster, with pods that every kind of rule refuses."""

import itertools

from tests.support.engine import World
from tests.support.objects import (
    HOSTNAME,
    REQUIRED,
    ZONE,
    disruption_budget,
    gang_labels,
    namespace,
    node,
    pod,
    policy,
)

NODES = [f"n{index}" for index in range(5)]
TAINT = {"key": "k", "effect": "NoSchedule"}
POLICIES = [
    {},
    {"preemption": "All"},
    {"nodePools": [{"name": "a", "nodeSelector": {"matchLabels": {ZONE: "a"}}, "reserved": {"cpu": 1}}]},
    {"nodePools": [{"name": "all", "maxLimitRatio": {"cpu": 1.5}}]},
    {"budgets": [{"name": "b", "namespaceSelector": {"matchLabels": {"team": "a"}}, "requests": {"cpu": 9}}]},
]


class History:
    def __init__(self, rng, *, gangs=False):
        self.rng, self.gangs, self._names = rng, gangs, itertools.count()
        self.world = World(
            policy(**rng.choice(POLICIES)),
            namespace("default", {"team": "a"}),
            disruption_budget("x", rng.randrange(2), {"app": "x"}),
            *map(self._node, NODES),
        )
        self._written = {}
        for _ in range(10):
            self._add(self._pod(node=rng.choice(NODES)))

    def step(self):
        rng, world = self.rng, self.world
        some = rng.choice(list(world.cluster.pods.values()) or [None])
        match rng.choice(["pod"] * 4 + ["end"] * 3 + ["node", "no node", "theirs", "change", "victims"]):
            case "pod":
                self._add(*self._gang() if self.gangs and rng.random() < 0.3 else [self._pod()])
            case "theirs":
                self._add(self._pod(node=rng.choice(NODES), scheduler="other"))
            case "end" if some:
                world.remove(some.key)
            case "node":
                world.add(self._node(rng.choice(NODES)))
            case "no node" if rng.random() < 0.3:
                world.remove(rng.choice(NODES), "Node")
            case "change" if some and some.placed and not some.leaving:
                written = self._written[some.name]
                written["spec"]["nodeName"] = world.cluster.node_of(some)
                written["metadata"]["labels"] = written["metadata"]["labels"] | {"app": rng.choice("xyz")}
                written["spec"]["containers"][0]["resources"]["requests"]["cpu"] = rng.choice("12")
                world.add(written)
            case "victims":
                world.finish_evictions()

    def settle(self, run=lambda world: world.run(0)):
        """Decides, and deletes the victims, until no more are chosen. They then have their grace period."""
        while True:
            run(self.world)
            if not (victims := [each.key for each in self.world.cluster.leaving if not each.terminating]):
                return
            self.world.terminate(*victims).now += 1

    def _add(self, *pods):
        self._written |= {each["metadata"]["name"]: each for each in pods}
        self.world.add(*pods)

    def _node(self, name):
        rng = self.rng
        return node(
            name,
            rng.choice([3, 5]),
            "4Gi",
            labels=rng.choice([{}, {ZONE: "a"}, {ZONE: "b"}]),
            taints=rng.choice([[], [], [TAINT]]),
        )

    def _gang(self):
        size, priority = self.rng.choice([2, 3]), self.rng.randrange(4)
        labels = gang_labels(f"g{next(self._names)}", size)
        return [
            pod(f"m{next(self._names)}", self.rng.choice([1, 2]), labels=labels, priority=priority)
            for _ in range(size)
        ]

    def _pod(self, **fields):
        rng = self.rng
        term = {
            "labelSelector": {"matchLabels": {"app": rng.choice("xyz")}},
            "topologyKey": rng.choice([ZONE, HOSTNAME]),
        }
        traits = [
            {"ports": [{"containerPort": 1, "hostPort": 80}]},
            {"topologySpreadConstraints": [term | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]},
            {"affinity": {rng.choice(["podAffinity", "podAntiAffinity"]): {REQUIRED: [term]}}},
            {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}},
            {"nodeSelector": {ZONE: rng.choice("ab")}},
            {"tolerations": [{"operator": "Exists"}]},
            {"preemptionPolicy": "Never"},
            {"limits": {"cpu": 4}},
        ]
        for trait in rng.sample(traits, rng.randrange(3)):
            fields |= trait
        size = rng.choice([1, 1, 2, 3]), rng.choice(["0", "1Gi", "2Gi"])
        return pod(
            f"p{next(self._names)}",
            *size,
            labels={"app": rng.choice("xyz")},
            priority=rng.randrange(3),
            **fields,
        )
