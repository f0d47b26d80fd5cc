"""Tries every way to place a small gang of unlike members, when the usual orders have failed."""

from collections.abc import Iterator

from scheduler.cache.cluster import Cluster
from scheduler.engine.gangs.arrangement import Arrangement
from scheduler.engine.gangs.victims import Searcher, take_away
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.engine.placement.likeness import likenesses
from scheduler.model.record import PodRecord
from scheduler.rules.profile import Profile

_MAX_MEMBERS = 8
# For all of one decision. A step evaluates one member, or looks for victims on one node.
_MAX_STEPS = 1500


class Exhaustive:
    def __init__(self, cluster: Cluster, profile: Profile, members: list[PodRecord], need: int) -> None:
        self._cluster, self._profile, self._members, self._need = cluster, profile, members, need
        self._kinds = list(likenesses(cluster, members[:_MAX_MEMBERS], profile).values())
        applies = len(members) <= _MAX_MEMBERS and len(set(self._kinds)) > 1
        self._steps_left = _MAX_STEPS if applies else 0

    @property
    def has_steps(self) -> bool:
        return self._steps_left > 0

    def arrangement(self, searcher: Searcher | None = None) -> Arrangement | None:
        """None if there is none, or if the steps have run out."""
        found = Arrangement()
        return found if self._completes(found, 0, 0, searcher) else None

    def _completes(self, found: Arrangement, index: int, first_slot: int, searcher: Searcher | None) -> bool:
        missing = self._need - len(found.slots)
        if not missing or missing > len(self._members) - index or not self.has_steps:
            return not missing
        pod = self._members[index]
        # Like members could trade places, so they take their nodes in rising order.
        twin_follows = self._kinds[index + 1 : index + 2] == [self._kinds[index]]
        for slot, victims in self._options(pod, first_slot, searcher):
            with self._cluster.trial():
                take_away(self._cluster, victims)
                self._cluster.place(pod, slot)
                found.slots[pod], found.victims[pod] = slot, victims
                if self._completes(found, index + 1, slot if twin_follows else 0, searcher):
                    return True
                del found.slots[pod], found.victims[pod]
        return self._completes(found, index + 1, self._cluster.slots.size if twin_follows else 0, searcher)

    def _options(
        self, pod: PodRecord, first_slot: int, searcher: Searcher | None
    ) -> Iterator[tuple[int, list[PodRecord]]]:
        self._steps_left -= 1
        evaluation = Evaluation(self._cluster, pod, self._profile)
        for slot in evaluation.feasible.nonzero()[0].tolist():
            if slot >= first_slot and self.has_steps:
                yield slot, []
        if searcher:
            search = searcher(evaluation)
            slots = [slot for slot in search.hopeful.nonzero()[0].tolist() if slot >= first_slot]
            self._steps_left -= len(slots)
            found = filter(None, map(search.on, slots if self.has_steps else ()))
            for candidate in sorted(found, key=lambda each: each.harm):
                if self.has_steps and search.confirms(candidate):
                    yield candidate.slot, candidate.victims
