"""Finds victims for one member of a gang after another, without searching the cluster anew for each."""

import bisect
import random
from collections.abc import Callable, Hashable
from functools import partial
from operator import attrgetter

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.engine.eviction.preemption import Candidate, Search
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.model.record import PodRecord

Yields = Callable[[PodRecord, PodRecord], bool]
"""Whether a member, given first, may take the other pod's room."""

# A search tries a tenth of the nodes, so ten cost as much as ranking them all.
_SEARCHES_BEFORE_RANKING = 10
_harm = attrgetter("harm")


class VictimFinder:
    """Good for one trial, which must take every candidate that it is given."""

    def __init__(self, cluster: Cluster, yields: Yields, rng: random.Random) -> None:
        self._cluster, self._yields, self._rng = cluster, yields, rng
        self._shape: Hashable = None
        self._searches = 0
        self._ranked: list[Candidate] = []
        """Least harmful first. Only a guide: a node is tried again before it is chosen."""
        self._stale: set[int] = set()

    def find(self, evaluation: Evaluation) -> Candidate | None:
        search = Search(evaluation, partial(self._yields, evaluation.pod))
        if evaluation.pod.shape.key != self._shape:
            self._shape, self._searches, self._ranked = evaluation.pod.shape.key, 0, []
        self._searches += 1
        if self._searches <= _SEARCHES_BEFORE_RANKING:
            found = search.best(self._cluster.nodes.present, self._rng)
        else:
            found = self._next_ranked(search, evaluation) if self._ranked else None
            if found is None:
                self._rank_the_rest(search)
                found = self._next_ranked(search, evaluation)
        if found:
            self._stale.add(found.slot)
            # Once a gang is broken, its other members are no longer worth sparing.
            if found.gang_breaks:
                for gang in filter(None, set(map(self._cluster.gangs.of, found.victims))):
                    self._stale.update(each.slot for each in gang.placed)
        return found

    def _rank_the_rest(self, search: Search) -> None:
        rest = self._cluster.nodes.present.copy()
        rest[[each.slot for each in self._ranked]] = False
        self._ranked += search.candidates(rest, 0)
        # Among equals, a zone that is closed for now must not stand in a block before the others.
        self._rng.shuffle(self._ranked)
        self._ranked.sort(key=_harm)

    def _next_ranked(self, search: Search, evaluation: Evaluation) -> Candidate | None:
        ranked = self._ranked = [each for each in self._ranked if each.slot not in self._stale]
        for slot in sorted(self._stale):
            if candidate := search.on(slot):
                bisect.insort_left(ranked, candidate, key=_harm)
        self._stale.clear()
        index = 0
        while index < len(ranked):
            known = ranked[index]
            found = search.on(known.slot) if evaluation.resolvable[known.slot] else None
            if found and found.harm > known.harm:
                del ranked[index]
                bisect.insort(ranked, found, key=_harm)
            elif found and search.best(np.arange(self._cluster.slots.size) == found.slot, self._rng):
                return found
            else:
                # A spread constraint may open this node again to a later member.
                index += 1
        return None
