"""However many objects come at once, only a few are handled in one turn of the event loop."""

import asyncio
from collections import Counter
from types import SimpleNamespace

import pytest

from scheduler.kube import pacing
from tests.kube.stores import Store
from tests.support.objects import pod
from tests.support.proxy import POD_READS, POD_WATCH
from tests.support.waiting import wait_until


@pytest.fixture
def work_by_turn(monkeypatch, background):
    """Each call to the store takes a quarter of a slice, on the only clock that pacing sees."""
    work, turn = Counter(), 0

    async def count_turns():
        nonlocal turn
        while True:
            turn += 1
            await asyncio.sleep(0)

    def counted(method):
        def call(store, argument):
            work[turn] += 1
            method(store, argument)

        return call

    monkeypatch.setattr(pacing, "_SLICE_SECONDS", 4)
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: sum(list(work.values()))))
    monkeypatch.setattr(Store, "upsert", counted(Store.upsert))
    monkeypatch.setattr(Store, "remove", counted(Store.remove))
    background.start(count_turns())
    return work


@pytest.mark.parametrize("count", [6, 60])
def test_lists_bursts_and_sweeps_take_turns(cluster, proxy, api, follow, work_by_turn, count):
    listed, watched = ([f"{prefix}-{number}" for number in range(count)] for prefix in ("listed", "watched"))
    cluster.create_all(map(pod, listed))
    reflector, store = follow(api)
    with proxy.silence(POD_WATCH):
        cluster.create_all(map(pod, watched))
    wait_until(lambda: len(store.items) == 2 * count)
    with proxy.drop(POD_READS):
        proxy.cut(POD_WATCH)
        wait_until(lambda: not reflector.live)
        for name in listed:
            cluster.delete("pods", name)
    wait_until(lambda: reflector.live and store.names() == set(watched))
    assert work_by_turn.total() == 3 * count
    assert max(work_by_turn.values()) == 4
