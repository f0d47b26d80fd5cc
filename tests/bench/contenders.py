"""The programs that are measured. Each takes the same pods, whose schedulerName is `loadline`."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from scheduler.sandbox.workspace import Process
from tests.bench.loop_lag import longest_pause
from tests.bench.mixed_cluster import NEVER_FITS
from tests.bench.workloads import EVERY_RULE
from tests.support import objects
from tests.support.loadline import Loadline

PROGRAMS = ("loadline", "round-robin", "kube-scheduler")


@dataclass(frozen=True)
class Running:
    process: Process
    loadline: Loadline | None = None

    def longest_pause(self):
        """Only Loadline has one loop that everything waits on."""
        return self.loadline and longest_pause(self.loadline)

    def stop(self):
        self.process.popen.terminate()
        self.process.popen.wait()


@dataclass(frozen=True)
class Contender:
    program: str
    start: Callable
    """Takes a control plane and the command that runs Loadline, and returns a `Running`."""
    variant: str = ""
    schedules: bool = True
    """Whether it minds fit, takes pods that come later, and writes events."""

    def __str__(self):
        return f"{self.program}, {self.variant}" if self.variant else self.program


def _loadline(variant="", policy=None):
    def start(plane, command):
        flags = []
        if policy:
            (plane.folder / "policy.json").write_text(json.dumps(policy))
            flags = ["--policy", plane.folder / "policy.json"]
        loadline = Loadline(plane.workspace, plane.kubeconfig, *flags, command=command)
        return Running(loadline.process, loadline)

    return Contender("loadline", start, variant)


def _kube_scheduler(variant="", **config):
    def start(plane, _):
        return Running(plane.start_kube_scheduler({"profiles": [{"schedulerName": "loadline"}], **config}))

    return Contender("kube-scheduler", start, variant)


def _round_robin(variant="", victims=0):
    def start(plane, _):
        script = Path(__file__).with_name("round_robin.py")
        command = [sys.executable, "-P", script, plane.url, plane.ca_file, NEVER_FITS, str(victims)]
        return Running(plane.workspace.start("round-robin", command, env={"TOKEN": plane.token}))

    return Contender("round-robin", start, variant, schedules=False)


LOADLINE = _loadline()
LOADLINE_EVERY_RULE = _loadline("every rule", EVERY_RULE)
LOADLINE_PACKING = _loadline("LeastFragmentation", objects.policy(strategy="LeastFragmentation"))
KUBE_SCHEDULER = _kube_scheduler()
KUBE_SCHEDULER_EVERY_NODE = _kube_scheduler("every node", percentageOfNodesToScore=100)
ROUND_ROBIN = _round_robin()
ROUND_ROBIN_EVICTING = _round_robin("evicting", victims=3)
