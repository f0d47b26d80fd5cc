"""Decides a gang in one step: its minimum is bound, or none of it is."""

from collections.abc import Iterable

from scheduler.cache.changes import Change
from scheduler.cache.gangs import Gang, GangError
from scheduler.cache.holds import Hold
from scheduler.engine.decisions import INVALID_GANG, UNSCHEDULABLE, WAITING_FOR_GANG, Decision
from scheduler.engine.gangs.arrangement import Arrangement, holds_lifted
from scheduler.engine.gangs.arranger import Arranger
from scheduler.engine.gangs.clearing import clear_for
from scheduler.engine.gangs.reservation import Reservations
from scheduler.engine.placement.refusal import Refusal
from scheduler.engine.placer import Placer
from scheduler.engine.queue import BACKSTOP_SECONDS, State
from scheduler.model.record import PodRecord


class GangPlacer:
    def __init__(self, placer: Placer) -> None:
        self._placer, self._cluster, self._queue = placer, placer.cluster, placer.queue
        self._reservations = Reservations(placer.cluster)
        self._told: dict[str, Refusal] = {}
        """By gang, what every waiting member was last told."""

    def forget(self, key: str) -> None:
        """None of the gang's members waits any more."""
        self._told.pop(key, None)
        self._reservations.forget(key)

    def decide(self, gang: Gang, pod: PodRecord) -> list[Decision]:
        try:
            minimum = self._cluster.gangs.minimum(gang)
        except GangError as error:
            return self._not_ready(gang, pod, Refusal(INVALID_GANG, f"{error}.", 0))
        need = minimum - gang.started(minimum)
        if need <= 0:
            if gang.key in self._told:
                self.forget(gang.key)
                self._requeue(each for each in self._members(gang) if each is not pod)
            return self._placer.decide(pod)

        # The message has no count, or each arrival would rewrite the status of every member before it.
        incomplete = f"gang {gang.key} is waiting for its members: fewer than its minimum of {minimum} are"
        members = self._members(gang) if len(gang.waiting) >= need else []
        if len(members) < need:
            return self._not_ready(
                gang, pod, Refusal(WAITING_FOR_GANG, f"{incomplete} created and schedulable.", 0)
            )

        placer = self._placer
        self._reservations.forget_before(gang.key, self._queue.entries[members[need - 1]].since)
        with holds_lifted(self._cluster, members) as held:
            arranger = Arranger(self._cluster, placer.profile, members, need, placer.rng)
            arrangement = arranger.best(held)
            fits = len(arrangement.slots) >= need
            cleared = None if fits else clear_for(arranger, held)
            reserved = (
                {} if fits or cleared else self._reservations.due(gang.key, arranger, held, placer.clock())
            )
        if fits:
            return self._start(gang.key, members, arrangement)
        refusal = _refusal(gang.key, minimum, need, arrangement)
        if cleared:
            return self._nominate(gang, members, refusal, cleared)
        return self._reserve(gang, members, refusal, reserved)

    def _members(self, gang: Gang) -> list[PodRecord]:
        entries = self._queue.entries
        ready = (pod for pod in gang.waiting if pod in entries and entries[pod].state is not State.BACKOFF)
        return sorted(ready, key=lambda pod: entries[pod].arrival)

    def _requeue(self, pods: Iterable[PodRecord]) -> None:
        for pod in pods:
            self._cluster.release_hold(pod)
            self._queue.add(pod)

    def _not_ready(self, gang: Gang, pod: PodRecord, refusal: Refusal) -> list[Decision]:
        self._reservations.forget(gang.key)
        entries = self._queue.entries
        holders = [each for each in self._cluster.holds if each in gang.waiting and each in entries]
        # Room kept for the rest of a gang that has begun is theirs while a refused member backs off.
        if gang.placed and any(entries[each].state is State.BACKOFF for each in holders):
            holders = []
        for member in holders:
            self._cluster.release_hold(member)
        members = [pod] if self._told.get(gang.key) == refusal and not holders else self._members(gang)
        return self._park(gang, members, refusal)

    def _start(self, key: str, members: list[PodRecord], arrangement: Arrangement) -> list[Decision]:
        self.forget(key)
        binds: list[Decision] = []
        for pod, slot in arrangement.slots.items():
            self._queue.take(pod)
            # Wakes the pods whose message names the reservation.
            self._cluster.release_hold(pod)
            binds.append(self._placer.bind(pod, slot))
        self._requeue(pod for pod in members if not pod.placed)
        return binds

    def _nominate(
        self, gang: Gang, members: list[PodRecord], refusal: Refusal, cleared: Arrangement
    ) -> list[Decision]:
        evictions: list[Decision] = []
        highest = max(pod.priority for pod in cleared.slots)
        for pod in members:
            if pod in cleared.slots:
                evictions += self._placer.nominate(
                    pod, cleared.slots[pod], cleared.victims.get(pod, []), highest
                )
            else:
                self._cluster.release_hold(pod)
        return self._park(gang, members, refusal) + evictions

    def _reserve(
        self, gang: Gang, members: list[PodRecord], refusal: Refusal, reserved: dict[PodRecord, Hold]
    ) -> list[Decision]:
        if reserved:
            self._requeue(self._reservations.of_others(gang.key))
            refusal = refusal._replace(message=f"{refusal.message} Room is reserved for it as it comes free.")
        for pod in members:
            if pod in reserved:
                self._cluster.hold(pod, reserved[pod])
            else:
                self._cluster.release_hold(pod)
        return self._park(gang, members, refusal)

    def _park(self, gang: Gang, members: list[PodRecord], refusal: Refusal) -> list[Decision]:
        self._told[gang.key] = refusal
        now, due = self._placer.clock(), self._reservations.next_change(gang.key)
        seconds = min(due - now, BACKSTOP_SECONDS) if due and due > now else BACKSTOP_SECONDS
        return [self._placer.park(pod, refusal, seconds, first=bool(gang.placed)) for pod in members]


def _refusal(key: str, minimum: int, need: int, arrangement: Arrangement) -> Refusal:
    cause = arrangement.refusal or Refusal(UNSCHEDULABLE, "", 0)
    wanted = f"its minimum of {minimum}" if need == minimum else f"the {need} more that it needs"
    message = (
        f"gang {key} does not fit: {len(arrangement.slots)} of {wanted} would. For the next, {cause.message}"
    )
    return cause._replace(message=message, wakes=arrangement.wakes | Change.POD_LEFT | Change.NODE_ADDED)
