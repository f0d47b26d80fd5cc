"""Turns an evaluation into a decision about one pod, and records it in the cache and the queue."""

import random
from collections.abc import Callable

from scheduler.cache.changes import Change
from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import gang_key
from scheduler.cache.holds import Hold, comes_before
from scheduler.cache.memo import Memo
from scheduler.engine.counts import Count, Counts
from scheduler.engine.decisions import Bind, Decision, Evict, Wait
from scheduler.engine.eviction import preemption
from scheduler.engine.eviction.harm import Candidate
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.engine.placement.likeness import likeness
from scheduler.engine.placement.refusal import Refusal, refusal_of
from scheduler.engine.placement.streak import Streak
from scheduler.engine.searches import Finding, LongSearch, SearchLimit
from scheduler.engine.waiting.outranking import Outranking
from scheduler.engine.waiting.queue import BACKSTOP_SECONDS, Queue
from scheduler.engine.waiting.sieve import Sieve, sieve_of
from scheduler.model.devices.claims import Grant
from scheduler.model.record import PodRecord
from scheduler.rules.devices.extended import supplied
from scheduler.rules.profile import Profile

# Its victims go, or its node stops suiting it.
_WAKES_A_HOLDER = int(
    Change.POD_LEFT | Change.NODE_REMOVED | Change.NODE_LABELS | Change.NODE_TAINTS | Change.NODE_STATUS
)

_MOST_VICTIMS_TRIED = 32
# Nothing wakes a pod when the devices that it counted on go to another.
_DEVICE_PATIENCE_SECONDS = 3.0


