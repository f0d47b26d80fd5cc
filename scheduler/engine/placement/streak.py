"""Spares replicas the rules that look at one node alone, since placing a replica changes just one node.

The answers are `Evaluation`'s own. The other rules still run for every pod.
"""

import dataclasses
import random

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Reals
from scheduler.engine.placement.held_room import respect_holds
from scheduler.engine.placement.likeness import local_likeness
from scheduler.engine.placement.ranking import best_of, weighted_scores
from scheduler.model.record import PodRecord
from scheduler.rules.profile import Profile, checks_of
from scheduler.rules.rule import Attempt, Check, Filter


class _LocalAnswers:
    """What the node-local rules say of one more replica. Good until a node has taken two."""

    def __init__(self, cluster: Cluster, pod: PodRecord, profile: Profile) -> None:
        attempt = profile.attempt(cluster, pod)
        self.open = cluster.nodes.present.copy()
        self._full_after_one = np.zeros_like(self.open)
        for _, check in _checks(attempt):
            self.open &= ~check.refused
            if check.room:
                self._full_after_one |= check.room.lacking(check.room.spare // 2)
        self.scores = self._total(attempt)
        self._scores_of_second = self._total(profile.attempt(cluster, _with_replica(pod)))
        self._used: set[int] = set()

    def count(self, slot: int) -> bool:
        """False if the answers no longer hold."""
        if slot in self._used:
            return False
        self._used.add(slot)
        if self._full_after_one[slot]:
            self.open[slot], self.scores[slot] = False, -np.inf
        else:
            self.scores[slot] = self._scores_of_second[slot]
        return True

    def _total(self, attempt: Attempt) -> Reals:
        scores = weighted_scores(attempt, self.open) if self.open.any() else {}
        return np.where(self.open, sum(scores.values()), -np.inf)


class Streak:
    """Follows pods that are alike, placed one after another while no node or placed pod changes otherwise."""

    def __init__(self, cluster: Cluster, profile: Profile) -> None:
        self._cluster = cluster
        self._local_rules, self._other_rules = profile.node_local, profile.cluster_wide
        self._continued_by: object = None
        self._local: _LocalAnswers | None = None

    def best_slot(self, pod: PodRecord, rng: random.Random) -> int | None:
        """None if the pod needs a whole evaluation."""
        totals = self.totals(pod)
        slot = None if totals is None else best_of(totals, rng)
        if slot is None:
            self._local = None
        return slot

    def placed(self, pod: PodRecord, slot: int) -> None:
        """Follows each `best_slot` whose pod was then placed, however its node was found."""
        if self._local and not self._local.count(slot):
            self._local = None
        self._continued_by = self._mark(pod)

    def totals(self, pod: PodRecord) -> Reals | None:
        """Each node's score, but for what all share, or minus infinity where the pod is refused."""
        cluster = self._cluster
        if self._continued_by != self._mark(pod):
            return None
        local = self._local = self._local or _LocalAnswers(cluster, pod, self._local_rules)
        attempt, feasible, totals = self._other_rules.attempt(cluster, pod), local.open, local.scores
        for _, check in _checks(attempt):
            feasible = feasible > check.refused
        if not feasible.any():
            return None
        for scores in weighted_scores(attempt, feasible).values():
            if not isinstance(scores, int):
                totals = totals + scores
        return totals if feasible is local.open else np.where(feasible, totals, -np.inf)

    def _mark(self, pod: PodRecord) -> object:
        cluster = self._cluster
        return cluster.version, local_likeness(cluster, pod, self._local_rules)


def _checks(attempt: Attempt) -> list[tuple[Filter, Check]]:
    checks = checks_of(attempt)
    if checks:
        respect_holds(attempt.cluster, attempt.pod, checks)
    return checks


def _with_replica(pod: PodRecord) -> PodRecord:
    """Scores on any node as the pod would, were a replica there already."""
    demand = pod.demand
    both = dataclasses.replace(
        demand,
        requests={name: 2 * amount for name, amount in demand.requests.items()},
        scored_incoming={
            name: amount + demand.scored_placed[name] for name, amount in demand.scored_incoming.items()
        },
    )
    return dataclasses.replace(pod, demand=both)
