"""Seeded choices of nodes that are small enough to solve exactly, and their exact answers."""

import random
from typing import NamedTuple

import numpy as np

from tests.support.objects import node, pod
from tests.support.workloads import workload

GPU = "example.com/gpu"
# Cores, GiB and GPUs.
_MACHINES = [(2, 8, 0), (4, 8, 0), (4, 32, 0), (8, 16, 0), (8, 64, 0), (16, 32, 0), (16, 128, 0), (32, 64, 0)]
_LARGEST = (16, 64, 4)


class Instance(NamedTuple):
    machines: list
    prices: list
    sizes: list
    """Millicores, MiB and GPUs."""
    replicas: list

    def node_types(self):
        types = []
        for index, ((cpu, memory, gpus), price) in enumerate(zip(self.machines, self.prices, strict=True)):
            types.append(node(f"type-{index}", cpu, f"{memory}Gi", resources={GPU: gpus or None}))
            types[-1]["metadata"]["annotations"] = {"loadline.dev/price": str(price)}
        return types

    def workloads(self):
        return [
            workload(
                "Deployment",
                f"app{index}",
                pod("", f"{cpu}m", f"{memory}Mi", requests={GPU: gpus or None}),
                replicas=replicas,
            )
            for index, ((cpu, memory, gpus), replicas) in enumerate(
                zip(self.sizes, self.replicas, strict=True)
            )
        ]

    def cost_if_valid(self, pods):
        """Of the nodes that a plan's pods are on, or None if one is too full."""
        loads = {}
        for each in pods:
            size = self.sizes[int(each["workload"].removeprefix("Deployment/app"))]
            loads[each["node"]] = loads.get(each["node"], 0) + np.array(size)
        types = {name: int(name.split("-")[1]) for name in loads}
        fits = all(
            (loads[name] <= np.multiply(self.machines[types[name]], (1000, 1024, 1))).all() for name in loads
        )
        return sum(self.prices[each] for each in types.values()) if fits else None

    def optimum(self):
        """The cheapest way to hold each collection of the pods, worked out from the smaller collections."""
        shape = [each + 1 for each in self.replicas]
        collections = np.indices(shape).reshape(len(shape), -1).T
        needs, one_node = collections @ np.array(self.sizes), np.full(len(collections), np.inf)
        for (cpu, memory, gpus), price in zip(self.machines, self.prices, strict=True):
            fits = (needs <= (cpu * 1000, memory * 1024, gpus)).all(axis=1)
            one_node[fits] = np.minimum(one_node[fits], price)
        loads = np.isfinite(one_node).nonzero()[0][1:]
        loaded, best = collections[loads], np.zeros(len(collections))
        for index in range(1, len(collections)):
            within = loads[(loaded <= collections[index]).all(axis=1)]
            best[index] = (one_node[within] + best[index - within]).min()
        return best[-1]


def instance(seed):
    """Up to 12 pods that all differ, or up to 40 of a few sizes, and 3 to 6 types."""
    chance = random.Random(seed)
    machines = [*chance.sample(_MACHINES, chance.randint(2, 5)), _LARGEST]
    prices = [
        round((30 * cpu + 4 * memory + 300 * gpus) * chance.uniform(0.8, 1.2))
        for cpu, memory, gpus in machines
    ]
    kinds, most = chance.choice([(12, 1), (7, 3), (5, 6), (4, 10)])
    sizes = [
        (
            chance.randint(1, chance.choice([20, 60])) * 100,
            chance.randint(1, 48) * 256,
            chance.choice([0] * 7 + [1]),
        )
        for _ in range(kinds)
    ]
    return Instance(machines, prices, sizes, [chance.randint((most + 1) // 2, most) for _ in sizes])
