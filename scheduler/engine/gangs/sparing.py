"""Puts back the victims that a gang turns out not to need.

Members choose their victims one after another, and what a later one frees may do for an earlier one too.
"""

from collections.abc import Iterable

from scheduler.engine.eviction.harm import gang_breaking, guards_of, importance, over_budget
from scheduler.engine.eviction.rights import evictable_by_members
from scheduler.engine.gangs.arrangement import Arrangement
from scheduler.engine.gangs.arranger import Arranger
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.model.record import PodRecord


def with_fewest_victims(arranger: Arranger, arrangement: Arrangement) -> Arrangement:
    cluster, victims = arranger.cluster, sorted(arrangement.all_victims, key=importance)
    overrunning, breaking = over_budget(guards_of(cluster, victims)), gang_breaking(cluster, victims)
    victims.sort(key=lambda pod: (pod not in overrunning, pod not in breaking))
    if victims:
        arrangement = _by_moving_members(arranger, arrangement, victims)
    needed = set(arrangement.all_victims)
    for victim in victims:
        if victim in needed and arranger.exhaustive.has_steps:
            with cluster.trial(without=needed - {victim}):
                found = arranger.exhaustive.arrangement()
            if found and (fewer := attributed(arranger, found.slots, needed - {victim})):
                arrangement, needed = fewer, needed - {victim}
    return arrangement


def _by_moving_members(arranger: Arranger, arrangement: Arrangement, victims: list[PodRecord]) -> Arrangement:
    cluster, homes = arranger.cluster, {victim: victim.slot for victim in victims}
    with cluster.trial(without=victims):
        sparing = _Sparing(arranger, arrangement)
        needed = [victim for victim in victims if not sparing.puts_back(victim, homes[victim])]
    if len(needed) == len(victims):
        return arrangement
    return attributed(arranger, sparing.slots, needed) or arrangement


class _Sparing:
    """Works inside a trial in which every victim is gone."""

    def __init__(self, arranger: Arranger, arrangement: Arrangement) -> None:
        self._arranger, self._cluster = arranger, arranger.cluster
        self.slots = dict(arrangement.slots)
        self._evictors = {each: pod for pod, victims in arrangement.victims.items() for each in victims}
        for pod, slot in self.slots.items():
            self._cluster.place(pod, slot)
        # A victim may have freed a counter for members anywhere. One of each kind stands for the rest.
        self._users_of_counters = list({frozenset(pod.demand.requests): pod for pod in self.slots}.values())

    def puts_back(self, victim: PodRecord, slot: int) -> bool:
        cluster = self._cluster
        neighbours = [pod for pod in cluster.pods_on[slot] if pod in self.slots]
        affected = dict.fromkeys([*neighbours, self._evictors[victim], *self._users_of_counters])
        with cluster.trial():
            cluster.place(victim, slot, allocate=False)
            if not all(map(self._refit, affected)):
                return False
            moved = {pod: pod.slot for pod in affected if pod.slot != self.slots[pod]}
        cluster.place(victim, slot, allocate=False)
        for pod, to in moved.items():
            cluster.unplace(pod)
            cluster.place(pod, to)
        self.slots |= moved
        return True

    def _refit(self, pod: PodRecord) -> bool:
        """It stays if it still passes there, and else goes to another node."""
        cluster, slot = self._cluster, pod.slot
        cluster.unplace(pod)
        evaluation = Evaluation(cluster, pod, self._arranger.profile)
        if not evaluation.fits:
            return False
        cluster.place(pod, slot if evaluation.feasible[slot] else int(evaluation.feasible.argmax()))
        return True


def attributed(
    arranger: Arranger, slots: dict[PodRecord, int], victims: Iterable[PodRecord]
) -> Arrangement | None:
    """Gives each victim to a member that may evict it, one on its node if there are any, and confirms it."""
    rights = evictable_by_members(arranger.cluster, slots)
    on_node: dict[int, list[PodRecord]] = {}
    for pod, slot in slots.items():
        on_node.setdefault(slot, []).append(pod)
    found: dict[PodRecord, list[PodRecord]] = {}
    for victim in sorted(victims, key=importance):
        evictor = next((pod for pod in on_node.get(victim.slot, slots) if rights[pod].allows(victim)), None)
        if evictor is None:
            return None
        found.setdefault(evictor, []).append(victim)
    return arranger.confirmed(Arrangement(slots, found))
