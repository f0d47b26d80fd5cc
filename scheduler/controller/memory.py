"""Keeps a long-running process from growing while its cache does not, in short pauses.

A collection of the largest cluster's objects takes half a second. So those that survive one are frozen as
they pile up, and no later one walks them. Counting references still frees them. What escapes is a cycle that
was alive when it was frozen, such as one of kopf's connections, and a rare thaw sees to those.
"""

import asyncio
import ctypes
import gc
import sys
import time

_TIDY_SECONDS = 60.0
_LOOK_SECONDS = 0.05
# Too little work to make many objects. An idle process is spared the counting.
_LOOK_AFTER_CPU_SECONDS = 0.025
_MOST_UNFROZEN = 10_000
# About twice as many as the largest cluster's first list takes.
_FREEZES_PER_CHECK = 200
_GROWTH_TO_THAW = 1.1


def _count_unfrozen() -> int:
    """The collector's own count would not do: each frozen object that is freed hides a new one from it."""
    # In one step, since a thread that is building a tuple fails if it runs while the list holds that tuple.
    return next(map(len, iter(gc.get_objects, None)))


class Freezer:
    def __init__(self) -> None:
        self._freezes = 0
        self._settled_blocks = 0

    def look(self) -> None:
        if _count_unfrozen() < _MOST_UNFROZEN:
            return
        self._freezes += 1
        checking = self._freezes % _FREEZES_PER_CHECK == 0
        thawing = checking and 0 < self._settled_blocks * _GROWTH_TO_THAW < sys.getallocatedblocks()
        if thawing:
            gc.unfreeze()
        gc.collect()
        gc.freeze()
        if thawing or (checking and not self._settled_blocks):
            self._settled_blocks = sys.getallocatedblocks()


async def keep_tidy() -> None:
    # Decoding makes many objects and few cycles, so collecting by count would mostly walk live pods.
    gc.set_threshold(50_000, 20, 100)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_freeze_survivors())
        tasks.create_task(_free_garbage())


async def _freeze_survivors() -> None:
    freezer, looked = Freezer(), 0.0
    while True:
        if time.process_time() - looked > _LOOK_AFTER_CPU_SECONDS:
            freezer.look()
            looked = time.process_time()
        await asyncio.sleep(_LOOK_SECONDS)


async def _free_garbage() -> None:
    # Only glibc has this. Short-lived TLS buffers leave holes in its heap, which stay resident.
    trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: 0)
    while True:
        await asyncio.sleep(_TIDY_SECONDS)
        # Failed calls and closed connections are cycles, but too few to set off a collection.
        gc.collect()
        await asyncio.sleep(0)
        trim(ctypes.c_size_t(0))
