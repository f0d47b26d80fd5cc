"""Garbage goes, and no routine collection walks more objects as the heap grows."""

import asyncio
import gc
import sys
import weakref

import pytest

from scheduler.controller import memory
from tests.support.waiting import wait_until


class Connection:
    def __init__(self):
        self.itself = self


@pytest.fixture(autouse=True)
def walked():
    """How many objects each collection looked at. None runs unasked, and pytest's own are left out."""
    counts = []

    def count(phase, _):
        if phase == "start":
            counts.append(len(gc.get_objects()))

    gc.collect()
    gc.freeze()
    gc.disable()
    gc.callbacks.append(count)
    yield counts
    gc.callbacks.remove(count)
    gc.enable()
    gc.unfreeze()


def test_a_cycle_that_has_grown_old_is_freed(monkeypatch):
    monkeypatch.setattr(memory, "_TIDY_SECONDS", 0.01)
    monkeypatch.setattr(gc, "set_threshold", lambda *_: None)
    connection = Connection()
    gc.collect()
    alive = weakref.ref(connection)
    del connection

    async def tidy_until_freed():
        tidying = asyncio.create_task(memory.keep_tidy())
        await asyncio.to_thread(wait_until, lambda: alive() is None)
        assert not tidying.done()

    assert alive() is not None
    asyncio.run(tidy_until_freed())


@pytest.mark.parametrize("rounds", [4, 40])
def test_no_collection_grows_with_the_heap_or_with_its_churn(monkeypatch, walked, rounds):
    monkeypatch.setattr(memory, "_MOST_UNFROZEN", 1000)
    freezer, heap = memory.Freezer(), {}
    for number in [*range(rounds)] * 3:
        heap[number] = [[] for _ in range(600)]
        freezer.look()
    assert len(walked) >= rounds
    assert max(walked) < 2000


def test_survivors_are_frozen_while_the_process_works(monkeypatch):
    monkeypatch.setattr(memory, "_MOST_UNFROZEN", 1000)
    monkeypatch.setattr(gc, "set_threshold", lambda *_: None)

    async def pile_up_twice():
        tidying, heap = asyncio.create_task(memory.keep_tidy()), []
        for _ in range(2):
            heap.append([[] for _ in range(5000)])
            async with asyncio.timeout(60):
                while len(gc.get_objects()) > 1000:
                    await asyncio.sleep(0)
        assert not tidying.done()

    asyncio.run(pile_up_twice())


def test_cycles_that_die_frozen_are_freed_once_they_add_up(monkeypatch):
    monkeypatch.setattr(memory, "_MOST_UNFROZEN", 0)
    monkeypatch.setattr(memory, "_FREEZES_PER_CHECK", 2)
    freezer, connection = memory.Freezer(), Connection()
    alive = weakref.ref(connection)
    freezer.look()
    del connection
    for _ in range(5):
        freezer.look()
    assert alive() is not None, "it thawed with nothing to gain"

    heavy = Connection()
    heavy.buffers = [object() for _ in range(sys.getallocatedblocks() // 5)]
    freezer.look()
    del heavy
    freezer.look()
    assert alive() is None
