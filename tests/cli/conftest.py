"""Runs the command line in this process."""

import json
from itertools import count

import pytest
from click.testing import CliRunner

from scheduler.cli.main import main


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
