"""Garbage goes even when too little is allocated to set off a collection."""

import asyncio
import gc
import weakref

from scheduler.controller import memory
from tests.support.waiting import wait_until


class Connection:
    def __init__(self):
        self.itself = self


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
