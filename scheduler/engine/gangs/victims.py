"""Finds victims for one member of a gang after another, without searching the cluster anew for each."""

import bisect
import random
from collections.abc import Callable, Hashable
from operator import attrgetter

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask
from scheduler.engine.eviction.harm import Candidate
from scheduler.engine.eviction.search import Search
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.engine.placement.likeness import likeness
from scheduler.model.record import PodRecord

Searcher = Callable[[Evaluation], Search]
"""Sets up the search for one member."""

# Where the nodes are few, or every choice costs a gang or an allowance, each search tries them all.
_LONG_SEARCHES_BEFORE_RANKING = 2
_LONG_SEARCH_NODES = 50
_harm = attrgetter("harm")


def take_away(cluster: Cluster, victims: list[PodRecord]) -> None:
    """Inside a trial. The next member's search finds their disruption budgets the poorer."""
    for victim in victims:
        cluster.set_evicting(victim, True)
        cluster.unplace(victim)


class VictimFinder:
    """Good for one trial, which must take every candidate that it is given."""

    def __init__(self, cluster: Cluster, searcher: Searcher, rng: random.Random) -> None:
        self._cluster, self._searcher, self._rng = cluster, searcher, rng
        self._ranked_for: Hashable = None
        self._ranked_confined = False
        self._long_searches = 0
        self._ranked: list[Candidate] = []
        """Least harmful first. Only a guide: a node is tried again before it is chosen."""
        self._stale: set[int] = set()

    def find(self, evaluation: Evaluation, among: Mask | None) -> Candidate | None:
        """All members that are confined must be confined `among` the same nodes."""
        search = self._searcher(evaluation)
        kind = likeness(self._cluster, evaluation.pod, evaluation.profile.node_local)
        if self._ranked_confined != (among is not None):
            self._ranked_confined, self._long_searches, self._ranked = among is not None, 0, []
        found = None
        if self._long_searches >= _LONG_SEARCHES_BEFORE_RANKING:
            nodes = self._cluster.nodes.present if among is None else among
            found = search.for_counters_alone(self._rng, nodes) or self._next_ranked(search, nodes)
            if found is None:
                self._rank_the_rest(search, nodes)
                self._ranked_for, found = kind, self._next_ranked(search, nodes)
            # A ranking made for another member may hide a node where this one overruns no allowance.
            if found and found.budget_violations and kind != self._ranked_for:
                found = search.best(self._rng, among)
        else:
            found = search.best(self._rng, among)
            self._long_searches += search.nodes_tried > _LONG_SEARCH_NODES
        if found:
            self._stale.update([found.slot], (each.slot for each in found.victims))
            # Once a gang is broken, its other members are no longer worth sparing.
            if found.gang_breaks:
                for gang in filter(None, set(map(self._cluster.gangs.of, found.victims))):
                    self._stale.update(each.slot for each in gang.placed)
        return found

    def _rank_the_rest(self, search: Search, among: Mask) -> None:
        rest = among.copy()
        rest[[each.slot for each in self._ranked]] = False
        self._ranked += search.candidates(rest)
        # Among equals, a zone that is closed for now must not stand in a block before the others.
        self._rng.shuffle(self._ranked)
        self._ranked.sort(key=_harm)

    def _next_ranked(self, search: Search, among: Mask) -> Candidate | None:
        if not self._ranked:
            return None
        ranked = self._ranked = [each for each in self._ranked if each.slot not in self._stale]
        for slot in sorted(self._stale):
            if among[slot] and (candidate := search.on(slot)):
                bisect.insort_left(ranked, candidate, key=_harm)
        self._stale.clear()
        index = 0
        while index < len(ranked):
            known = ranked[index]
            found = search.on(known.slot) if search.evaluation.resolvable[known.slot] else None
            if found and found.harm > known.harm:
                del ranked[index]
                bisect.insort(ranked, found, key=_harm)
            elif found and search.confirms(found):
                return found
            else:
                # A spread constraint may open this node again to a later member.
                index += 1
        return None
