"""Which pods to evict, and on which node, to make room for one of higher priority."""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.engine.placement.refusal import summary
from scheduler.model.policy import Preemption
from scheduler.model.record import PodRecord
from scheduler.rules.joint_room import JointRoom
from scheduler.rules.rule import Check

NO_VICTIMS = "No preemption victims found for incoming pod"
NOT_HELPFUL = "Preemption is not helpful for scheduling"
NEVER = "not eligible due to preemptionPolicy=Never."
STILL_TERMINATING = "not eligible due to a terminating pod on the nominated node."
TURNED_OFF = "not eligible due to the scheduling policy's preemption=Never."
ALL_WOULD_HELP = "Evicting another scheduler's pods would make room: the policy's preemption=All allows that."

_MIN_CANDIDATES = 100
# Sorts after every timestamp: a pod that has not started is the youngest.
_NOT_STARTED = "~"

Removable = Callable[[PodRecord], bool]


class Candidate(NamedTuple):
    slot: int
    victims: list[PodRecord]
    """The most important first."""
    budget_violations: int
    gang_breaks: int

    @property
    def harm(self) -> tuple[int, ...]:
        priorities = [victim.priority for victim in self.victims]
        total = sum(priorities) + 2**31 * len(priorities)
        return self.budget_violations, self.gang_breaks, priorities[0], total, len(priorities)


def awaits_victims(evaluation: Evaluation) -> bool:
    """Whether room is already being cleared on the pod's nominated node."""
    cluster, pod = evaluation.cluster, evaluation.pod
    hold = cluster.holds.get(pod)
    slot = cluster.nodes.slot_of(hold.node) if hold and not hold.reserved_by else None
    if slot is None or not evaluation.resolvable[slot] or pod.shape.spec.preemption_policy == "Never":
        return False
    return any(is_leaving(each) and each.priority < pod.priority for each in cluster.pods_on[slot])


def is_evicting(cluster: Cluster, pod: PodRecord) -> bool:
    """Whether a victim on the pod's nominated node has yet to be deleted."""
    hold = cluster.holds.get(pod)
    slot = cluster.nodes.slot_of(hold.node) if hold and not hold.reserved_by else None
    return slot is not None and any(
        each.evicting and not each.terminating and each.priority < pod.priority
        for each in cluster.pods_on[slot]
    )


def is_leaving(pod: PodRecord) -> bool:
    return pod.evicting or (pod.terminating and pod.preempted)


def preempt(evaluation: Evaluation, rng: random.Random) -> Candidate | str:
    """The least harmful eviction that lets the pod pass every filter, or why there is none."""
    cluster, pod, mode = evaluation.cluster, evaluation.pod, evaluation.cluster.policy.preemption
    if pod.shape.spec.preemption_policy == "Never":
        return NEVER
    if mode is Preemption.NEVER:
        return TURNED_OFF
    anyone, own = _with_lower_priority(cluster, pod)

    def lower(other: PodRecord) -> bool:
        return other.priority < pod.priority

    def lower_and_own(other: PodRecord) -> bool:
        return lower(other) and other.scheduler_name == pod.scheduler_name

    removable, hosts = (lower, anyone) if mode is Preemption.ALL else (lower_and_own, own)
    search = Search(evaluation, removable)
    if best := search.best(hosts, rng):
        return best
    search.reasons[NO_VICTIMS] = int(np.count_nonzero(evaluation.resolvable & ~hosts))
    search.reasons[NOT_HELPFUL] = len(cluster.nodes) - int(np.count_nonzero(evaluation.resolvable))
    message = summary(len(cluster.nodes), search.reasons)
    if mode is Preemption.OWN_PODS and any(Search(evaluation, lower).candidates(anyone, 0)):
        return f"{message} {ALL_WOULD_HELP}"
    return message


def _with_lower_priority(cluster: Cluster, pod: PodRecord) -> tuple[Mask, Mask]:
    anyone, own = np.zeros_like(cluster.nodes.present), np.zeros_like(cluster.nodes.present)
    for (priority, scheduler_name), counts in cluster.priorities.items():
        if priority < pod.priority:
            hosts = counts.vector(cluster.slots) > 0
            anyone |= hosts
            if scheduler_name == pod.scheduler_name:
                own |= hosts
    return anyone, own


