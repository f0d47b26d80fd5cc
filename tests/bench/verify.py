"""Checks the outcome of a run from the API server alone: a fast wrong answer earns no figure."""

from collections import Counter, defaultdict
from functools import cache

from kubernetes.utils import parse_quantity

from tests.bench.workloads import LICENCE

_amount = cache(parse_quantity)


def _pods(api, workload):
    pods = api.list("pods", "default" if workload.placed_per_node else None)
    if workload.placed_per_node:
        # Of all those, only the neighbours of a new pod matter. The server's cache is indexed by node.
        for node in {pod["spec"].get("nodeName") for pod in pods}:
            pods += api.list("pods", "placed", fieldSelector=f"spec.nodeName={node}", resourceVersion="0")
    return pods


def overcommitted(pods, nodes):
    requested = defaultdict(Counter)
    for pod in pods:
        name, node = pod["metadata"]["name"], pod["spec"].get("nodeName")
        assert node in nodes, f"{name} is bound to {node}, which is not a node"
        requested[node]["pods"] += 1
        for container in pod["spec"]["containers"]:
            for resource, quantity in container["resources"]["requests"].items():
                requested[node][resource] += _amount(quantity)
    return [
        f"{node} is overcommitted on {resource}"
        for node, totals in requested.items()
        for resource, total in totals.items()
        if resource != LICENCE and total > _amount(nodes[node]["status"]["allocatable"].get(resource, "0"))
    ]


def verify(api, workload, count):
    """Returns the `count` pods that were waiting."""
    nodes = {node["metadata"]["name"]: node for node in api.list("nodes")}
    pods = _pods(api, workload)
    problems = overcommitted(pods, nodes)
    scheduled = [pod for pod in pods if pod["metadata"]["name"].startswith("pod-")]
    assert len(scheduled) == count, f"{len(scheduled)} of {count} pods are left"
    problems += workload.violations([nodes[pod["spec"]["nodeName"]] for pod in scheduled])
    assert not problems, "; ".join(problems[:5])
    return scheduled
