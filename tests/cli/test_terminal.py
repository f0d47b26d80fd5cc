"""What a real process prints to a terminal, and to a pipe."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from tests.support.loadline import LOADLINE
from tests.support.objects import node
from tests.support.workloads import workload

RED = b"\x1b[31m"


@pytest.fixture
def command(tmp_path):
    (tmp_path / "in.json").write_text(json.dumps([node("a"), workload("Deployment", "web", replicas=2000)]))
    return [*LOADLINE, "plan", "-f", tmp_path / "in.json"]


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_progress_and_colour_unless_it_is_declined(command, no_color):
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "NO_COLOR": no_color}
    shown = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env), open(ours, "rb", 0) as screen:
        os.close(theirs)
        # Linux reports the other side's exit as an error.
        with suppress(OSError):
            while chunk := screen.read(4096):
                shown += chunk
    assert b"Placing pods" in shown and b"1,890 of 2,000 pods do not fit." in shown
    assert (RED in shown) == (not no_color)


def test_a_pipe_gets_plain_text_and_may_close_early(command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "-o", "yaml"], **pipes) as process:
        assert process.stdout.readline() == b"pods:\n"
        process.stdout.close()
        assert process.stderr.read() == b""
