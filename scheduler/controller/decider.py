"""Asks the engine for decisions in short slices, and has each long search run in a copy of the process."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from scheduler.cache.gangs import gang_key
from scheduler.controller.forked import CopyFailed, Fork
from scheduler.engine.decisions import SCHEDULER_ERROR, Decision, Wait
from scheduler.engine.engine import DecisionError, Engine, Step
from scheduler.engine.searches import LongSearch
from scheduler.engine.waiting.time_share import TimeShare
from scheduler.model.record import PodRecord
from scheduler.telemetry import metrics

log = logging.getLogger(__name__)

# The longest that deciding keeps the loop from watches, probes and the Lease.
_SLICE_SECONDS = 0.01
# Each starts a task, and they all take their first step before the loop looks up.
_SLICE_DECISIONS = 128
# Undoing a search that is given up takes up to as long again.
_SEARCH_SECONDS = 0.02
# Other pods wait this long for a long search, so that as a rule none takes the room of one that came first.
_PRECEDENCE_SECONDS = 0.3
_SLOW_SECONDS = 0.25


@dataclass
class _Underway:
    pod: PodRecord
    steps: Iterator[Step]
    seconds: float
    decisions: list[Decision] = field(default_factory=list)


class Decider:
    def __init__(
        self,
        engine: Engine,
        news: asyncio.Event,
        can_decide: Callable[[], bool],
        act: Callable[[Decision], None],
    ) -> None:
        self._engine, self._news, self._can_decide, self._act = engine, news, can_decide, act
        self._underway: _Underway | None = None
        self._search: asyncio.Task[None] | None = None
        self._searched_seconds = 0.0
        """What the decision that is about to be resumed has taken so far."""
        self._paused_until = 0.0
        self._precedence = TimeShare(_PRECEDENCE_SECONDS)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        self._engine.search_limit.seconds = _SEARCH_SECONDS
        try:
            while True:
                self._news.clear()
                if self._decide_for_a_while():
                    await asyncio.sleep(0)
                    continue
                if (delay := self._paused_until - time.monotonic()) <= 0:
                    delay = self._engine.queue.seconds_to_next() if self._can_decide() else 1.0
                # The loop's timers count whole milliseconds, and may fire just short.
                timer = loop.call_later(min(delay, 60) + 0.002, self._news.set)
                await self._news.wait()
                timer.cancel()
        finally:
            # Members of a gang that are assumed must reach the binder, which frees their room.
            while self._underway:
                self._step(self._underway)
            if self._search:
                self._search.cancel()

    def _decide_for_a_while(self) -> bool:
        """True if it stopped only because its slice was over."""
        end, decided = time.monotonic() + _SLICE_SECONDS, 0
        while (now := time.monotonic()) < end and decided < _SLICE_DECISIONS:
            if not self._underway:
                begun = self._engine.decide() if now >= self._paused_until and self._can_decide() else None
                if not begun:
                    return False
                self._underway = _Underway(*begun, self._searched_seconds + time.monotonic() - now)
                self._searched_seconds = 0.0
            decided += self._step(self._underway)
        return True

    def _step(self, underway: _Underway) -> bool:
        """Whether it acted on a decision."""
        began = time.monotonic()
        try:
            step = next(underway.steps)
        except StopIteration:
            self._underway = None
            self._account_for(underway)
            return False
        except DecisionError as error:
            log.exception("%s", error)
            step = Wait(error.pod, SCHEDULER_ERROR, f"{error}: {error.__cause__!r}")
        underway.seconds += time.monotonic() - began
        if isinstance(step, LongSearch):
            self._begin(step, underway)
        elif step:
            underway.decisions.append(step)
            self._act(step)
        return bool(step)

    def _begin(self, search: LongSearch, underway: _Underway) -> None:
        now = time.monotonic()
        try:
            fork = Fork(search.run, self._engine.cluster.pods)
        except OSError as error:
            return self._fail(underway.pod, error)
        precedence = _PRECEDENCE_SECONDS * (1 - self._precedence.spent(now))
        self._paused_until = float("inf") if search.is_exclusive else now + precedence
        self._search = asyncio.create_task(self._await(fork, underway.pod, now, underway.seconds))
        underway.seconds = 0.0
        return None

    async def _await(self, fork: Fork, pod: PodRecord, began: float, seconds_before: float) -> None:
        try:
            self._engine.search_line.finish(await fork.result())
            self._searched_seconds = seconds_before + time.monotonic() - began
        except CopyFailed as error:
            self._fail(pod, error)
        self._precedence.charge(began, max(began, min(time.monotonic(), self._paused_until)))
        self._paused_until, self._search = 0.0, None
        self._news.set()

    def _fail(self, pod: PodRecord, cause: Exception) -> None:
        error = DecisionError(pod)
        log.error("%s, in a long search: %s", error, cause)
        self._engine.search_failed()
        self._act(Wait(pod, SCHEDULER_ERROR, f"{error}: {str(cause).strip().splitlines()[-1]}"))

    def _account_for(self, done: _Underway) -> None:
        if not done.decisions:
            return
        metrics.count_decisions(self._engine.scheduler_name, done.decisions, done.seconds)
        if done.seconds > _SLOW_SECONDS:
            gang = f" with its gang {key}" if (key := gang_key(done.pod)) else ""
            log.warning("Deciding pod %s%s took %.1f s", done.pod.key, gang, done.seconds)
