import json
import subprocess
import sys

SCRIPT = r"""
import logging, sys
from scheduler.telemetry.logs import configure
configure(sys.argv[1], "info")
logging.getLogger("scheduler.x").debug("hidden")
logging.getLogger("library").info("hidden")
logging.getLogger("scheduler.x").info("Bound %s", "a\nforged", extra={"node": "n1", "tries": 2})
"""


def only_line(format):
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT, format], capture_output=True, text=True, check=True
    )
    [line] = result.stderr.splitlines()
    return line


def test_text_is_one_line_with_the_extra_fields():
    assert only_line("text").endswith(r'Z INFO    Bound a\nforged node="n1" tries=2')


def test_json_keeps_the_extra_fields():
    line = json.loads(only_line("json"))
    assert line.pop("time").endswith("Z")
    assert line == {
        "level": "info",
        "logger": "scheduler.x",
        "message": "Bound a\nforged",
        "node": "n1",
        "tries": 2,
    }
