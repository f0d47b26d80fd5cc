"""Turns an evaluation into a decision about one pod, and records it in the cache and the queue."""

import random
from collections.abc import Callable

from scheduler.cache.changes import Change
from scheduler.cache.cluster import Cluster
from scheduler.cache.holds import Hold, comes_before
from scheduler.cache.memo import Memo
from scheduler.engine.decisions import Bind, Decision, Evict, Wait
from scheduler.engine.eviction import preemption
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.engine.placement.refusal import Refusal, refusal_of
from scheduler.engine.placement.streak import Streak
from scheduler.engine.queue import BACKSTOP_SECONDS, Queue
from scheduler.model.record import PodRecord
from scheduler.rules.profile import Profile


class Placer:
    def __init__(
        self, cluster: Cluster, profile: Profile, queue: Queue, clock: Callable[[], float], rng: random.Random
    ) -> None:
        self.cluster, self.queue, self.clock, self.rng = cluster, queue, clock, rng
        self.profile = profile
        self._streak = Streak(cluster, profile)
        self._refusals = Memo(256)
        self._refusals_revision = -1

    def decide(self, pod: PodRecord) -> list[Decision]:
        cluster = self.cluster
        if (slot := self._streak.best_slot(pod, self.rng)) is not None:
            return self._bind_alone(pod, slot)
        # Replicas that cannot fit wake together, and all get the first one's answer.
        plain = not cluster.needs(pod) and pod not in cluster.holds
        likeness = (pod.shape.key, pod.owner, *pod.labels.items())
        if plain and self._refusals_revision == cluster.revision and (known := self._refusals.find(likeness)):
            return [self.park(pod, known)]

        evaluation = Evaluation(cluster, pod, self.profile)
        slot = evaluation.best_slot(self.rng)
        if slot is not None:
            return self._bind_alone(pod, slot)
        if preemption.awaits_victims(evaluation):
            return [self.park(pod, refusal_of(evaluation, preemption.STILL_TERMINATING))]
        outcome = preemption.preempt(evaluation, self.rng)
        if not isinstance(outcome, str):
            refusal = refusal_of(evaluation)
            evictions = self.nominate(pod, outcome.slot, outcome.victims)
            return [self.park(pod, refusal), *evictions]

        refusal = refusal_of(evaluation, outcome)
        cluster.release_hold(pod)
        if plain:
            if self._refusals_revision != cluster.revision:
                self._refusals.clear()
                self._refusals_revision = cluster.revision
            self._refusals.get(likeness, lambda: refusal)
        return [self.park(pod, refusal)]

    def bind(self, pod: PodRecord, slot: int) -> Bind:
        self.cluster.place(pod, slot)
        entry = self.queue.entries[pod]
        entry.wait = None
        return Bind(
            pod, self.cluster.slots.names[slot], self.profile, entry.attempts, self.clock() - entry.since
        )

    def park(
        self, pod: PodRecord, refusal: Refusal, seconds: float = BACKSTOP_SECONDS, *, first: bool = False
    ) -> Wait:
        holds = self.cluster.holds
        wait = refusal.wait(pod, holds.nomination(pod))
        wakes = refusal.wakes | (Change.POD_LEFT | Change.NODE_REMOVED if pod in holds else 0)
        self.queue.park(wait, wakes, seconds, first=first)
        return wait

    def nominate(self, pod: PodRecord, slot: int, victims: list[PodRecord]) -> list[Evict]:
        node = self.cluster.slots.names[slot]
        for other, hold in list(self.cluster.holds.items() if victims else ()):
            if hold.node == node and not comes_before(other, pod):
                self.cluster.release_hold(other)
                self.queue.add(other)
        self.cluster.hold(pod, Hold(node))
        fresh = [victim for victim in victims if not preemption.is_leaving(victim)]
        for victim in fresh:
            self.cluster.set_evicting(victim, True)
        return [Evict(victim, node, pod) for victim in fresh]

    def _bind_alone(self, pod: PodRecord, slot: int) -> list[Decision]:
        bind = self.bind(pod, slot)
        self._streak.placed(pod, slot)
        return [bind]
