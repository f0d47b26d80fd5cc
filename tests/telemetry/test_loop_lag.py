"""A pause of the event loop shows in the metrics, and its record outlasts it."""

import asyncio
from types import SimpleNamespace

import pytest
from prometheus_client import REGISTRY

from scheduler.telemetry import loop_lag


def sample(suffix, **labels):
    return REGISTRY.get_sample_value(f"loadline_loop_lag_{suffix}", labels)


def test_each_lag_is_counted_and_the_longest_is_kept(monkeypatch):
    now, lags = 0.0, [0.0, 3.0, 0.2, -0.001]

    async def sleep(seconds):
        nonlocal now
        if not lags:
            raise asyncio.CancelledError
        now += seconds + lags.pop(0)

    monkeypatch.setattr(loop_lag, "time", SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr(loop_lag, "asyncio", SimpleNamespace(sleep=sleep))
    short, total = sample("seconds_bucket", le="0.1"), sample("seconds_sum")
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(loop_lag.measure_lag())
    assert sample("seconds_bucket", le="0.1") - short == 2
    assert sample("seconds_sum") - total == pytest.approx(3.2)
    assert sample("max_seconds") == pytest.approx(3)
