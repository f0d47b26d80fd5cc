"""Where to allocate a claim that several members share, since the first one takes it for them all."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask, Vector
from scheduler.engine.eviction.rights import Removable
from scheduler.engine.gangs.arrangement import Arrangement
from scheduler.engine.gangs.domains import copies_of
from scheduler.engine.gangs.victims import Searcher
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.model.record import PodRecord
from scheduler.rules.devices.reach import neighbourhoods
from scheduler.rules.profile import Profile


@dataclass(frozen=True)
class Sharing:
    cluster: Cluster
    profile: Profile
    searcher: Searcher | None
    sharers: Counter[str]
    by_node: bool
    """Or else the claim is taken to get remote devices, which serve a whole neighbourhood."""

    def confining(self, pod: PodRecord, so_far: Arrangement) -> Mask | None:
        """For a member that would allocate such a claim, the nodes that seem to have room for the most."""
        shared = [key for key in _open_claims(self.cluster, pod) if self.sharers[key] > 1]
        if not shared:
            return None
        need, evaluation = (
            max(map(self.sharers.__getitem__, shared)),
            Evaluation(self.cluster, pod, self.profile),
        )
        room = self._room(evaluation, shared, need, None)
        if self.searcher and room.max(initial=0) < need:
            room = self._room(evaluation, shared, need, self.searcher(evaluation).removable)
        best: Mask = room == room.max(initial=0)
        return best

    def _room(
        self, evaluation: Evaluation, shared: list[str], need: int, removable: Removable | None
    ) -> Vector:
        cluster = self.cluster
        usable = evaluation.feasible | evaluation.resolvable if removable else evaluation.feasible
        slots = (usable & removable.hosts).nonzero()[0].tolist() if removable else []
        leavers = {slot: list(removable.on(cluster, slot)) for slot in slots} if removable else {}
        local = Evaluation(cluster, evaluation.pod, self.profile.node_local)
        room = copies_of(local, usable, need, leavers, shared)
        if not self.by_node:
            numbers = neighbourhoods(cluster).numbers
            room = np.bincount(numbers, room).astype(np.int64)[numbers] * usable
        return np.minimum(room, need)


def ways_to_share(
    cluster: Cluster, profile: Profile, members: list[PodRecord], searcher: Searcher | None
) -> Iterator[Sharing]:
    sharers = Counter(key for pod in members for key in _open_claims(cluster, pod))
    if max(sharers.values(), default=0) > 1:
        yield Sharing(cluster, profile, searcher, sharers, by_node=True)
        if cluster.devices.inventory.remote:
            yield Sharing(cluster, profile, searcher, sharers, by_node=False)


def _open_claims(cluster: Cluster, pod: PodRecord) -> set[str]:
    devices = cluster.devices
    claims = (devices.claims.get(each.key) for each in pod.claims)
    return {each.key for each in claims if each and not devices.allocation_of(each)}
