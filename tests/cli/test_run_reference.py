"""docs/operations.md names exactly the flags and the metrics that exist."""

import re
from pathlib import Path

from scheduler.cli.commands.run.command import command

REFERENCE = (Path(__file__).parents[2] / "docs/operations.md").read_text()


def first_column(pattern):
    cells = " ".join(re.findall(r"^\| ([^|]+) \|", REFERENCE, re.MULTILINE))
    return set(re.findall(f"`({pattern})`", cells))


def test_every_flag_is_listed():
    assert first_column("--[a-z-]+") == {flag for option in command.params for flag in option.opts}


def test_every_metric_is_listed(cluster, loadline):
    with_guard = loadline(f"--admission-listen=127.0.0.1:{cluster.plane.workspace.reserve_port()}")
    exposition = with_guard.request("GET", "/metrics").data.decode()
    served = set(re.findall(r"^# TYPE (?!process_|python_)(\w+)", exposition, re.MULTILINE))
    assert first_column("[a-z]+_[a-z_]+") == served
