"""The clusters that the benchmarks schedule. Every size is a full-scale figure."""

import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from tests.bench import helm
from tests.support import objects
from tests.support.objects import HOSTNAME, ZONE

GPU = "nvidia.com/gpu"
LICENCE = "example.com/license"
ZONES = 3
GANGS = 5
# kube-scheduler matches each victim with every budget of its namespace: 1,000 there cost it seconds a pod.
_BUDGETS_PER_NAMESPACE = 20
APP = {"app": "bench"}


def node_name(number):
    return f"node-{number:05}"


def general_node(number):
    return objects.node(node_name(number), "4", "32Gi", labels={ZONE: f"zone-{number % ZONES}"})


def gpu_node(number):
    return objects.node(node_name(number), "96", "768Gi", resources={GPU: 8})


def small_pod(number, _count=None, **fields):
    return objects.pod(f"pod-{number:05}", "100m", "500Mi", **fields)


def _nothing(*_):
    return []


@dataclass(frozen=True)
class Workload:
    name: str
    pod: Callable = small_pod
    """Makes a waiting pod from its number and the count of them."""
    pods: int = 5000
    node: Callable = general_node
    nodes: int = 5000
    surroundings: Callable = _nothing
    """Makes, from the count of nodes, the objects that exist before the waiting pods."""
    placed_per_node: int = 0
    violations: Callable = _nothing
    """Names what is wrong with the nodes that the waiting pods ended on."""
    first_written: str = "pods"
    """The clock starts at the first write to this resource."""
    prepare: Callable = _nothing
    """Is given the control plane once the waiting pods exist, before any contender."""
    misallocations: Callable = _nothing
    """Names, from the API and the bound pods, what is wrong with their claims."""


def _distinct_pod(number, _):
    return objects.pod(f"pod-{number:05}", f"{50 + number % 100}m", f"{450 + number // 100}Mi")


def _spread_pod(number, _):
    constraint = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": APP},
    }
    return small_pod(number, labels=APP, topologySpreadConstraints=[constraint])


def _skewed_zones(nodes):
    zones = Counter(node["metadata"]["labels"][ZONE] for node in nodes)
    counts = [zones[f"zone-{number}"] for number in range(ZONES)]
    return [f"the zones hold {counts} pods"] if max(counts) - min(counts) > 1 else []


def _solitary_pod(number, _):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": APP}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return small_pod(number, labels=APP, affinity=affinity)


def _shared_hosts(nodes):
    hosts = Counter(node["metadata"]["name"] for node in nodes)
    return [f"{name} holds {count} pods that repel each other" for name, count in hosts.items() if count > 1]


def _release_pod(number, _):
    own = helm.selector_labels("web", f"release-{number}", "server")
    affinity = helm.anti_affinity(own, required=False)
    return small_pod(number, labels=own | helm.common_labels("web"), affinity=affinity)


def _preemptor(number, _):
    return objects.pod(f"pod-{number:05}", "3", "500Mi", priorityClassName="high")


def _victim(number, **fields):
    """Four fill a node, and a preemptor needs the room of three. They need no kubelet to go."""
    node = node_name(number // 4)
    return objects.pod(
        f"victim-{number:05}", "900m", "500Mi", node=node, terminationGracePeriodSeconds=0, **fields
    )


def _victims(nodes):
    return [objects.priority_class("high", 1000), *map(_victim, range(4 * nodes))]


def _guarded_victims(nodes):
    """Workloads of four scattered pods, each with a budget that allows 0, 1, 2 or 4 evictions."""
    chance = random.Random(0)
    yield objects.priority_class("high", 1000)
    yield from (objects.namespace(f"team-{n}") for n in range(1 + nodes // _BUDGETS_PER_NAMESPACE))
    places = iter(chance.sample(range(4 * nodes), 4 * nodes))
    for number in range(nodes):
        namespace, release = f"team-{number // _BUDGETS_PER_NAMESPACE}", f"release-{number}"
        own = helm.selector_labels("web", release, "server")
        [allowed] = chance.choices([0, 1, 2, 4], weights=[2, 3, 3, 2])
        yield objects.disruption_budget(release, allowed, own, namespace)
        for _ in range(4):
            yield _victim(next(places), namespace=namespace, labels=own | helm.common_labels("web"))


def _limited_pod(number, _):
    return small_pod(number, requests={LICENCE: 1}, limits={"cpu": "500m", "memory": "1Gi"})


def _daemon_sets(_):
    return [
        {
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": {"name": name},
            "spec": {
                "selector": {"matchLabels": {"app": name}},
                "template": {
                    "metadata": {"labels": {"app": name}},
                    "spec": {"containers": [objects.container(name, "50m", "100Mi")]},
                },
            },
        }
        for name in ("proxy", "log-shipper")
    ]


def _gpu_pod(number, _):
    chance = random.Random(number)
    gpus = chance.choices([0, 1, 2, 4, 8], weights=[15, 55, 15, 10, 5])[0]
    cpu = chance.choice([2, 4, 8, 12]) * max(gpus, 1)
    return objects.pod(f"pod-{number:05}", cpu, f"{4 * cpu}Gi", requests={GPU: gpus or None})


def _gang_pod(number, count):
    labels = {
        "pod-group.scheduling.sigs.k8s.io/name": f"gang-{number % GANGS}",
        "pod-group.scheduling.sigs.k8s.io/min-available": str(count // GANGS),
    }
    return small_pod(number, labels=labels)


IDENTICAL = Workload("identical")
DISTINCT = Workload("distinct", _distinct_pod)
SPREAD = Workload("spread", _spread_pod, violations=_skewed_zones)
ANTI_AFFINITY = Workload("anti-affinity", _solitary_pod, pods=3000, violations=_shared_hosts)
PREEMPTION = Workload("preemption", _preemptor, pods=500, nodes=1000, surroundings=_victims)
GUARDED = Workload("preemption-budgets", _preemptor, pods=500, nodes=1000, surroundings=_guarded_victims)
HELM = Workload("helm", _release_pod)
LIMITED = Workload("limited", _limited_pod, surroundings=_daemon_sets)
GPUS = Workload("gpus", _gpu_pod, node=gpu_node)
GANG = Workload("gangs", _gang_pod)
FEW = Workload("few", pods=1000)
EMPTY = Workload("empty", pods=0)
LARGEST = Workload("largest", pods=100, placed_per_node=30)
TENTH = Workload("tenth", pods=100, nodes=500, placed_per_node=30)

EVERY_RULE = objects.policy(
    limitRiskWeight=2,
    reserveForDaemonSets=True,
    requireCPUHardcap=True,
    nodePools=[
        {
            "name": f"zone-{number}",
            "nodeSelector": {"matchLabels": {ZONE: f"zone-{number}"}},
            "podsPerCore": 10,
            "reserved": {"cpu": "100m", "memory": "1Gi"},
            "maxLimitRatio": {"cpu": 4, "memory": 1.2},
            "missingLimits": "Refuse",
        }
        for number in range(ZONES)
    ],
    clusterResources={LICENCE: 1_000_000},
    budgets=[{"name": "all", "requests": {"cpu": "10000", "memory": "100Ti"}}],
)
