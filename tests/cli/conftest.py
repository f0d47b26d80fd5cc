"""Runs the command line in this process."""

import json
import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from click.testing import CliRunner

from scheduler.cli.main import main
from scheduler.sandbox.binaries import program


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """`cli("plan", [obj, ...], "-o", "json")`: a list of objects stands for -f and a file that holds them."""
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    numbers = count()

    def run(*arguments, stdin=None):
        words = []
        for argument in arguments:
            if isinstance(argument, list):
                file = tmp_path / f"input-{next(numbers)}.json"
                file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": argument}))
                words += ["-f", str(file)]
            else:
                words.append(str(argument))
        return CliRunner().invoke(main, words, input=stdin, catch_exceptions=False, prog_name="loadline")

    return run


@pytest.fixture
def shell(module_cluster, tmp_path):
    """Runs a line in bash, with the installed commands and kubectl on the path."""
    folders = [Path(sys.executable).parent, Path(program("kubectl")).parent, os.environ["PATH"]]
    env = os.environ | {
        "PATH": os.pathsep.join(map(str, folders)),
        "KUBECONFIG": str(module_cluster.kubeconfig),
        "KUBECACHEDIR": str(tmp_path / "kubectl-cache"),
    }
    return lambda script: subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)


@pytest.fixture
def saved(tmp_path):
    """The path of a new file that holds some objects."""
    numbers = count()

    def save(objects):
        file = tmp_path / f"saved-{next(numbers)}.json"
        file.write_text(json.dumps(objects))
        return file

    return save


@pytest.fixture
def plan(cli):
    """The JSON of a plan, whose exit status must match it."""

    def run(*arguments):
        result = cli("plan", *arguments, "-o", "json")
        assert result.exit_code in (0, 1), result.stderr
        planned = Plan(json.loads(result.stdout), result.stderr)
        is_no = planned.waiting or any(planned.losses.values()) or planned.stuck
        assert result.exit_code == bool(is_no or ("--strict" in arguments and planned.not_counted))
        assert all(bool(each["message"]) != bool(each["node"]) for each in planned.pods.values())
        return planned

    return run


class Plan:
    def __init__(self, data, stderr):
        self.pods = {each["name"]: each for each in data["pods"]}
        self.nodes = {name: each["node"] for name, each in self.pods.items()}
        self.waiting = [name for name, node in self.nodes.items() if node is None]
        self.added = data["addedNodes"] and data["addedNodes"]["count"]
        self.types = data["addedNodes"] and {
            each["like"]: each["count"] for each in data["addedNodes"]["types"]
        }
        self.losses = {each["lost"]: each["unplaced"] for each in data["losses"]}
        self.stuck = {each["workload"]: each["updated"] for each in data["rollouts"] if not each["finishes"]}
        self.not_counted = [f"{each['kind']}/{each['name']}" for each in data["notCounted"]]
        self.caveats = " ".join(data["caveats"])
        self.data, self.stderr = data, stderr
