"""The programs that are measured. Each takes the same pods, whose schedulerName is `loadline`."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.bench.workloads import EVERY_RULE
from tests.support import objects
from tests.support.loadline import Loadline

PROGRAMS = ("loadline", "round-robin", "kube-scheduler")


@dataclass(frozen=True)
class Contender:
    program: str
    start: Callable
    """Takes a control plane and the command that runs Loadline, and returns the process."""
    variant: str = ""
    writes_events: bool = True

    def __str__(self):
        return f"{self.program}, {self.variant}" if self.variant else self.program


def _loadline(variant="", policy=None):
    def start(plane, command):
        flags = []
        if policy:
            (plane.folder / "policy.json").write_text(json.dumps(policy))
            flags = ["--policy", plane.folder / "policy.json"]
        return Loadline(plane.workspace, plane.kubeconfig, *flags, command=command).process

    return Contender("loadline", start, variant)


def _kube_scheduler(variant="", **config):
    def start(plane, _):
        return plane.start_kube_scheduler({"profiles": [{"schedulerName": "loadline"}], **config})

    return Contender("kube-scheduler", start, variant)


def _start_round_robin(plane, _):
    command = [sys.executable, "-P", Path(__file__).with_name("round_robin.py"), plane.url, plane.ca_file]
    return plane.workspace.start("round-robin", command, env={"TOKEN": plane.token})


LOADLINE = _loadline()
LOADLINE_EVERY_RULE = _loadline("every rule", EVERY_RULE)
LOADLINE_PACKING = _loadline("LeastFragmentation", objects.policy(strategy="LeastFragmentation"))
KUBE_SCHEDULER = _kube_scheduler()
KUBE_SCHEDULER_EVERY_NODE = _kube_scheduler("every node", percentageOfNodesToScore=100)
ROUND_ROBIN = Contender("round-robin", _start_round_robin, writes_events=False)
