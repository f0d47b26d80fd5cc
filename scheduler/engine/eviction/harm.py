"""What evicting a set of pods costs: to disruption budgets, to running gangs, and by priority."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, combinations, islice, product
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.cache.disruption import DisruptionBudget
from scheduler.cache.gangs import Gang
from scheduler.model.record import PodRecord

# Sorts after every timestamp: a pod that has not started is the youngest.
_NOT_STARTED = "~"
_MAX_WAYS_TO_SPEND = 64
SECOND_LOOKS = 20_000
"""How many pods may be gone through again, in all, to find victims that overrun no allowance."""

Harm = tuple[int, ...]
"""Less is better."""


class Candidate(NamedTuple):
    """A node for the preemptor, and the pods that must go for it."""

    slot: int
    victims: list[PodRecord]
    """The most important first."""
    budget_violations: int
    """As kube-scheduler counts them, which may be more than the `overruns` of the victims alone."""
    gang_breaks: int
    guarded: int = 0
    """In a thrifty search, the victims that take from any allowance."""
    has_alternatives: bool = False
    """Whether other victims for this node might overrun less."""

    @property
    def harm(self) -> Harm:
        priorities = [victim.priority for victim in self.victims]
        total = sum(priorities) + 2**31 * len(priorities)
        return self.budget_violations, self.guarded, self.gang_breaks, priorities[0], total, len(priorities)


def is_harmless(harm: Harm) -> bool:
    """Whether it costs no disruption budget and no gang anything."""
    return not any(harm[:3])


def started(pod: PodRecord) -> str:
    return pod.start_time or _NOT_STARTED


def importance(pod: PodRecord) -> tuple[int, str, bool, str]:
    """Sorts the most important first. Between equals, one that is leaving anyway is the better victim."""
    return -pod.priority, pod.start_time or _NOT_STARTED, pod.leaving, pod.key


class _Spending(dict[DisruptionBudget, int]):
    """How many evictions each budget has been charged."""

    def overruns(self, budgets: list[DisruptionBudget]) -> bool:
        return any(self.get(each, 0) >= each.allowance for each in budgets)

    def add(self, budgets: list[DisruptionBudget]) -> bool:
        """Returns whether this one overruns an allowance."""
        overruns = False
        for each in budgets:
            self[each] = taken = self.get(each, 0) + 1
            overruns |= taken > each.allowance
        return overruns


class Toll:
    """What pods that are evicted one after another take from allowances, and from gangs' spare members."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._spending = _Spending()
        self._taken: Counter[Gang] = Counter()

    def overruns(self, pod: PodRecord) -> bool:
        return self._spending.overruns(self._cluster.disruption.guarding(pod))

    def breaks_gang(self, pod: PodRecord) -> bool:
        gang = self._gang_losing(pod)
        shortfall = self._cluster.gangs.shortfall(gang) if gang else None
        # A gang that is below its minimum already has nothing left to lose.
        return bool(
            gang and shortfall is not None and 0 <= -shortfall - len(gang.evicting) <= self._taken[gang]
        )

    def add(self, pod: PodRecord) -> None:
        self._spending.add(self._cluster.disruption.guarding(pod))
        if gang := self._gang_losing(pod):
            self._taken[gang] += 1

    def _gang_losing(self, pod: PodRecord) -> Gang | None:
        gang = self._cluster.gangs.of(pod)
        return gang if gang and pod in gang.placed and not pod.evicting else None


def guards_of(cluster: Cluster, pods: Iterable[PodRecord]) -> dict[PodRecord, list[DisruptionBudget]]:
    """The guarded ones among these pods, in the same order."""
    budgets = cluster.disruption
    return {pod: guards for pod in pods if (guards := budgets.guarding(pod))} if budgets.by_key else {}


def over_budget(guards: dict[PodRecord, list[DisruptionBudget]]) -> set[PodRecord]:
    """Those that overrun an allowance, were all evicted in this order."""
    spending, overrunning = _Spending(), set()
    for pod, budgets in guards.items():
        if spending.add(budgets):
            overrunning.add(pod)
    return overrunning


def overruns(cluster: Cluster, victims: Iterable[PodRecord]) -> int:
    return len(over_budget(guards_of(cluster, victims)))


def harm_of(cluster: Cluster, victims: list[PodRecord]) -> Harm:
    """For victims on any nodes, ranked as a candidate's are."""
    if not victims:
        return ()
    victims = sorted(victims, key=importance)
    return Candidate(-1, victims, overruns(cluster, victims), len(gang_breaking(cluster, victims))).harm


def gang_breaking(cluster: Cluster, pods: Sequence[PodRecord]) -> set[PodRecord]:
    """Those that take a running gang below its minimum, were all evicted, the last first."""
    if not cluster.gangs.by_key:
        return set()
    toll, breaking = Toll(cluster), set()
    for pod in reversed(pods):
        if cluster.gangs.of(pod):
            if toll.breaks_gang(pod):
                breaking.add(pod)
            toll.add(pod)
    return breaking


def ways_to_spend(cluster: Cluster, pods: Iterable[PodRecord]) -> Iterator[Callable[[PodRecord], bool]]:
    """Choices of guarded pods that use up the allowances, the least important first.

    Each is given as a test that passes those and every unguarded pod.
    """
    guarding = cluster.disruption.guarding
    groups: dict[DisruptionBudget, list[PodRecord]] = {}
    for pod in sorted(filter(guarding, pods), key=importance, reverse=True):
        tightest = min(guarding(pod), key=lambda budget: budget.allowance)
        if tightest.allowance > 0:
            groups.setdefault(tightest, []).append(pod)
    choices = (
        islice(combinations(group, min(budget.allowance, len(group))), _MAX_WAYS_TO_SPEND)
        for budget, group in groups.items()
    )
    for choice in islice(product(*choices), _MAX_WAYS_TO_SPEND):
        yield _passing(cluster, set(chain.from_iterable(choice)))


def _passing(cluster: Cluster, chosen: set[PodRecord]) -> Callable[[PodRecord], bool]:
    return lambda pod: pod in chosen or not cluster.disruption.guarding(pod)
