"""How long the oldest pod and the oldest gang have waited."""

import time
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from scheduler.engine.engine import Engine
from scheduler.engine.waiting.entry import Entry, State


class Waits(NamedTuple):
    longest_of_a_pod: float = 0
    longest_of_a_gang: float = 0
    gangs: int = 0


def waits(engine: Engine) -> Waits:
    """A member of a gang that has not started counts for its gang alone."""
    entries, gangs = engine.queue.entries, engine.cluster.gangs
    lone, members, short = dict(entries), [], 0
    for gang in gangs.by_key.values():
        if gang.waiting and ((shortfall := gangs.shortfall(gang)) is None or shortfall > 0):
            own = [lone.pop(pod) for pod in gang.waiting if pod in lone]
            members += own
            short += bool(own)
    return Waits(_longest(lone.values()), _longest(members), short)


def _longest(entries: Iterable[Entry]) -> float:
    """From a pod's creation, so that a restart resets nothing, or from when its gates were seen to go."""
    waiting = [each for each in entries if each.state is not State.GATED]
    seconds = [time.monotonic() - each.ungated_at for each in waiting if each.ungated_at is not None]
    created = [each.pod.since for each in waiting if each.ungated_at is None]
    if oldest := min(filter(None, created), default=""):
        seconds.append(time.time() - datetime.fromisoformat(oldest).timestamp())
    return max([0.0, *seconds])
