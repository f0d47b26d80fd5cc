"""Keeps a long-running process from growing while its cache does not."""

import asyncio
import ctypes
import gc

_TIDY_SECONDS = 60.0


async def keep_tidy() -> None:
    # Decoding makes many objects and few cycles, so collecting by count would mostly walk live pods.
    gc.set_threshold(50_000, 20, 100)
    # Only glibc has this. Short-lived TLS buffers leave holes in its heap, which stay resident.
    trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: 0)
    while True:
        await asyncio.sleep(_TIDY_SECONDS)
        # Failed calls and closed connections are cycles, but too few to reach that threshold.
        gc.collect()
        trim(ctypes.c_size_t(0))
