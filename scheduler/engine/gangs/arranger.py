"""Finds nodes for a gang's members by placing them one at a time in the cache, and then undoing it all."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask, Vector
from scheduler.cache.holds import Hold
from scheduler.engine.gangs.victims import VictimFinder, Yields
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.engine.placement.refusal import Refusal, refusal_of
from scheduler.engine.placement.streak import Streak
from scheduler.model.quantity import PODS
from scheduler.model.record import PodRecord
from scheduler.rules.pools import divisor
from scheduler.rules.profile import Profile

_Choose = Callable[[Evaluation], int | None]

_MAX_DOMAINS = 32


@dataclass
class Arrangement:
    slots: dict[PodRecord, int] = field(default_factory=dict)
    victims: dict[PodRecord, list[PodRecord]] = field(default_factory=dict)
    refusal: Refusal | None = None
    """Of the first member that did not fit."""
    wakes: int = 0


class Arranger:
    """Exact packing is intractable, so it tries the few orders and choices that most often succeed."""

    def __init__(
        self, cluster: Cluster, profile: Profile, members: list[PodRecord], need: int, rng: random.Random
    ) -> None:
        self._cluster, self._profile, self._need, self._rng = cluster, profile, need, rng
        largest = {name: float(divisor(cluster, name).amounts.max(initial=1)) for name in _resources(members)}

        def size(pod: PodRecord) -> tuple[int, float]:
            requests = pod.demand.requests
            return pod.priority, max(requests.get(name, 0) / most for name, most in largest.items())

        self._members = sorted(members, key=size, reverse=True)

    def best(self, preferred: Mapping[PodRecord, str], yields: Yields | None = None) -> Arrangement:
        """The first outcome that reaches the minimum, or else the one that comes nearest."""
        best, wakes = None, 0
        for members, choose in self._strategies(preferred):
            outcome = self._run(members, choose, yields)
            if len(outcome.slots) >= self._need:
                return outcome
            wakes |= outcome.wakes
            if best is None or len(outcome.slots) > len(best.slots):
                best = outcome
        assert best is not None
        best.wakes = wakes
        return best

    def _strategies(
        self, preferred: Mapping[PodRecord, str]
    ) -> Iterator[tuple[list[PodRecord], _Choose | None]]:
        """An order, and a way to choose each node. None chooses as for a lone pod."""
        members = self._members
        yield members, partial(self._as_scored, preferred) if preferred else None
        kinds = {each.shape.key: each for each in members}
        if len(kinds) > 1:
            choices = {
                key: int(Evaluation(self._cluster, pod, self._profile).feasible.sum())
                for key, pod in kinds.items()
            }
            yield members, self._tightest
            yield sorted(members, key=lambda pod: choices[pod.shape.key]), self._tightest
            yield members[::-1], self._tightest
        # Members that must be together go wherever the first does, so each place for it gets a turn.
        if leader := next((each for each in members if each.shape.constraints.affinity), None):
            label = self._cluster.nodes.label(leader.shape.constraints.affinity[0].topology_key)
            room = label.domain_sums(
                Evaluation(self._cluster, leader, self._profile).feasible * self._copies(leader)
            )
            for number in np.argsort(-room, kind="stable")[:_MAX_DOMAINS].tolist():
                if room[number]:
                    yield members, partial(self._within, label.numbers == number)

    def _run(self, members: list[PodRecord], choose: _Choose | None, yields: Yields | None) -> Arrangement:
        outcome = Arrangement()
        with self._cluster.trial():
            left = self._place(members, choose, None, outcome)
            # A member may have needed one that came after it.
            if outcome.slots and any(each.shape.constraints.affinity for each in left):
                left = self._place(left, choose, None, outcome)
            if yields:
                self._place(left, choose, VictimFinder(self._cluster, yields, self._rng), outcome)
        return outcome

    def _place(
        self,
        members: list[PodRecord],
        choose: _Choose | None,
        finder: VictimFinder | None,
        outcome: Arrangement,
    ) -> list[PodRecord]:
        """Returns those that found no node."""
        cluster, streak = self._cluster, Streak(self._cluster, self._profile)
        left: list[PodRecord] = []
        for pod in members:
            if finder and len(outcome.slots) >= self._need:
                break
            if left and pod.shape is left[-1].shape and not cluster.needs(pod):
                left.append(pod)
                continue
            slot = None if choose else streak.best_slot(pod, self._rng)
            if slot is None:
                slot = self._evaluate(pod, choose, finder, outcome)
            if slot is None:
                left.append(pod)
                continue
            cluster.place(pod, slot)
            streak.placed(pod, slot)
            outcome.slots[pod] = slot
        return left

    def _evaluate(
        self, pod: PodRecord, choose: _Choose | None, finder: VictimFinder | None, outcome: Arrangement
    ) -> int | None:
        evaluation = Evaluation(self._cluster, pod, self._profile)
        slot = choose(evaluation) if choose else evaluation.best_slot(self._rng)
        if slot is None and finder and (candidate := finder.find(evaluation)):
            slot, outcome.victims[pod] = candidate.slot, candidate.victims
            for victim in candidate.victims:
                self._cluster.unplace(victim)
        if slot is None and not evaluation.fits:
            refusal = refusal_of(evaluation)
            outcome.refusal = outcome.refusal or refusal
            outcome.wakes |= refusal.wakes
        return slot

    def _as_scored(self, preferred: Mapping[PodRecord, str], evaluation: Evaluation) -> int | None:
        slot = self._cluster.nodes.slot_of(preferred.get(evaluation.pod, ""))
        return slot if slot is not None and evaluation.feasible[slot] else evaluation.best_slot(self._rng)

    def _tightest(self, evaluation: Evaluation) -> int | None:
        cluster, free = self._cluster, np.zeros(self._cluster.slots.size)
        for resource in _resources([evaluation.pod]):
            sizes = divisor(cluster, resource).amounts
            free += (sizes - cluster.requested.reals(resource)) / sizes.max()
        return int(np.where(evaluation.feasible, free, np.inf).argmin()) if evaluation.fits else None

    def _within(self, domain: Mask, evaluation: Evaluation) -> int | None:
        among = evaluation.feasible & domain
        if not among.any():
            return None if evaluation.pod.shape.constraints.affinity else evaluation.best_slot(self._rng)
        return int(np.where(among, evaluation.totals(), -np.inf).argmax())

    def _copies(self, pod: PodRecord) -> Vector:
        """About how many such pods each node has room for."""
        cluster = self._cluster
        counts = [
            (divisor(cluster, resource).amounts - cluster.requested.reals(resource)) // float(amount)
            for resource, amount in pod.demand.requests.items()
            if resource not in cluster.policy.cluster_resources
        ]
        copies: Vector = np.clip(np.min(counts, axis=0), 1, self._need).astype(np.int64)
        return copies


@contextmanager
def holds_lifted(cluster: Cluster, pods: Iterable[PodRecord]) -> Iterator[dict[PodRecord, Hold]]:
    """A trial without these pods' holds, which it gives. Members must not be kept out by each other's."""
    held = {each: cluster.holds[each] for each in pods if each in cluster.holds}
    with cluster.trial():
        for pod in held:
            cluster.release_hold(pod)
        yield held


def _resources(pods: list[PodRecord]) -> set[str]:
    """Pod slots decide only between pods that ask for nothing else."""
    return {name for pod in pods for name in pod.demand.requests if name != PODS} or {PODS}
