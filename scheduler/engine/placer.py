"""Turns an evaluation into a decision about one pod, and records it in the cache and the queue."""

import random
from collections.abc import Callable

from scheduler.cache.changes import Change
from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import gang_key
from scheduler.cache.holds import Hold, comes_before
from scheduler.cache.memo import Memo
from scheduler.engine.decisions import Bind, Decision, Evict, Wait
from scheduler.engine.eviction import preemption
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.engine.placement.likeness import likeness
from scheduler.engine.placement.refusal import Refusal, refusal_of
from scheduler.engine.placement.streak import Streak
from scheduler.engine.queue import BACKSTOP_SECONDS, Queue
from scheduler.model.record import PodRecord
from scheduler.rules.profile import Profile

# Its victims go, or its node stops suiting it.
_WAKES_A_HOLDER = (
    Change.POD_LEFT | Change.NODE_REMOVED | Change.NODE_LABELS | Change.NODE_TAINTS | Change.NODE_STATUS
)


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
        if self._refusals_revision == cluster.revision and (
            known := self._refusals.find(likeness(cluster, pod, self.profile))
        ):
            return [self.park(pod, known)]

        evaluation = Evaluation(cluster, pod, self.profile)
        slot = evaluation.best_slot(self.rng)
        if slot is not None:
            return self._bind_alone(pod, slot)
        if awaited := preemption.awaited_victims(evaluation):
            return [self.park(pod, refusal_of(evaluation, awaited))]
        found = preemption.preempt(evaluation, self.rng)
        if not isinstance(found, str):
            refusal = refusal_of(evaluation)
            evictions = self.nominate(pod, found.slot, found.victims, pod.priority)
            return [self.park(pod, refusal), *evictions]

        refusal = refusal_of(evaluation, found)
        if pod in cluster.holds:
            cluster.release_hold(pod)
        else:
            self._remember(pod, refusal)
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
        wakes = refusal.wakes | (_WAKES_A_HOLDER if pod in holds else 0)
        self.queue.park(wait, wakes, seconds, first=first)
        return wait

    def nominate(self, pod: PodRecord, slot: int, victims: list[PodRecord], priority: int) -> list[Evict]:
        """The hold counts at `priority`, which is the pod's own or its gang's."""
        cluster, gang, node = self.cluster, gang_key(pod), self.cluster.slots.names[slot]
        if any(victim.slot == slot for victim in victims):
            for other in sorted(cluster.holds.on.get(slot, ()), key=lambda each: each.key):
                if not (comes_before(other, pod, cluster.holds[other]) or (gang and gang_key(other) == gang)):
                    cluster.release_hold(other)
                    self.queue.add(other)
        fresh, entry = [victim for victim in victims if not victim.is_victim], self.queue.entries[pod]
        owners = {victim.owner for victim in fresh if victim.owner}
        entry.evicted_twice_from |= entry.evicted_from & owners
        entry.evicted_from |= owners
        cluster.hold(pod, Hold(node, raised_to=priority, bars=entry.evicted_twice_from))
        for victim in fresh:
            cluster.set_evicting(victim, True)
        return [Evict(victim, cluster.node_of(victim), pod, node) for victim in fresh]

    def _remember(self, pod: PodRecord, refusal: Refusal) -> None:
        if self._refusals_revision != self.cluster.revision:
            self._refusals.clear()
            self._refusals_revision = self.cluster.revision
        self._refusals.get(likeness(self.cluster, pod, self.profile), lambda: refusal)

    def _bind_alone(self, pod: PodRecord, slot: int) -> list[Decision]:
        bind = self.bind(pod, slot)
        self._streak.placed(pod, slot)
        return [bind]
