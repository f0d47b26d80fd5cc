"""The wall time of `loadline plan` on a JSON file."""

import json
import subprocess
import time
from collections import Counter
from dataclasses import dataclass

from tests.bench.workloads import general_node, small_pod

_PODS_THAT_FIT_A_NODE = 40


@dataclass(frozen=True)
class PlanTime:
    seconds: float


def measure_plan(folder, nodes, pods, command):
    items = [*map(general_node, range(nodes)), *map(small_pod, range(pods))]
    file = folder / "plan.json"
    file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=4))
    began = time.monotonic()
    result = subprocess.run([*command, "plan", "-f", file, "-o", "json"], capture_output=True, text=True)
    seconds = time.monotonic() - began
    assert result.returncode == 0, f"plan exited with status {result.returncode}: {result.stderr}"
    placed = Counter(pod["node"] for pod in json.loads(result.stdout)["pods"])
    assert placed.total() == pods and None not in placed, "plan left pods out"
    assert max(placed.values()) <= _PODS_THAT_FIT_A_NODE, "plan overcommitted a node"
    return PlanTime(seconds)
