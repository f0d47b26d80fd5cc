"""A function that runs in a copy of the process."""

import asyncio
import os
import signal
import socket

import psutil
import pytest

from scheduler.controller.forked import CopyFailed, Fork
from tests.support.engine import World
from tests.support.objects import node, pod


def in_copy(function, pods=None, meanwhile=lambda: None):
    async def main():
        fork = Fork(function, {} if pods is None else pods)
        meanwhile()
        return await fork.result()

    return asyncio.run(main())


def test_the_copy_sees_things_as_they_were_and_changes_nothing():
    numbers = [1]
    assert in_copy(lambda: numbers.append(2) or numbers, meanwhile=lambda: numbers.append(3)) == [1, 2]
    assert numbers == [1, 3]


def test_a_result_may_be_larger_than_a_pipe():
    assert in_copy(lambda: b"x" * 5_000_000) == b"x" * 5_000_000


def test_a_pod_comes_back_as_its_own_record_unless_it_is_gone():
    world = World(node("n"), *(pod(name, 1, node="n") for name in ("stays", "goes", "remade")))
    records = [world.pod(name) for name in ("stays", "goes", "goes", "remade")]

    def meanwhile():
        world.remove("goes")
        world.remove("remade")
        world.add(pod("remade", 1, node="n"))

    stays, goes, goes_again, remade = in_copy(lambda: records, world.cluster.pods, meanwhile)
    assert stays is world.pod("stays")
    assert goes is goes_again
    assert not goes.placed
    assert not remade.placed


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: lambda: None, "local object"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "ended by signal 9"),
    ],
    ids=["it raises", "its result cannot be sent", "it is killed"],
)
def test_a_failure_names_its_cause(function, cause):
    with pytest.raises(CopyFailed, match=cause):
        in_copy(function)


def test_the_copy_keeps_no_socket_open_and_ends_when_it_is_cancelled():
    before = set(psutil.Process().children())
    ours, theirs = socket.socketpair()

    async def main():
        waiting = asyncio.create_task(Fork(signal.pause, {}).result())
        await asyncio.sleep(0)
        [copy] = set(psutil.Process().children()) - before
        try:
            ours.close()
            theirs.settimeout(30)
            assert theirs.recv(1) == b""
        finally:
            theirs.close()
            waiting.cancel()
        return copy

    assert not asyncio.run(main()).is_running()
