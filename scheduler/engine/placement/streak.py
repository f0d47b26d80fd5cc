"""Spares replicas the rules that look at one node alone, since placing a replica changes just one node.

The answers are `Evaluation`'s own. The other rules still run for every pod.
"""

import dataclasses
import random

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import CEILING, Reals
from scheduler.engine.placement.ranking import best_of, weighted_scores
from scheduler.model.record import PodRecord
from scheduler.rules.registry import FILTERS, NODE_LOCAL, SCORES
from scheduler.rules.rule import Attempt

_LOCAL_FILTERS = [rule for rule in FILTERS if rule in NODE_LOCAL]
_OTHER_FILTERS = [rule for rule in FILTERS if rule not in NODE_LOCAL]
_LOCAL_SCORES = [rule for rule in SCORES if rule in NODE_LOCAL]
_OTHER_SCORES = [rule for rule in SCORES if rule not in NODE_LOCAL]


class _LocalAnswers:
    """What the node-local rules say of one more replica. Good until a node has taken two."""

    def __init__(self, cluster: Cluster, pod: PodRecord) -> None:
        attempt = Attempt(cluster, pod)
        checks = [check for rule in _LOCAL_FILTERS for check in rule.checks(attempt)]
        self.open = cluster.nodes.present.copy()
        self._full_after_one = np.zeros_like(self.open)
        for check in checks:
            self.open &= ~check.refused
            if check.room:
                self._full_after_one |= check.room.spare < min(2 * check.room.need, CEILING + 1)
        self.scores = self._total(attempt)
        self._scores_of_second = self._total(Attempt(cluster, _with_replica(pod)))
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
        return np.where(self.open, sum(weighted_scores(_LOCAL_SCORES, attempt, self.open).values()), -np.inf)


class Streak:
    """Follows pods of one shape, placed one after another while no node or placed pod changes otherwise."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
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
        if self._continued_by != self._mark(pod) or cluster.holds or cluster.needs(pod):
            return None
        local = self._local = self._local or _LocalAnswers(cluster, pod)
        attempt, feasible, totals = Attempt(cluster, pod), local.open, local.scores
        for rule in _OTHER_FILTERS:
            for check in rule.checks(attempt):
                feasible = feasible > check.refused
        if not feasible.any():
            return None
        for scores in weighted_scores(_OTHER_SCORES, attempt, feasible).values():
            if not isinstance(scores, int):
                totals = totals + scores
        return totals if feasible is local.open else np.where(feasible, totals, -np.inf)

    def _mark(self, pod: PodRecord) -> object:
        return self._cluster.revision - self._cluster.arrivals, pod.shape, pod.demand, pod.is_add_on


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