class Placer:
    def __init__(
        self, cluster: Cluster, profile: Profile, queue: Queue, clock: Callable[[], float], rng: random.Random
    ) -> None:
        self.cluster, self.queue, self.clock, self.rng = cluster, queue, clock, rng
        self.counts = Counts(cluster, clock)
        self.profile, self.search_limit = profile, SearchLimit(cluster, clock)
        self._streak = Streak(cluster, profile)
        self._refusals = Memo(256)
        self._refusals_version = -1
        self._outranking = Outranking(queue.entries)

    def decide(self, pod: PodRecord, finding: Finding | None = None) -> list[Decision]:
        """May raise `LongSearch`, and is then to be called again with its finding."""
        cluster = self.cluster
        if (slot := self._streak.best_slot(pod, self.rng)) is not None:
            return self._bind_alone(pod, slot)
        # Replicas that cannot fit wake together, and all get the first one's answer.
        if self._refusals_version == cluster.version and (
            known := self._refusals.find(likeness(cluster, pod, self.profile))
        ):
            return [self.park(pod, *known)]

        evaluation = Evaluation(cluster, pod, self.profile)
        slot = evaluation.best_slot(self.rng)
        if slot is not None:
            return self._bind_alone(pod, slot)
        # A sieve would take a member's own gang for pods that it may evict, and knows no devices.
        is_plain = cluster.nodes and not (evaluation.rejection or gang_key(pod) or supplied(cluster, pod))
        sieve = sieve_of(evaluation) if is_plain else None
        if awaited := preemption.awaited_victims(evaluation):
            self._hold_devices(pod)
            return [self.park(pod, refusal_of(evaluation, awaited), sieve)]
        try:
            found = self._victims(evaluation, finding)
        except LongSearch:
            # Room that comes free meanwhile must wake it. It is told why it waits once the search has ended.
            self.park(pod, refusal_of(evaluation), sieve)
            raise
        if not isinstance(found, str):
            refusal = refusal_of(evaluation)
            awaits = tuple(self.counts) if self._rests_on_counts(pod, found.victims) else ()
            devices = preemption.devices_gained(cluster, pod, found.slot, found.victims)
            evictions = self.nominate(pod, found.slot, found.victims, pod.priority, awaits, devices)
            return [self.park(pod, refusal, sieve), *evictions]

        refusal = refusal_of(evaluation, found)
        if found == preemption.STILL_BEING_FREED:
            self._hold_devices(pod)
            return [self.park(pod, refusal, sieve, _DEVICE_PATIENCE_SECONDS)]
        if pod in cluster.holds:
            cluster.release_hold(pod)
        # An objection to one pod's claim names that claim.
        elif finding is None and not (pod.claims and evaluation.rejection):
            self._remember(pod, refusal, sieve)
        return [self.park(pod, refusal, sieve)]

    def bind(self, pod: PodRecord, slot: int) -> Bind:
        self.cluster.place(pod, slot)
        entry = self.queue.entries[pod]
        entry.wait = None
        return Bind(
            pod, self.cluster.slots.names[slot], self.profile, entry.attempts, self.clock() - entry.since
        )

    def park(
        self,
        pod: PodRecord,
        refusal: Refusal,
        sieve: Sieve | None = None,
        seconds: float = BACKSTOP_SECONDS,
        *,
        first: bool = False,
    ) -> Wait:
        holds, wakes = self.cluster.holds, refusal.wakes
        wait = refusal.wait(pod, holds.nomination(pod))
        if stand_in := holds.stand_ins.get(pod):
            wakes, sieve = wakes | _WAKES_A_HOLDER, sieve and sieve.holding(stand_in.slot)
        if self.cluster.devices.needs(pod):
            self._outranking.add(pod)
        self.queue.park(wait, wakes, sieve, seconds, first=first)
        return wait

    def nominate(
        self,
        pod: PodRecord,
        slot: int,
        victims: list[PodRecord],
        priority: int,
        awaits: tuple[Count, ...] = (),
        devices: tuple[Grant, ...] = (),
    ) -> list[Evict]:
        """The hold counts at `priority`, which is the pod's own or its gang's."""
        cluster, gang, node = self.cluster, gang_key(pod), self.cluster.slots.names[slot]
        if any(victim.slot == slot for victim in victims):
            for other in sorted(cluster.holds.on.get(slot, ()), key=lambda each: each.key):
                stays = comes_before(other, pod, cluster.holds[other]) or (gang and gang_key(other) == gang)
                # Another scheduler's nomination is that scheduler's to end.
                if other in self.queue.entries and not stays:
                    cluster.release_hold(other)
                    self.queue.add(other)
        fresh, entry = [victim for victim in victims if not victim.is_victim], self.queue.entries[pod]
        owners = {victim.owner for victim in fresh if victim.owner}
        entry.evicted_twice_from |= entry.evicted_from & owners
        entry.evicted_from |= owners
        cluster.hold(pod, Hold(node, raised_to=priority, bars=entry.evicted_twice_from, devices=devices))
        for victim in fresh:
            cluster.set_evicting(victim, True)
        return [Evict(victim, cluster.node_of(victim), pod, node, awaits) for victim in fresh]

    def devices_bound(self, pod: PodRecord) -> None:
        """This pod can now be evicted for its devices."""
        for other in self._outranking.take_above(pod.priority):
            self._refusals.clear()
            self.queue.retry(other)

    def _hold_devices(self, pod: PodRecord) -> None:
        """For a nominated pod that awaits its node. What its hold names may have gone to another."""
        cluster = self.cluster
        if (slot := cluster.nodes.slot_of(cluster.holds.nomination(pod))) is not None:
            leaving = [each for each in cluster.pods_on[slot] if each.leaving]
            if devices := preemption.devices_gained(cluster, pod, slot, leaving):
                cluster.hold(pod, cluster.holds[pod]._replace(devices=devices))

    def _victims(self, evaluation: Evaluation, finding: Finding | None) -> Candidate | str:
        earlier = finding and finding.result
        if isinstance(earlier, str):
            return earlier
        if isinstance(earlier, Candidate) and (still := preemption.again(evaluation, earlier)):
            return still
        return self.search_limit.run(lambda: preemption.preempt(evaluation, self.rng))

    def _rests_on_counts(self, pod: PodRecord, victims: list[PodRecord]) -> bool:
        """Whether, but for the pods that are only counted, a victim could be spared or all would not do."""
        if not self.counts or len(victims) > _MOST_VICTIMS_TRIED:
            return bool(self.counts)
        cluster, homes = self.cluster, {victim: victim.slot for victim in victims}
        with cluster.trial(without=[*self.counts.stand_ins(), *victims]):
            for victim, slot in homes.items():
                with cluster.trial():
                    cluster.place(victim, slot, allocate=False)
                    if Evaluation(cluster, pod, self.profile).fits:
                        return True
            return not Evaluation(cluster, pod, self.profile).fits

    def _remember(self, pod: PodRecord, refusal: Refusal, sieve: Sieve | None) -> None:
        if self._refusals_version != self.cluster.version:
            self._refusals.clear()
            self._refusals_version = self.cluster.version
        self._refusals.get(likeness(self.cluster, pod, self.profile), lambda: (refusal, sieve))

    def _bind_alone(self, pod: PodRecord, slot: int) -> list[Decision]:
        bind = self.bind(pod, slot)
        self._streak.placed(pod, slot)
        return [bind]
