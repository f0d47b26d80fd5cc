"""`python -m tests.bench.packing FOLDER`: the share of GPUs allocated on the openb traces."""

import csv
import json
import random
import subprocess
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import click

from tests.bench.workloads import GPU
from tests.support import objects
from tests.support.engine import World
from tests.support.loadline import LOADLINE

BARS = {"default": 99.5, "multigpu30": 99.5, "cpu250": 99.5, "gpuspec33": 88}
STRATEGIES = ("Spread", "Pack", "LeastFragmentation")
MODEL = "example.com/gpu-model"


def _rows(file):
    with file.open(newline="") as lines:
        return list(csv.DictReader(lines))


def _node(row):
    sizes = f"{row['cpu_milli']}m", f"{row['memory_mib']}Mi"
    return objects.node(row["sn"], *sizes, resources={GPU: row["gpu"]}, labels={MODEL: row["model"]})


def _pod(name, row):
    sizes = f"{row['cpu_milli']}m", f"{row['memory_mib']}Mi"
    pod = objects.pod(name, *sizes, requests={GPU: int(row["num_gpu"]) or None})
    if models := row.get("gpu_spec"):
        expression = {"key": MODEL, "operator": "In", "values": models.split("|")}
        required = {"nodeSelectorTerms": [{"matchExpressions": [expression]}]}
        pod["spec"]["affinity"] = {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}
        }
    return pod


def _draw(rows, gpus, seed):
    """Pods at random, with replacement, until they ask for every GPU."""
    chance, drawn = random.Random(seed), {}
    while gpus > 0:
        row = drawn[f"pod-{len(drawn):05}"] = chance.choice(rows)
        gpus -= int(row["num_gpu"])
    return drawn


def _all_waiting(policy, nodes, pods, seed):
    world = World(policy, *nodes, *pods, seed=seed)
    for pod in pods:
        world.engine.decide_pod(world.pod(pod["metadata"]["name"]))
    return [pod.name for pod in world.cluster.pods.values() if pod.placed]


def _one_at_a_time(policy, nodes, pods, seed):
    world = World(policy, *nodes, seed=seed)
    for pod in pods:
        world.add(pod).engine.decide_pod(world.pod(pod["metadata"]["name"]))
    return [pod.name for pod in world.cluster.pods.values() if pod.placed]


def _by_plan(policy, nodes, pods, _):
    with TemporaryDirectory() as folder:
        policy_file, input_file = Path(folder, "policy.json"), Path(folder, "input.json")
        policy_file.write_text(json.dumps(policy))
        input_file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": nodes + pods}))
        command = [*LOADLINE, "plan", "-f", input_file, "--policy", policy_file, "-o", "json"]
        result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode in (0, 1) and result.stdout, result.stderr
    return [pod["name"] for pod in json.loads(result.stdout)["pods"] if pod["node"]]


MODES = {"waiting": _all_waiting, "arriving": _one_at_a_time, "plan": _by_plan}


def allocated_percent(folder, mode, trace, strategy, seed):
    nodes = _rows(folder / "openb_node_list_gpu_node.csv")
    gpus = sum(int(row["gpu"]) for row in nodes)
    drawn = _draw(_rows(folder / f"openb_pod_list_{trace}.csv"), gpus, seed)
    pods = [_pod(name, row) for name, row in drawn.items()]
    placed = MODES[mode](objects.policy(strategy=strategy), list(map(_node, nodes)), pods, seed)
    return 100 * sum(int(drawn[name]["num_gpu"]) for name in placed) / gpus


@click.command(context_settings={"show_default": True})
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seeds", default=5, type=click.IntRange(1))
@click.option("--strategy", "strategies", multiple=True, default=STRATEGIES, type=click.Choice(STRATEGIES))
@click.option(
    "--mode",
    default="waiting",
    type=click.Choice(list(MODES)),
    help="Pods all wait from the start, or arrive one at a time, or `loadline plan` places them.",
)
def main(folder, seeds, strategies, mode):
    """Prints the share of GPUs allocated: the mean over the seeds, and their range."""
    print(f"{'':12}" + "".join(f"{strategy:26}" for strategy in strategies))
    with ProcessPoolExecutor() as pool:
        for trace, bar in BARS.items():
            runs = {
                strategy: pool.map(partial(allocated_percent, folder, mode, trace, strategy), range(seeds))
                for strategy in strategies
            }
            shares = {strategy: list(results) for strategy, results in runs.items()}
            cells = [f"{mean(each):.2f}% ({min(each):.1f} to {max(each):.1f})" for each in shares.values()]
            packed = shares.get("LeastFragmentation")
            verdict = f"{'met' if mean(packed) >= bar else 'MISSED'} (bar {bar}%)" if packed else ""
            print(f"{trace:12}" + "".join(f"{cell:26}" for cell in cells) + verdict, flush=True)


if __name__ == "__main__":
    main()
