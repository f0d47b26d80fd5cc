"""The search for victims, on the nodes that the outlook leaves, by arithmetic on each check's `Room`."""

import copy
import random
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from operator import sub

import numpy as np

from scheduler.cache.columns import Mask
from scheduler.engine.eviction import elsewhere, outlook
from scheduler.engine.eviction.harm import (
    SECOND_LOOKS,
    Candidate,
    Harm,
    gang_breaking,
    guards_of,
    importance,
    is_harmless,
    over_budget,
    overruns,
    started,
    ways_to_spend,
)
from scheduler.engine.eviction.rights import Removable
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.model.record import PodRecord
from scheduler.rules.joint_room import JointRoom
from scheduler.rules.rule import Check, Room

# kube-scheduler compares every candidate up to this many, and beyond that a random sample.
_ALL_COMPARED = 100
# Beyond that, a search by promise ends when this many candidates in a row were no better.
_PATIENCE = 16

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
        self._checks = [
            check for _, check in evaluation.checks if check.room and not isinstance(check.room, JointRoom)
        ]
        self._joint_rooms = [room for room in rooms if isinstance(room, JointRoom)]
        self._shared_rooms = [room for room in rooms if room.shared and not local]
        self._known_takers = {} if takers is None else takers
        self.reasons: Counter[str] = Counter()
        """Why nodes would still be refused with every removable pod gone."""
        self.nodes_tried = 0

    @property
    def worth_trying(self) -> Mask:
        return self.evaluation.resolvable & (self.removable.hosts | bool(self._cover))

    @cached_property
    def hopeful(self) -> Mask:
        """Those worth trying, but for the ones that the columns rule out."""
        nodes = self.worth_trying
        if not (self.removable.crowd and nodes.any()):
            return nodes
        lost, reasons = outlook.out_of_reach(self.evaluation, self.removable.crowd, nodes)
        self.reasons.update(reasons)
        return nodes > lost

    def best(self, rng: random.Random, among: Mask | None = None) -> Candidate | None:
        """The least harmful candidate that the real filters confirm."""
        found = (self._least_harmful(sample, among) for sample in self._samples(rng, among))
        return self.for_counters_alone(rng, among) or next(filter(None, found), None)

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

    def candidates(self, among: Mask | None = None) -> Iterator[Candidate]:
        for slot in (self.hopeful & self._resolvable(among)).nonzero()[0].tolist():
            if candidate := self.on(slot):
                yield candidate

    def on(self, slot: int) -> Candidate | None:
        self.nodes_tried += 1
        pods = list(self._removable_on(slot))
        if self._takers:
            pods += [pod for pod in self._cover if pod.slot != slot]
        return self._from(slot, pods)

    def again(self, earlier: Candidate) -> Candidate | None:
        """Those of its victims that are still needed, if they are still enough and cost no more."""
        pods = [pod for pod in earlier.victims if pod.placed and self.removable.allows(pod)]
        found = self._from(earlier.slot, pods) if self.evaluation.resolvable[earlier.slot] else None
        return found if found and found.harm <= earlier.harm and self.confirms(found) else None

    def confirms(self, candidate: Candidate) -> bool:
        """A `Room` cannot tell of all that a pod's leaving changes, so the filters have the last word."""
        with self._cluster.trial(without=candidate.victims):
            evaluation = self.evaluation.again()
            if evaluation.feasible[candidate.slot]:
                return True
            self.reasons[evaluation.reasons(candidate.slot)[0].reason] += 1
            return False

    @cached_property
    def _is_closed(self) -> Mask:
        """Refused by a check that has no room."""
        closed = np.zeros_like(self.evaluation.feasible)
        for _, check in self.evaluation.checks:
            if not check.room:
                closed |= check.refused
        return closed

    @cached_property
    def _takers(self) -> list[PodRecord]:
        evaluation, removable = self.evaluation, self.removable
        if not (
            self._shared_rooms
            and removable.hosts.any()
            and evaluation.resolvable.any()
            and all(outlook.can_cover(room, removable.crowd) for room in self._shared_rooms)
        ):
            return []
        key = evaluation.pod.priority, *(check.reason for check in evaluation.shared_shortages)
        if key not in self._known_takers:
            self._known_takers[key] = elsewhere.takers(self._cluster, self._shared_rooms, removable)
        return self._known_takers[key]

    @cached_property
    def _cover(self) -> list[PodRecord]:
        if not self._takers:
            return []
        return elsewhere.cheapest_cover(
            self._cluster, self._shared_rooms, self._takers, self.removable, thrifty=self._thrifty
        )

    def _samples(self, rng: random.Random, among: Mask | None) -> Iterator[list[Candidate]]:
        """The candidates to compare, the least harmful first. More follow, in case none is confirmed."""
        slots = (self.hopeful & self._resolvable(among)).nonzero()[0]
        if not len(slots):
            return
        slots, may_be_harmless = np.roll(slots, -rng.randrange(len(slots))), len(slots)
        compares_all = len(slots) <= _ALL_COMPARED
        if self.removable.crowd and not compares_all:
            slots, may_be_harmless = outlook.by_promise(self.evaluation, self.removable.crowd, slots)
        found: list[Candidate] = []
        least: Harm = ()
        no_better = 0
        for index, slot in enumerate(slots.tolist()):
            if not (candidate := self.on(slot)):
                continue
            found.append(candidate)
            harm = candidate.harm
            least, no_better = (least, no_better + 1) if least and least <= harm else (harm, 0)
            if (
                not compares_all
                and no_better >= _PATIENCE
                and (is_harmless(least) or index >= may_be_harmless + _PATIENCE)
            ):
                yield _ranked(found)
                found, least = [], ()
        yield _ranked(found)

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
        cluster.pace()
        # A room that has enough as it is, and that no pod's leaving takes from, bears on no choice.
        rooms = [
            check.room
            for check in self._checks
            if check.room and (check.refused[slot] or not check.resolvable)
        ]
        columns = [
            [room.share(pod, slot) if room.shared or pod.slot == slot else 0 for pod in pods]
            for room in rooms
        ]
        slack = [
            int(room.spare[slot]) - room.need + sum(column)
            for room, column in zip(rooms, columns, strict=True)
        ]
        gone = {pod for pod in pods if pod.slot == slot}
        if min(slack, default=0) < 0 or self._is_closed[slot] or self._lacks_joint_room(slot, gone):
            short = [room for room, spare in zip(rooms, slack, strict=True) if spare < 0]
            self.reasons.update(self._failures(slot, short, gone))
            return None
        shares = dict(zip(pods, zip(*columns, strict=True), strict=False))
        pods = sorted(pods, key=importance)
        if self._shared_rooms:
            # Its node may change while its victims elsewhere are leaving, and must not cost new ones.
            pods.sort(key=lambda pod: pod.leaving)
        guards = guards_of(cluster, pods)
        overrunning, breaking = over_budget(guards), gang_breaking(cluster, pods)
        for pod in overrunning:
            if spent := next((each for each in guards[pod] if each.allowance <= 0), None):
                cluster.disruption.shield(pod, spent)
        guarded = guards if self._thrifty else {}
        if overrunning or guarded or breaking:
            pods.sort(key=lambda pod: (pod not in overrunning, pod not in guarded, pod not in breaking))
        victims = []
        for pod in pods:
            left = list(map(sub, slack, shares.get(pod, ())))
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

    def _failures(self, slot: int, short: list[Room], gone: set[PodRecord]) -> list[str]:
        def fails(check: Check) -> bool:
            if isinstance(check.room, JointRoom):
                return check.room.spare_without(slot, gone) < check.room.need
            return any(check.room is each for each in short) if check.room else bool(check.refused[slot])

        failing = [(rule, check) for rule, check in self.evaluation.checks if fails(check)]
        first = failing[0][0]
        return [check.reason for rule, check in failing if rule is first][: None if first.reports_all else 1]


def _ranked(found: list[Candidate]) -> list[Candidate]:
    youngest_first = sorted(found, key=lambda each: started(each.victims[0]), reverse=True)
    return sorted(youngest_first, key=lambda each: each.harm)
