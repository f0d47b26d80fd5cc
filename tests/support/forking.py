"""Starts `python -m scheduler` by forking a process that has done its first imports.

They are most of what a start costs. Whatever Loadline loads late, such as kopf, is still imported in each
process, and the interpreter exits as usual.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from itertools import count, cycle
from pathlib import Path

from scheduler.sandbox.workspace import Process


class Forker:
    def __init__(self, workspace):
        """Two servers take turns, so that replicas hash strings differently, as real ones do."""
        self._numbers, servers = count(), []
        for name in ("first", "second"):
            address = str(workspace.folder / name)
            script = Path(__file__).with_name("fork_server.py")
            servers.append((address, workspace.start(name, [sys.executable, "-P", script, address])))
        for _, server in servers:
            server.wait_for(lambda server=server: "Listening" in server.log(), "listen")
        self._addresses = cycle(address for address, _ in servers)

    def start(self, name, arguments, log_folder):
        log_file = log_folder / f"{name}-forked-{next(self._numbers)}.log"
        log_file.touch()
        order = {"arguments": arguments, "log": str(log_file), "env": dict(os.environ), "cwd": os.getcwd()}
        return Process(name, _Forked(next(self._addresses), order), log_file)


class _Forked:
    """What tests use of a Popen. The server sends the process's id, and later its exit status."""

    def __init__(self, address, order):
        self.returncode = None
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(address)
            connection.sendall(json.dumps(order).encode() + b"\n")
            self._replies = connection.makefile("rb", buffering=0)
        self.pid = int(self._replies.readline())

    def poll(self, patience=0):
        if self.returncode is None:
            replies = select.poll()
            replies.register(self._replies, select.POLLIN)
            if replies.poll(patience and patience * 1000):
                with self._replies:
                    self.returncode = int(self._replies.readline())
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired("loadline", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
