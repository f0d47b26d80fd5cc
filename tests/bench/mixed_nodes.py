"""The mixed cluster's nodes, and the room that is left on them while it is filled."""

import itertools
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from tests.support import objects
from tests.support.objects import ZONE

GPU = "nvidia.com/gpu"
POOL = "example.com/pool"
ZONES = ("zone-0", "zone-1", "zone-2")
_MAX_PODS = 110
_TRIES = 40
_AMPLE_NODES = 3


class NodeType(NamedTuple):
    pool: str
    cores: int
    gibibytes: int
    gpus: int
    percent: int


TYPES = (
    NodeType("general", 4, 16, 0, 25),
    NodeType("general", 8, 32, 0, 35),
    NodeType("general", 32, 128, 0, 10),
    NodeType("memory", 8, 64, 0, 12),
    NodeType("compute", 16, 48, 0, 14),
    NodeType("gpu", 32, 256, 8, 4),
)


def _node(number, type):
    labels = {
        ZONE: ZONES[number % len(ZONES)],
        POOL: type.pool,
        "topology.kubernetes.io/region": "region-0",
        "node.kubernetes.io/instance-type": f"{type.pool}-{type.cores}",
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
    }
    gpus = {"resources": {GPU: type.gpus}, "taints": [{"key": GPU, "effect": "NoSchedule"}]}
    name, memory = f"node-{number:05}", f"{type.gibibytes}Gi"
    return objects.node(name, type.cores, memory, pods=_MAX_PODS, labels=labels, **gpus if type.gpus else {})


def _needs(component):
    return component.millicores, component.mebibytes, component.extended.get(GPU, 0), 1


def _pool(component):
    return component.spec.get("nodeSelector", {}).get(POOL)


class Nodes:
    """A node is known by its number. Number modulo three is its zone."""

    def __init__(self, count, chance):
        self._chance = chance
        hundred = [type for type in TYPES for _ in range(type.percent)]
        types = [hundred[100 * number // count] for number in range(count)]
        self.objects = [_node(number, type) for number, type in enumerate(types)]
        self.hosts = defaultdict(list)
        """For each component, the node of each of its placed pods."""
        self._spare = [[1000 * type.cores, 1024 * type.gibibytes, type.gpus, _MAX_PODS] for type in types]
        self._millicores = self._spare_millicores = 1000 * sum(type.cores for type in types)
        # A node is listed once for each four cores, so that large nodes draw more pods.
        self._draws = defaultdict(list)
        for number, type in enumerate(types):
            pools = [type.pool] if type.gpus else [type.pool, None]
            for key in itertools.product(pools, [number % len(ZONES), None]):
                self._draws[key] += [number] * (type.cores // 4)

    @property
    def fullness(self):
        """The share of all CPU that is requested."""
        return 1 - self._spare_millicores / self._millicores

    def put(self, component, number):
        self._spare[number] = [a - b for a, b in zip(self._spare[number], _needs(component), strict=True)]
        self._spare_millicores -= component.millicores
        self.hosts[component].append(number)

    def place(self, component):
        """Puts one more pod on a random node that its hard constraints allow, unless none is soon found."""
        hosts, needs, zone = self.hosts[component], _needs(component), None
        if component.spread:
            counts = Counter(number % len(ZONES) for number in hosts)
            zone = min(self._chance.sample(range(len(ZONES)), len(ZONES)), key=counts.__getitem__)
        draws = self._draws[_pool(component), zone]
        for _ in range(_TRIES if draws else 0):
            number = self._chance.choice(draws)
            fits = all(spare >= need for spare, need in zip(self._spare[number], needs, strict=True))
            if fits and not (component.anti_affinity == "required" and number in hosts):
                return self.put(component, number)
        return None

    def with_ample_room(self, components):
        """Those that fit twice on several nodes of every zone, which other pods will hardly all take."""
        spare = np.array(self._spare).T.copy()
        distinct = {key: np.unique(numbers) for key, numbers in self._draws.items() if numbers}

        def is_ample(component):
            fits = (spare >= 2 * np.array(_needs(component))[:, None]).all(axis=0)
            if component.anti_affinity == "required":
                fits[self.hosts[component]] = False
            zones = (distinct.get((_pool(component), zone), []) for zone in range(len(ZONES)))
            return all(fits[numbers].sum() >= _AMPLE_NODES for numbers in zones)

        return list(filter(is_ample, components))
