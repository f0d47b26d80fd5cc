"""The search for victims: node by node in Python, by arithmetic on each check's `Room`."""

import copy
import random
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from scheduler.cache.columns import Mask
from scheduler.engine.eviction import elsewhere
from scheduler.engine.eviction.harm import (
    SECOND_LOOKS,
    Candidate,
    gang_breaking,
    guards_of,
    importance,
    over_budget,
    overruns,
    started,
    ways_to_spend,
)
from scheduler.engine.eviction.rights import Removable
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.model.record import PodRecord
from scheduler.rules.joint_room import JointRoom
from scheduler.rules.rule import Check

_MIN_CANDIDATES = 100

Takers = dict[tuple[object, ...], list[PodRecord]]
"""What searches with the same rights can share, while pods only leave."""


class Search:
    """With `thrifty`, it spares guarded pods even within their allowance.

    With `local`, all victims are on the preemptor's node, even those for a budget or a cluster resource.
    """

    def __init__(
        self,
        evaluation: Evaluation,
        removable: Removable,
        *,
        thrifty: bool = False,
        local: bool = False,
        takers: Takers | None = None,
    ) -> None:
        self.evaluation, self._cluster = evaluation, evaluation.cluster
        self.removable, self._thrifty = removable, thrifty
        rooms = [check.room for _, check in evaluation.checks if check.room]
        self._rooms = [room for room in rooms if not isinstance(room, JointRoom)]
        self._joint_rooms = [room for room in rooms if isinstance(room, JointRoom)]
        self._shared_rooms = [room for room in rooms if room.shared and not local]
        self._takers: list[PodRecord] = []
        if self._shared_rooms and evaluation.resolvable.any():
            known = {} if takers is None else takers
            key = evaluation.pod.priority, *(check.reason for check in evaluation.shared_shortages)
            if key not in known:
                known[key] = elsewhere.takers(self._cluster, self._shared_rooms, removable)
            self._takers = known[key]
        self.reasons: Counter[str] = Counter()
        """Why nodes would still be refused with every removable pod gone."""

    @property
    def worth_trying(self) -> Mask:
        return self.evaluation.resolvable & (self.removable.hosts | bool(self._cover))

    def best(self, rng: random.Random, among: Mask | None = None) -> Candidate | None:
        """The least harmful candidate that the real filters confirm."""
        return self.for_counters_alone(rng, among) or self._least_harmful(self._sample(rng, among), among)

    def for_counters_alone(self, rng: random.Random, among: Mask | None = None) -> Candidate | None:
        """If some node lacks nothing but shared counters, there is no need to search the nodes."""
        if not self._cover:
            return None
        passing = self._resolvable(among)
        for _, check in self.evaluation.checks:
            if not (check.room and check.room.shared):
                passing = passing & ~check.refused
        # Where it can, it takes a victim's place, as any other preemptor does.
        vacated = np.zeros_like(passing)
        vacated[[pod.slot for pod in self._cover]] = True
        slot = self.evaluation.best_slot(rng, passing & vacated if (passing & vacated).any() else passing)
        candidate = None if slot is None else self._from(slot, self._cover)
        return self._least_harmful([candidate], among) if candidate else None

    def candidates(self, among: Mask | None = None, offset: int = 0) -> Iterator[Candidate]:
        nodes = self.worth_trying & self._resolvable(among)
        for slot in np.roll(nodes.nonzero()[0], -offset).tolist():
            if candidate := self.on(slot):
                yield candidate

    def on(self, slot: int) -> Candidate | None:
        pods = list(self._removable_on(slot))
        if self._takers:
            pods += [pod for pod in self._cover if pod.slot != slot]
        return self._from(slot, pods)

    def confirms(self, candidate: Candidate) -> bool:
        """A `Room` cannot tell of all that a pod's leaving changes, so the filters have the last word."""
        with self._cluster.trial(without=candidate.victims):
            evaluation = self.evaluation.again()
            if evaluation.feasible[candidate.slot]:
                return True
            self.reasons[evaluation.reasons(candidate.slot)[0].reason] += 1
            return False

    @cached_property
    def _cover(self) -> list[PodRecord]:
        if not self._takers:
            return []
        return elsewhere.cheapest_cover(
            self._cluster, self._shared_rooms, self._takers, self.removable, thrifty=self._thrifty
        )

    def _sample(self, rng: random.Random, among: Mask | None) -> list[Candidate]:
        """As many as kube-scheduler would look at, the least harmful first."""
        tried = int(np.count_nonzero(self.evaluation.resolvable))
        enough, found, harmless = max(_MIN_CANDIDATES, tried // 10), [], False
        for candidate in self.candidates(among, rng.randrange(tried or 1)):
            found.append(candidate)
            harmless = harmless or not (
                candidate.budget_violations or candidate.gang_breaks or candidate.guarded
            )
            if harmless and len(found) >= enough:
                break
        found.sort(key=lambda each: started(each.victims[0]), reverse=True)
        found.sort(key=lambda each: each.harm)
        return found

    def _least_harmful(self, found: list[Candidate], among: Mask | None) -> Candidate | None:
        best = next(filter(self.confirms, found), None)
        if best and overruns(self._cluster, best.victims):
            best = next(filter(self.confirms, self._within_allowances(found)), best)
        return best and self._in_a_victims_place(best, self._resolvable(among))

    def _in_a_victims_place(self, candidate: Candidate, nodes: Mask) -> Candidate:
        """A victim on another node leaves a place there, which may need fewer of the rest to go."""
        for slot in sorted({each.slot for each in candidate.victims} - {candidate.slot}):
            other = self._from(slot, candidate.victims) if nodes[slot] else None
            if other and len(other.victims) < len(candidate.victims) and self.confirms(other):
                return self._in_a_victims_place(other, nodes)
        return candidate

    def _within_allowances(self, found: list[Candidate]) -> Iterator[Candidate]:
        """Putting pods back in one order, as kube-scheduler does, can miss victims that overrun nothing."""
        cluster, looks = self._cluster, 0
        found = [each for each in found if each.has_alternatives]
        yield from (each for each in found if not overruns(cluster, each.victims))
        for slot in (each.slot for each in found):
            pods = {*self._removable_on(slot), *(pod for pod in self._takers if pod.placed)}
            for may_go in ways_to_spend(cluster, pods):
                other = self._only(may_go).on(slot)
                if other and not overruns(cluster, other.victims):
                    yield other
                if (looks := looks + len(pods)) > SECOND_LOOKS:
                    return

    def _only(self, wanted: Callable[[PodRecord], bool]) -> "Search":
        narrower = copy.copy(self)
        narrower.removable, narrower.reasons = self.removable.only(wanted), Counter()
        vars(narrower).pop("_cover", None)
        return narrower

    def _resolvable(self, among: Mask | None) -> Mask:
        return self.evaluation.resolvable if among is None else self.evaluation.resolvable & among

    def _removable_on(self, slot: int) -> Iterator[PodRecord]:
        return self.removable.on(self._cluster, slot)

    def _from(self, slot: int, pods: list[PodRecord]) -> Candidate | None:
        """Takes these pods away, and puts back each that the preemptor can do with, the costliest first."""
        cluster = self._cluster
        shares = {
            pod: [room.share(pod, slot) if room.shared or pod.slot == slot else 0 for room in self._rooms]
            for pod in pods
        }
        slack = [int(room.spare[slot]) - room.need for room in self._rooms]
        slack = [sum(column) for column in zip(slack, *shares.values(), strict=True)]
        gone = {pod for pod in pods if pod.slot == slot}
        if failures := self._failures(slot, slack, gone):
            self.reasons.update(failures)
            return None
        pods = sorted(pods, key=importance)
        if self._shared_rooms:
            # Its node may change while its victims elsewhere are leaving, and must not cost new ones.
            pods.sort(key=lambda pod: pod.leaving)
        guards = guards_of(cluster, pods)
        overrunning, breaking = over_budget(guards), gang_breaking(cluster, pods)
        guarded = guards if self._thrifty else {}
        if overrunning or guarded or breaking:
            pods.sort(key=lambda pod: (pod not in overrunning, pod not in guarded, pod not in breaking))
        victims = []
        for pod in pods:
            left = [spare - share for spare, share in zip(slack, shares[pod], strict=True)]
            if min(left, default=0) < 0 or (self._joint_rooms and self._lacks_joint_room(slot, gone - {pod})):
                victims.append(pod)
            else:
                slack = left
                gone.discard(pod)
        if not victims:
            return None
        victims.sort(key=importance)
        has_allowance = any(each.allowance > 0 for budgets in guards.values() for each in budgets)
        return Candidate(
            slot,
            victims,
            len(overrunning.intersection(victims)),
            len(gang_breaking(cluster, victims)),
            len(guarded.keys() & victims),
            has_allowance or bool(self._shared_rooms),
        )

    def _lacks_joint_room(self, slot: int, gone: set[PodRecord]) -> bool:
        return any(room.spare_without(slot, gone) < room.need for room in self._joint_rooms)

    def _failures(self, slot: int, slack: list[int], gone: set[PodRecord]) -> list[str]:
        slacks = iter(slack)

        def fails(check: Check) -> bool:
            if isinstance(check.room, JointRoom):
                return check.room.spare_without(slot, gone) < check.room.need
            return next(slacks) < 0 if check.room else bool(check.refused[slot])

        failing = [(rule, check) for rule, check in self.evaluation.checks if fails(check)]
        if not failing:
            return []
        first = failing[0][0]
        return [check.reason for rule, check in failing if rule is first][: None if first.reports_all else 1]
