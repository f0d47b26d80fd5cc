"""`gangReserveAfterSeconds`: the gang that has waited longest keeps its places as they come free."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask
from scheduler.cache.holds import Hold
from scheduler.engine.eviction.rights import of_standings
from scheduler.engine.eviction.search import Search, Takers
from scheduler.engine.gangs.arrangement import holds_lifted
from scheduler.engine.gangs.arranger import Arranger
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.engine.placement.likeness import likeness
from scheduler.model.record import PodRecord

RESERVATION_SECONDS = 900.0


class Turn(NamedTuple):
    short_since: float
    """Since when the whole gang has existed and not fitted, or since its reservation lapsed."""
    reserved_until: float | None = None


class Reservations:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._turns: dict[str, Turn] = {}

    def forget(self, key: str) -> None:
        """The gang has started, is incomplete or is gone, so any later wait is a new one."""
        self._turns.pop(key, None)

    def forget_before(self, key: str, complete_since: float) -> None:
        """A relist can show a gang made anew with no moment at which it was gone."""
        if key in self._turns and self._turns[key].short_since < complete_since:
            self.forget(key)

    def next_change(self, key: str) -> float | None:
        """When its reservation begins or lapses."""
        turn = self._turns.get(key)
        after = self._cluster.policy.gang_reserve_after_seconds
        return (turn.reserved_until or turn.short_since + after) if turn else None

    def of_others(self, key: str) -> list[PodRecord]:
        return [pod for gang, pods in self._cluster.holds.reserved_by.items() if gang != key for pod in pods]

    def record(self, key: str, turn: Turn | None) -> None:
        if turn:
            self._turns[key] = turn

    def due(
        self, key: str, arranger: Arranger, held: Mapping[PodRecord, Hold], now: float
    ) -> tuple[dict[PodRecord, Hold], Turn]:
        """The holds that a gang that does not fit should have now, and its turn to record.

        With any holds, other gangs lose theirs.
        """
        cluster, (short_since, until) = self._cluster, self._turns.get(key, Turn(now))
        after = cluster.policy.gang_reserve_after_seconds
        if until is not None and now >= until:
            short_since = now
        if not after or now < short_since + after:
            return {}, Turn(short_since)
        if any(
            rival != key and rival in self._turns and self._turns[rival].short_since <= short_since
            for rival in cluster.holds.reserved_by
        ):
            return {}, Turn(short_since)
        reserved = {pod: hold for pod, hold in held.items() if hold.reserved_by}
        if len(reserved) < arranger.need or not _still_usable(arranger, reserved):
            with holds_lifted(cluster, self.of_others(key)):
                reserved = _chosen(key, arranger)
        return reserved, Turn(short_since, (until or now + RESERVATION_SECONDS) if reserved else None)


def _chosen(key: str, arranger: Arranger) -> dict[PodRecord, Hold]:
    """The nodes where the least must end by itself. A DaemonSet's pod never does."""
    cluster, takers = arranger.cluster, Takers()
    ending = of_standings(
        cluster.placed.crowd(each for each in cluster.placed.standings if not each.is_daemon), key
    )
    with cluster.trial():
        cluster.foresee()
        slots = arranger.best({}, lambda evaluation: Search(evaluation, ending, takers=takers)).slots
    if len(slots) < arranger.need:
        return {}
    return {pod: Hold(cluster.slots.names[slot], key) for pod, slot in list(slots.items())[: arranger.need]}


def _still_usable(arranger: Arranger, reserved: dict[PodRecord, Hold]) -> bool:
    """Whether each node would take its member, once enough of the pods there had ended."""
    cluster, usable = arranger.cluster, dict[Hashable, Mask]()
    for pod, hold in reserved.items():
        kind = likeness(cluster, pod, arranger.profile)
        if kind not in usable:
            evaluation = Evaluation(cluster, pod, arranger.profile)
            usable[kind] = evaluation.feasible | evaluation.resolvable
        slot = cluster.nodes.slot_of(hold.node)
        # A member that needs another beside it is refused everywhere until that one is placed.
        if slot is None or not (usable[kind][slot] or pod.shape.constraints.affinity):
            return False
    return True
