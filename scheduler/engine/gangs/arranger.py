"""Finds nodes for a gang's members, by placing them one at a time in a trial."""

import random
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import partial, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask
from scheduler.cache.holds import Hold
from scheduler.engine.eviction.harm import harm_of
from scheduler.engine.gangs.arrangement import Arrangement
from scheduler.engine.gangs.domains import Domain, on_one_node, promising_domains
from scheduler.engine.gangs.exhaustive import Exhaustive
from scheduler.engine.gangs.sharing import Sharing, ways_to_share
from scheduler.engine.gangs.victims import Searcher, VictimFinder, take_away
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.engine.placement.likeness import likeness, likenesses
from scheduler.engine.placement.refusal import refusal_of
from scheduler.engine.placement.streak import Streak
from scheduler.model.quantity import PODS
from scheduler.model.record import PodRecord
from scheduler.rules.pools import divisor
from scheduler.rules.profile import Profile


class _Strategy(NamedTuple):
    members: list[PodRecord]
    choose: Callable[[Evaluation, Mask], int | None] | None = None
    """Picks one of the given nodes. None chooses as for a lone pod."""
    domain: Domain | Sharing | None = None


class Arranger:
    """Exact packing is intractable, so it tries the few orders and choices that most often succeed."""

    def __init__(
        self, cluster: Cluster, profile: Profile, members: list[PodRecord], need: int, rng: random.Random
    ) -> None:
        self.cluster, self.profile, self.need, self.rng = cluster, profile, need, rng
        largest = {name: float(divisor(cluster, name).amounts.max(initial=1)) for name in _resources(members)}

        def size(pod: PodRecord) -> tuple[int, float]:
            requests = pod.demand.requests
            return pod.priority, max(requests.get(name, 0) / most for name, most in largest.items())

        self.members = sorted(members, key=size, reverse=True)
        self.exhaustive = Exhaustive(cluster, profile, self.members, need)
        constraints = [each.shape.constraints for each in members]
        # One member may then fit only once another is placed.
        self._order_matters = any(each.affinity or each.hard_spread for each in constraints)

    def best(self, held: Mapping[PodRecord, Hold], searcher: Searcher | None = None) -> Arrangement:
        """The first arrangement that reaches the minimum, or else the one that comes nearest.

        Members try the nodes that were `held` for them first. With a `searcher` they may take victims, and
        of several domains the one wins where that does least harm.
        """
        slot_of = self.cluster.nodes.slot_of
        preferred = {pod: slot for pod, hold in held.items() if (slot := slot_of(hold.node)) is not None}
        if (searcher or self._order_matters) and (as_held := self.confirmed(Arrangement(preferred))):
            return as_held
        short: list[Arrangement] = []
        enough: list[Arrangement] = []
        for strategy in self._strategies(preferred, searcher):
            # Once some victims would do, only another domain is worth comparing.
            if enough and not strategy.domain:
                continue
            arrangement = self._run(strategy, searcher)
            # Where no member fits alone, no other order can help.
            if not (searcher or arrangement.slots or strategy.domain):
                return arrangement
            if len(arrangement.slots) < self.need:
                short.append(arrangement)
            elif not searcher:
                return arrangement
            elif confirmed := self.confirmed(arrangement):
                enough.append(confirmed)
        if enough:
            return min(enough, key=lambda each: harm_of(self.cluster, each.all_victims))
        found = self.exhaustive.arrangement(searcher)
        if found and (found := self.confirmed(found) if searcher else found):
            return found
        nearest = max(short, key=lambda each: len(each.slots), default=Arrangement())
        nearest.wakes = reduce(or_, (each.wakes for each in short), 0)
        return nearest

    def confirmed(self, arrangement: Arrangement) -> Arrangement | None:
        """The same, if the minimum passes on those nodes with all the victims gone.

        A later member's victim may have been an earlier one's peer. The members are placed just as they will
        be once their nodes are clear, so that what is confirmed now starts then.
        """
        cluster, slots, passed = self.cluster, arrangement.slots, dict[PodRecord, int]()
        if len(slots) < self.need:
            return None
        with cluster.trial(without=arrangement.all_victims):
            left = _peer_seekers_first(filter(slots.__contains__, self.members))
            while left:
                for pod in left:
                    if self._evaluate(pod).feasible[slots[pod]]:
                        cluster.place(pod, slots[pod])
                        passed[pod] = slots[pod]
                still_left = [pod for pod in left if not pod.placed]
                left = still_left if self._order_matters and still_left != left else []
            devices = {pod: chosen for pod in passed if (chosen := cluster.devices.chosen_for(pod))}
        evictors = {pod for pod, victims in arrangement.victims.items() if victims}
        if len(passed) < self.need or not evictors <= passed.keys():
            return None
        return Arrangement(passed, arrangement.victims, devices=devices)

    def _strategies(
        self, preferred: Mapping[PodRecord, int], searcher: Searcher | None
    ) -> Iterator[_Strategy]:
        cluster, members = self.cluster, self.members
        if preferred:
            holders_first = sorted(members, key=lambda pod: pod not in preferred)
            yield _Strategy(holders_first, partial(self._as_held, preferred))
        else:
            yield _Strategy(members)
        kinds = likenesses(cluster, members, self.profile)
        if len(examples := {kind: pod for pod, kind in kinds.items()}) > 1:
            yield _Strategy(members, self._tightest)
            choices = {kind: int(self._evaluate(pod).feasible.sum()) for kind, pod in examples.items()}
            yield _Strategy(sorted(members, key=lambda pod: choices[kinds[pod]]), self._tightest)
            yield _Strategy(members[::-1], self._tightest)
        for sharing in ways_to_share(cluster, self.profile, members, searcher):
            yield _Strategy(members, self._highest, sharing)
        # Members that must be together go wherever the first does, so each place for it gets a turn.
        if leader := next((each for each in members if each.shape.constraints.affinity), None):
            evaluation = Evaluation(cluster, leader, on_one_node(self.profile))
            removable = searcher(evaluation).removable if searcher else None
            for domain in promising_domains(evaluation, self.need, removable):
                yield _Strategy(_peer_seekers_first(members), self._highest, domain)

    def _run(self, strategy: _Strategy, searcher: Searcher | None) -> Arrangement:
        arrangement, left = Arrangement(), strategy.members
        with self.cluster.trial():
            for finder in [None, VictimFinder(self.cluster, searcher, self.rng)] if searcher else [None]:
                tried, left = left, self._place(left, strategy, finder, arrangement)
                while self._order_matters and 0 < len(left) < len(tried):
                    tried, left = left, self._place(left, strategy, finder, arrangement)
        return arrangement

    def _place(
        self,
        members: list[PodRecord],
        strategy: _Strategy,
        finder: VictimFinder | None,
        arrangement: Arrangement,
    ) -> list[PodRecord]:
        """Returns those that found no node."""
        cluster, streak = self.cluster, Streak(self.cluster, self.profile)
        left: list[PodRecord] = []
        refused: set[Hashable] = set()
        for pod in members:
            if finder and len(arrangement.slots) >= self.need:
                return []
            # Victims are of use only if the minimum is reached.
            if finder and not self._order_matters and len(self.members) - len(left) < self.need:
                return []
            among = strategy.domain.confining(pod, arrangement) if strategy.domain else None
            slot = None
            if not (refused and (likeness(cluster, pod, self.profile), among is None) in refused):
                slot = None if strategy.choose else streak.best_slot(pod, self.rng)
                if slot is None:
                    slot = self._find(self._evaluate(pod), strategy, among, finder, arrangement)
                if slot is None:
                    refused.add((likeness(cluster, pod, self.profile), among is None))
            if slot is None:
                left.append(pod)
                continue
            refused.clear()
            cluster.place(pod, slot)
            streak.placed(pod, slot)
            arrangement.slots[pod] = slot
        return left

    def _find(
        self,
        evaluation: Evaluation,
        strategy: _Strategy,
        among: Mask | None,
        finder: VictimFinder | None,
        arrangement: Arrangement,
    ) -> int | None:
        """A node for one member, whose victims are then gone."""
        feasible = evaluation.feasible if among is None else evaluation.feasible & among
        if feasible.any():
            return (
                strategy.choose(evaluation, feasible) if strategy.choose else evaluation.best_slot(self.rng)
            )
        if finder and (candidate := finder.find(evaluation, among)):
            arrangement.victims[evaluation.pod] = candidate.victims
            take_away(self.cluster, candidate.victims)
            return candidate.slot
        if not evaluation.fits:
            refusal = refusal_of(evaluation)
            arrangement.refusal = arrangement.refusal or refusal
            arrangement.wakes |= refusal.wakes
        return None

    def _evaluate(self, pod: PodRecord) -> Evaluation:
        return Evaluation(self.cluster, pod, self.profile)

    def _as_held(self, preferred: Mapping[PodRecord, int], evaluation: Evaluation, among: Mask) -> int | None:
        slot = preferred.get(evaluation.pod)
        return slot if slot is not None and among[slot] else evaluation.best_slot(self.rng)

    def _tightest(self, evaluation: Evaluation, among: Mask) -> int:
        cluster, free = self.cluster, np.zeros(self.cluster.slots.size)
        for resource in _resources([evaluation.pod]):
            sizes = divisor(cluster, resource).amounts
            free += (sizes - cluster.requested.reals(resource)) / sizes.max()
        return int(np.where(among, free, np.inf).argmin())

    def _highest(self, evaluation: Evaluation, among: Mask) -> int:
        return int(np.where(among, evaluation.totals(), -np.inf).argmax())


def _peer_seekers_first(pods: Iterable[PodRecord]) -> list[PodRecord]:
    """A member that may start its group must do so before a peer elsewhere draws it away."""
    return sorted(pods, key=lambda pod: not pod.shape.constraints.affinity)


def _resources(pods: list[PodRecord]) -> list[str]:
    """Pod slots decide only between pods that ask for nothing else."""
    return sorted({name for pod in pods for name in pod.demand.requests if name != PODS}) or [PODS]
