"""The other end of `Forker`. Its argument is the path of the socket on which to take orders."""

import importlib
import json
import os
import runpy
import signal
import socket
import sys
from pathlib import Path

# Only what `loadline run` always loads before it does anything.
_LOADED = ("scheduler.cli.main", "scheduler.cli.commands.run.running")


def await_order(address):
    """Returns only in a new process, whose parent stays to report its exit status."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        print("Listening", flush=True)
        while True:
            connection, _ = listener.accept()
            if not os.fork():
                break
            connection.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with connection, connection.makefile("rb") as lines:
        order = json.loads(lines.readline())
        if pid := os.fork():
            try:
                connection.sendall(b"%d\n" % pid)
                connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            finally:
                os._exit(0)
    return order


def become_loadline(order):
    with open(order["log"], "ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    os.environ.clear()
    os.environ.update(order["env"])
    os.chdir(order["cwd"])
    sys.argv[1:] = order["arguments"]
    runpy.run_module("scheduler", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[2]))
    for module in _LOADED:
        importlib.import_module(module)
    become_loadline(await_order(sys.argv[1]))
