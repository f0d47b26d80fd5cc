"""One pod put to every rule. Every face of Loadline gets its answer here."""

import random
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask, Reals
from scheduler.engine.placement.held_room import respect_holds
from scheduler.engine.placement.ranking import best_of, weighted_scores
from scheduler.model.record import PodRecord
from scheduler.rules.profile import Profile, checks_of
from scheduler.rules.rule import Check, Filter, Scope, Scores


class Reason(NamedTuple):
    rule: str
    reason: str
    detail: str


class Verdict(NamedTuple):
    """The nodes that fail a check first, which is how kube-scheduler counts them."""

    rule: Filter
    check: Check
    nodes: Mask


class Evaluation:
    """Valid only until the cluster next changes: it reads the live columns."""

    def __init__(self, cluster: Cluster, pod: PodRecord, profile: Profile) -> None:
        self.cluster, self.pod, self.profile = cluster, pod, profile
        self.attempt = profile.attempt(cluster, pod)
        self.checks = checks_of(self.attempt)
        self.held_back = respect_holds(cluster, pod, self.checks)
        refused = ~cluster.nodes.present
        for _, check in self.checks:
            refused |= check.refused
        self.feasible: Mask = ~refused

    @property
    def fits(self) -> bool:
        return bool(self.feasible.any())

    def again(self) -> "Evaluation":
        """The same question, put to the cluster as it is now."""
        return Evaluation(self.cluster, self.pod, self.profile)

    def scores(self, among: Mask | None = None) -> dict[str, Scores]:
        """Weighted, by rule, and scaled among the feasible nodes or those given. Needs one at least."""
        return weighted_scores(self.attempt, self.feasible if among is None else among)

    def totals(self, among: Mask | None = None) -> Reals:
        scores = self.scores(among).values()
        total = np.full(self.cluster.slots.size, float(sum(each for each in scores if isinstance(each, int))))
        for each in scores:
            if not isinstance(each, int):
                total += each
        return total

    def best_slot(self, rng: random.Random, among: Mask | None = None) -> int | None:
        """Of the feasible nodes or those given: the one held for the pod, or else one that scores highest."""
        among, hold = self.feasible if among is None else among, self.cluster.holds.get(self.pod)
        if hold and (held := self.cluster.nodes.slot_of(hold.node)) is not None and among[held]:
            return held
        return best_of(np.where(among, self.totals(among), -np.inf), rng) if among.any() else None

    def reasons(self, slot: int) -> list[Reason]:
        """Every reason for one node, not only the first."""
        holds = self.cluster.holds
        holders = (
            holds.against(self.pod, holds.on[slot])
            if self.held_back is not None and self.held_back[slot]
            else ()
        )
        note = f" (room there is held for {min(each.key for each in holders)})" if holders else ""
        reasons = (
            Reason(
                rule.name, check.reason, check.detail(slot) + note * bool(check.room) if check.detail else ""
            )
            for rule, check in self.checks
            if check.refused[slot]
        )
        return list(dict.fromkeys(reasons))

    @cached_property
    def rejection(self) -> tuple[Filter, Check] | None:
        """The first check that refuses the pod as a whole."""
        return next(((rule, check) for rule, check in self.checks if check.whole_pod), None)

    @cached_property
    def verdicts(self) -> list[Verdict]:
        if self.rejection:
            return [Verdict(*self.rejection, self.cluster.nodes.present)]
        return list(self._first_failures())

    @cached_property
    def resolvable(self) -> Mask:
        """The refused nodes where evicting pods could help."""
        hopeless = self.feasible | ~self.cluster.nodes.present
        for _, check, nodes in self.verdicts:
            if (closed := check.hopeless) is not None:
                hopeless |= nodes & closed
        return ~hopeless

    @cached_property
    def shared_shortages(self) -> list[Check]:
        """The counters of no node that the pod is short of."""
        return [check for _, check in self.checks if check.room and check.room.shared]

    def histogram(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for verdict in self.verdicts:
            counts[verdict.check.reason] += int(np.count_nonzero(verdict.nodes))
        return counts

    def refused_by(self, scope: Scope) -> bool:
        """Whether some node passes everything that comes before this scope's rules."""
        return any(verdict.rule.scope is scope for verdict in self.verdicts)

    def _first_failures(self) -> Iterator[Verdict]:
        undecided = before_rule = self.cluster.nodes.present
        current = None
        for rule, check in self.checks:
            if rule is not current:
                current, before_rule = rule, undecided
            nodes = check.refused & (before_rule if rule.reports_all else undecided)
            if nodes.any():
                undecided = undecided & ~nodes
                yield Verdict(rule, check, nodes)