class Search:
    """Tries nodes by arithmetic on each check's `Room`, and confirms the winner with the real filters."""

    def __init__(self, evaluation: Evaluation, removable: Removable) -> None:
        self._evaluation = evaluation
        self._cluster = evaluation.cluster
        self._removable = removable
        rooms = [check.room for _, check in evaluation.checks if check.room]
        self._rooms = [room for room in rooms if not isinstance(room, JointRoom)]
        self._joint_rooms = [room for room in rooms if isinstance(room, JointRoom)]
        self.reasons: Counter[str] = Counter()
        """Why nodes would still be refused with every removable pod gone."""

    def best(self, hosts: Mask, rng: random.Random) -> Candidate | None:
        tried = int(np.count_nonzero(self._evaluation.resolvable))
        enough, found, harmless = max(_MIN_CANDIDATES, tried // 10), [], False
        for candidate in self.candidates(hosts, rng.randrange(tried or 1)):
            found.append(candidate)
            harmless = harmless or not (candidate.budget_violations or candidate.gang_breaks)
            if harmless and len(found) >= enough:
                break
        found.sort(key=lambda each: _started(each.victims[0]), reverse=True)
        found.sort(key=lambda each: each.harm)
        return next(filter(self._confirmed, found), None)

    def candidates(self, hosts: Mask, offset: int) -> Iterator[Candidate]:
        for slot in np.roll((self._evaluation.resolvable & hosts).nonzero()[0], -offset).tolist():
            if candidate := self.on(slot):
                yield candidate

    def on(self, slot: int) -> Candidate | None:
        pods = list(filter(self._removable, self._cluster.pods_on[slot]))
        shares = {pod: [room.share(pod, slot) for room in self._rooms] for pod in pods}
        slack = [int(room.spare[slot]) - room.need for room in self._rooms]
        slack = [sum(column) for column in zip(slack, *shares.values(), strict=True)]
        if failures := self._failures(slot, slack, pods):
            self.reasons.update(failures)
            return None
        pods.sort(key=_importance)
        over_budget, gang_breaking = self._over_budget(pods), self._gang_breaking(pods)
        victims, gone = [], set(pods)
        # Pods are put back while the preemptor still fits, those that are costly to evict first.
        for pod in sorted(pods, key=lambda each: (each not in over_budget, each not in gang_breaking)):
            left = [room - share for room, share in zip(slack, shares[pod], strict=True)]
            if min(left, default=0) < 0 or (self._joint_rooms and self._lacks_joint_room(slot, gone - {pod})):
                victims.append(pod)
            else:
                slack = left
                gone.remove(pod)
        victims.sort(key=_importance)
        violations = len(over_budget.intersection(victims))
        return Candidate(slot, victims, violations, len(self._gang_breaking(victims))) if victims else None

    def _lacks_joint_room(self, slot: int, gone: set[PodRecord]) -> bool:
        return any(room.spare_without(slot, gone) < room.need for room in self._joint_rooms)

    def _failures(self, slot: int, slack: list[int], gone: list[PodRecord]) -> list[str]:
        slacks = iter(slack)

        def fails(check: Check) -> bool:
            if isinstance(check.room, JointRoom):
                return check.room.spare_without(slot, gone) < check.room.need
            return next(slacks) < 0 if check.room else bool(check.refused[slot])

        failing = [(rule, check) for rule, check in self._evaluation.checks if fails(check)]
        if not failing:
            return []
        first = failing[0][0]
        return [check.reason for rule, check in failing if rule is first][: None if first.reports_all else 1]

    def _over_budget(self, pods: list[PodRecord]) -> set[PodRecord]:
        used: dict[str, int] = {}
        violating = set()
        for pod in pods:
            for budget in self._cluster.workloads.disruption_budgets(pod.namespace):
                if (
                    pod.labels
                    and pod.name not in budget.already_disrupted
                    and budget.selector.matches(pod.labels)
                ):
                    used[budget.key] = used.get(budget.key, 0) + 1
                    if used[budget.key] > budget.allowed:
                        violating.add(pod)
        return violating

    def _gang_breaking(self, pods: list[PodRecord]) -> set[PodRecord]:
        gangs = self._cluster.gangs
        lost: dict[str, int] = {}
        breaking = set()
        for pod in reversed(pods if gangs.by_key else ()):
            gang = gangs.of(pod)
            if (
                gang
                and pod in gang.placed
                and (shortfall := gangs.shortfall(gang)) is not None
                and shortfall <= 0
            ):
                lost[gang.key] = lost.get(gang.key, 0) + 1
                if lost[gang.key] > -shortfall:
                    breaking.add(pod)
        return breaking

    def _confirmed(self, candidate: Candidate) -> bool:
        with self._cluster.trial(without=candidate.victims):
            return bool(self._evaluation.again().feasible[candidate.slot])


def _started(pod: PodRecord) -> str:
    return pod.start_time or _NOT_STARTED


def _importance(pod: PodRecord) -> tuple[int, str, bool, str]:
    # Between equals, one that is leaving anyway is the better victim.
    return -pod.priority, _started(pod), pod.terminating or pod.evicting, pod.key
