"""A temporary folder, ports and processes, none of which outlives the program that made them."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from scheduler.model.errors import UserError

_MEMORY_DISK = Path("/dev/shm")
_MEMORY_DISK_ROOM = 4 << 30


@dataclass
class Process:
    name: str
    popen: subprocess.Popen[bytes]
    log_file: Path

    @property
    def pid(self) -> int:
        return self.popen.pid

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()

    def wait_for(self, ready: Callable[[], object], goal: str, timeout: float = 120) -> None:
        """Polls `ready`, and fails with the end of the log if the process dies or takes too long."""
        deadline = time.monotonic() + timeout
        while not ready():
            if self.popen.poll() is not None:
                raise self.failure(f"exited with status {self.popen.returncode} before it could {goal}")
            if time.monotonic() > deadline:
                raise self.failure(f"did not {goal} within {timeout:g} s")
            time.sleep(0.05)

    def failure(self, what: str) -> UserError:
        return UserError("\n".join([f"{self.name} {what}. Its log ends:", *self.log().splitlines()[-15:]]))


class Workspace:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="loadline-", dir=_fast_disk()))
        self._keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("keeper.py"), self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._processes: list[Process] = []
        self._reservations: list[socket.socket] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def reserve_port(self) -> int:
        """A port on 127.0.0.1 that the kernel hands to nobody else until the workspace closes.

        Linux lets a server with SO_REUSEADDR listen on a port that is bound but not listening.
        """
        reservation = socket.socket()
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        self._reservations.append(reservation)
        return int(reservation.getsockname()[1])

    def start(
        self,
        name: str,
        command: Sequence[str | Path],
        *,
        log_file: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Process:
        log_file = log_file or self.folder / f"{name}-{len(self._processes)}.log"
        with log_file.open("ab") as log:
            popen = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **(env or {})},
                process_group=self._keeper.pid,
            )
        process = Process(name, popen, log_file)
        self._processes.append(process)
        return process

    def close(self) -> None:
        for process in reversed(self._processes):
            process.kill()
        for reservation in self._reservations:
            reservation.close()
        shutil.rmtree(self.folder, ignore_errors=True)
        if self._keeper.returncode is None:
            self._keeper.communicate()


def _fast_disk() -> Path | None:
    """This etcd cannot be told to skip fsync, which costs nothing in memory. Containers have little room."""
    if os.access(_MEMORY_DISK, os.W_OK) and shutil.disk_usage(_MEMORY_DISK).free > _MEMORY_DISK_ROOM:
        return _MEMORY_DISK
    return None
