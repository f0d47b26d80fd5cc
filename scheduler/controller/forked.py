"""Runs a function in a copy of this process, so that it sees the cache as it is now and holds nothing up."""

import asyncio
import gc
import io
import os
import pickle
import signal
import traceback
from collections.abc import Callable, Mapping
from typing import NoReturn

from scheduler.model.meta import Meta
from scheduler.model.record import PodRecord, unreadable_record

_STANDARD_STREAMS = 3


class CopyFailed(Exception):
    pass


class Fork:
    """It begins at once. A pod in the result is this process's own record of it."""

    def __init__(self, function: Callable[[], object], pods: Mapping[str, PodRecord]) -> None:
        self._pods = pods
        reading, writing = os.pipe()
        self._pipe = os.fdopen(reading, "rb")
        try:
            self._pid = os.fork()
            if not self._pid:
                _serve(function, writing)
        except OSError:
            self._pipe.close()
            raise
        finally:
            os.close(writing)

    async def result(self) -> object:
        """If this is cancelled, the copy is ended."""
        loop, stream = asyncio.get_running_loop(), asyncio.StreamReader()
        try:
            transport, _ = await loop.connect_read_pipe(
                lambda: asyncio.StreamReaderProtocol(stream), self._pipe
            )
            try:
                answer = await stream.read()
            finally:
                transport.close()
        except BaseException:
            os.kill(self._pid, signal.SIGKILL)
            raise
        finally:
            # Freeing its memory takes a while.
            reaped = loop.run_in_executor(None, os.waitpid, self._pid, 0)
        if status := os.waitstatus_to_exitcode((await reaped)[1]):
            raise CopyFailed(answer.decode() if status == 1 else f"its process was ended by signal {-status}")
        return _Unpickler(io.BytesIO(answer), self._pods).load()


def _serve(function: Callable[[], object], pipe: int) -> NoReturn:
    status = 1
    try:
        # A collection would write to every object, and so copy all the memory.
        gc.disable()
        signal.set_wakeup_fd(-1)
        # A socket that stayed open here would outlive its closing over there.
        os.closerange(_STANDARD_STREAMS, pipe)
        os.closerange(pipe + 1, os.sysconf("SC_OPEN_MAX"))
        answer = io.BytesIO()
        try:
            _Pickler(answer).dump(function())
            status = 0
        except Exception:
            answer = io.BytesIO(traceback.format_exc().encode())
        with open(pipe, "wb") as stream:
            stream.write(answer.getvalue())
    finally:
        os._exit(status)


class _Pickler(pickle.Pickler):
    def persistent_id(self, obj: object) -> tuple[str, str] | None:
        return (obj.key, obj.uid) if isinstance(obj, PodRecord) else None


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, pods: Mapping[str, PodRecord]) -> None:
        super().__init__(file)
        self._pods, self._gone = pods, dict[tuple[str, str], PodRecord]()

    def persistent_load(self, pid: tuple[str, str]) -> PodRecord:
        key, uid = pid
        if (pod := self._pods.get(key)) and pod.uid == uid:
            return pod
        # It is on no node and in no queue, as its own record is by now.
        if pid not in self._gone:
            self._gone[pid] = unreadable_record(Meta(uid=uid), "", "", "it was deleted")
        return self._gone[pid]
