"""The time that `loadline plan` takes on JSON files, and how cheap its mixes of nodes are."""

import json
import random
import resource
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from statistics import mean

from tests.bench.workloads import general_node, small_pod
from tests.support import node_mix
from tests.support.objects import ZONE, node, pod
from tests.support.workloads import stored, workload

_PODS_THAT_FIT_A_NODE = 40


@dataclass(frozen=True)
class PlanTime:
    seconds: float


@dataclass(frozen=True)
class PlanWork:
    cpu_s: float


@dataclass(frozen=True)
class Mixes:
    mean_over_optimum: float
    worst_over_optimum: float
    mean_bound_over_optimum: float


def _saved(folder, name, items):
    file = folder / name
    file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=4))
    return file


def _planned(command, *arguments):
    result = subprocess.run([*command, "plan", *arguments, "-o", "json"], capture_output=True, text=True)
    assert result.returncode in (0, 1) and result.stdout, result.stderr
    return json.loads(result.stdout)


def measure_plan(folder, nodes, pods, command):
    file = _saved(folder, "plan.json", [*map(general_node, range(nodes)), *map(small_pod, range(pods))])
    began = time.monotonic()
    planned = _planned(command, "-f", file)
    seconds = time.monotonic() - began
    placed = Counter(pod["node"] for pod in planned["pods"])
    assert placed.total() == pods and None not in placed, "plan left pods out"
    assert max(placed.values()) <= _PODS_THAT_FIT_A_NODE, "plan overcommitted a node"
    return PlanTime(seconds)


def measure_work(folder, items, flags, command):
    file, before = _saved(folder, "plan.json", items), resource.getrusage(resource.RUSAGE_CHILDREN)
    planned = _planned(command, "-f", file, *flags)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert not flags or all(each["node"] for each in planned["pods"]), "plan left pods out"
    assert not any(each["unplaced"] for each in planned["losses"]), "a loss left pods out"
    return PlanWork(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def deployments(count):
    """Of three replicas, and each of its own size."""
    chance = random.Random(1)
    sizes = [(f"{chance.randint(50, 2000)}m", f"{chance.randint(100, 6000)}Mi") for _ in range(count)]
    return [workload("Deployment", f"app{n}", pod("", *size), replicas=3) for n, size in enumerate(sizes)]


def saved_cluster(nodes):
    """Three zones, and ten running pods on each node that fill half of it."""
    made = [node(f"n{n}", 20, "64Gi", labels={ZONE: "abc"[n % 3]}) for n in range(nodes)]
    pods = (
        pod(f"p{n}", 1, "1Gi", node=f"n{n % nodes}", labels={"app": f"a{n // 10}"}) for n in range(10 * nodes)
    )
    return made + [stored(each, f"ReplicaSet/{each['metadata']['labels']['app']}") for each in pods]


def measure_mixes(folder, instances, command):
    costs, bounds = [], []
    for instance in map(node_mix.instance, range(instances)):
        apps = _saved(folder, "apps.json", instance.workloads())
        planned = _planned(
            command, "-f", apps, "--node-types", _saved(folder, "types.json", instance.node_types())
        )
        added, optimum = planned["addedNodes"], instance.optimum()
        assert instance.cost_if_valid(planned["pods"]) == added["cost"], "plan overcommitted a node"
        assert added["costAtLeast"] <= optimum, "the bound is above the optimum"
        costs.append(added["cost"] / optimum)
        bounds.append(added["costAtLeast"] / optimum)
    return Mixes(mean(costs), max(costs), mean(bounds))
