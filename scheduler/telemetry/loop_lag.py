"""How long the event loop keeps ready work waiting."""

import asyncio
import time

from prometheus_client import Gauge, Histogram

# A pause reads short by up to this much. A shorter period would cost an idle process more.
_PERIOD = 0.025

_LAG = Histogram(
    "loadline_loop_lag_seconds",
    "How late the event loop ran a timer.",
    buckets=[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10],
)
_LONGEST = Gauge("loadline_loop_lag_max_seconds", "The event loop's longest lag since the first list began.")


async def measure_lag() -> None:
    longest = 0.0
    while True:
        due = time.monotonic() + _PERIOD
        await asyncio.sleep(_PERIOD)
        lag = max(time.monotonic() - due, 0.0)
        _LAG.observe(lag)
        if lag > longest:
            longest = lag
            _LONGEST.set(lag)
