"""Decides a gang in one step: its minimum is bound, or none of it is."""

from collections.abc import Iterable
from dataclasses import dataclass

from scheduler.cache.changes import Change
from scheduler.cache.columns import Mask
from scheduler.cache.gangs import Gang, GangError
from scheduler.cache.holds import Hold
from scheduler.engine.decisions import INVALID_GANG, UNSCHEDULABLE, WAITING_FOR_GANG, Decision
from scheduler.engine.eviction import preemption
from scheduler.engine.gangs.arranger import Arrangement, Arranger, holds_lifted
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.engine.placement.refusal import Refusal
from scheduler.engine.placer import Placer
from scheduler.engine.queue import BACKSTOP_SECONDS, State
from scheduler.model.policy import Preemption
from scheduler.model.record import PodRecord

RESERVATION_SECONDS = 900.0


@dataclass
class _Progress:
    told: Refusal | None = None
    """What every waiting member was last told."""
    short_since: float | None = None
    """Since when the whole gang has existed and not fitted, or since its reservation lapsed."""
    reserved_until: float | None = None


class GangPlacer:
    def __init__(self, placer: Placer) -> None:
        self._placer, self._cluster, self._queue = placer, placer.cluster, placer.queue
        self._progress: dict[str, _Progress] = {}

    def decide(self, gang: Gang, pod: PodRecord) -> list[Decision]:
        if gang.key not in self._progress:
            self._progress = {
                key: each for key, each in self._progress.items() if key in self._cluster.gangs.by_key
            }
        progress = self._progress.setdefault(gang.key, _Progress())
        try:
            minimum = self._cluster.gangs.minimum(gang)
        except GangError as error:
            return self._not_ready(gang, pod, Refusal(INVALID_GANG, f"{error}.", 0))
        need = minimum - gang.started(minimum)
        if need <= 0:
            if self._progress.pop(gang.key).told:
                self._requeue(each for each in self._members(gang) if each is not pod)
            return self._placer.decide(pod)

        # The message has no count, or each arrival would rewrite the status of every member before it.
        incomplete = f"gang {gang.key} is waiting for its members: fewer than its minimum of {minimum} are"
        members = self._members(gang) if len(gang.waiting) >= need else []
        if len(members) < need:
            return self._not_ready(
                gang, pod, Refusal(WAITING_FOR_GANG, f"{incomplete} created and schedulable.", 0)
            )

        with holds_lifted(self._cluster, members) as held:
            trial = Arranger(self._cluster, self._placer.profile, members, need, self._placer.rng)
            preferred = {each: hold.node for each, hold in held.items()}
            outcome = trial.best(preferred)
            cleared, kept = Arrangement(), held
            if len(outcome.slots) < need and not self._awaits_victims(held):
                cleared, kept = self._preempt(gang.key, trial, members, preferred), {}
                if len(cleared.slots) < need:
                    cleared, kept = Arrangement(), self._reserve(gang.key, trial, held, need, progress)
        if any(hold.reserved_by for hold in kept.values()) and kept.items() - held.items():
            self._requeue(
                [each for each, hold in self._cluster.holds.items() if hold.reserved_by not in ("", gang.key)]
            )
        if len(outcome.slots) >= need:
            return self._start(gang.key, members, outcome)
        return self._wait(gang, members, _refusal(gang.key, minimum, need, outcome), cleared, kept)

    def _members(self, gang: Gang) -> list[PodRecord]:
        entries = self._queue.entries
        ready = (pod for pod in gang.waiting if pod in entries and entries[pod].state is not State.BACKOFF)
        return sorted(ready, key=lambda pod: entries[pod].arrival)

    def _requeue(self, pods: Iterable[PodRecord]) -> None:
        for pod in pods:
            self._cluster.release_hold(pod)
            self._queue.add(pod)

    def _not_ready(self, gang: Gang, pod: PodRecord, refusal: Refusal) -> list[Decision]:
        progress = self._progress[gang.key]
        progress.short_since = progress.reserved_until = None
        entries = self._queue.entries
        holders = [each for each in self._cluster.holds if each in gang.waiting and each in entries]
        # Room kept for the rest of a gang that has begun is theirs while a refused member backs off.
        if gang.placed and any(entries[each].state is State.BACKOFF for each in holders):
            holders = []
        for member in holders:
            self._cluster.release_hold(member)
        members = [pod] if progress.told == refusal and not holders else self._members(gang)
        return self._park(gang, members, refusal)

    def _start(self, key: str, members: list[PodRecord], outcome: Arrangement) -> list[Decision]:
        del self._progress[key]
        binds: list[Decision] = []
        for pod, slot in outcome.slots.items():
            self._queue.take(pod)
            # Wakes the pods whose message names the reservation.
            self._cluster.release_hold(pod)
            binds.append(self._placer.bind(pod, slot))
        self._requeue(pod for pod in members if not pod.placed)
        return binds

    def _wait(
        self,
        gang: Gang,
        members: list[PodRecord],
        refusal: Refusal,
        cleared: Arrangement,
        kept: dict[PodRecord, Hold],
    ) -> list[Decision]:
        evictions: list[Decision] = []
        for pod in members:
            if pod in cleared.slots:
                evictions += self._placer.nominate(pod, cleared.slots[pod], cleared.victims.get(pod, []))
            elif pod in kept:
                self._cluster.hold(pod, kept[pod])
            else:
                self._cluster.release_hold(pod)
        if any(hold.reserved_by for hold in kept.values()):
            refusal = refusal._replace(message=f"{refusal.message} Room is reserved for it as it comes free.")
        return self._park(gang, members, refusal) + evictions

    def _park(self, gang: Gang, members: list[PodRecord], refusal: Refusal) -> list[Decision]:
        progress = self._progress[gang.key]
        progress.told = refusal
        now, after = self._placer.clock(), self._cluster.policy.gang_reserve_after_seconds
        due = progress.reserved_until or (
            progress.short_since + after if progress.short_since is not None else now
        )
        seconds = min(due - now, BACKSTOP_SECONDS) if due > now else BACKSTOP_SECONDS
        return [self._placer.park(pod, refusal, seconds, first=bool(gang.placed)) for pod in members]

    def _awaits_victims(self, held: dict[PodRecord, Hold]) -> bool:
        nominated = {self._cluster.nodes.slot_of(hold.node) for hold in held.values() if not hold.reserved_by}
        neighbours = (pod for slot in nominated if slot is not None for pod in self._cluster.pods_on[slot])
        return any(map(preemption.is_leaving, neighbours))

    def _preempt(
        self, key: str, trial: Arranger, members: list[PodRecord], preferred: dict[PodRecord, str]
    ) -> Arrangement:
        cluster, highest = self._cluster, max(pod.priority for pod in members)
        if cluster.policy.preemption is Preemption.NEVER or all(
            each >= highest for each, _ in cluster.priorities
        ):
            return Arrangement()

        def yields(member: PodRecord, other: PodRecord) -> bool:
            return (
                other.priority < member.priority
                and member.shape.spec.preemption_policy != "Never"
                and (
                    cluster.policy.preemption is Preemption.ALL
                    or other.scheduler_name == member.scheduler_name
                )
                and not self._is_in(key, other)
            )

        return trial.best(preferred, yields)

    def _reserve(
        self, key: str, trial: Arranger, held: dict[PodRecord, Hold], need: int, progress: _Progress
    ) -> dict[PodRecord, Hold]:
        """The holds that the gang should have now. Only the gang that has waited longest has any."""
        cluster, now = self._cluster, self._placer.clock()
        after = cluster.policy.gang_reserve_after_seconds
        until, progress.reserved_until = progress.reserved_until, None
        if progress.short_since is None or (until is not None and now >= until):
            progress.short_since = now
        if not after or now < progress.short_since + after:
            return {}
        rivals = {pod: hold for pod, hold in cluster.holds.items() if hold.reserved_by}
        for hold in rivals.values():
            rival = self._progress.get(hold.reserved_by)
            if rival and rival.short_since is not None and rival.short_since <= progress.short_since:
                return {}
        reserved = {pod: hold for pod, hold in held.items() if hold.reserved_by}
        if len(reserved) < need or not self._still_usable(reserved):
            with holds_lifted(cluster, rivals):
                # The nodes where the least must end by itself. A DaemonSet's pod never does.
                slots = trial.best(
                    {}, lambda _, other: not (other.daemon_set or self._is_in(key, other))
                ).slots
            if len(slots) < need:
                return {}
            reserved = {pod: Hold(cluster.slots.names[slot], key) for pod, slot in list(slots.items())[:need]}
        progress.reserved_until = until or now + RESERVATION_SECONDS
        return reserved

    def _still_usable(self, reserved: dict[PodRecord, Hold]) -> bool:
        """Whether each node would take its member, once enough of the pods there had ended."""
        usable: dict[object, Mask] = {}
        for pod, hold in reserved.items():
            likeness = pod.shape.key, *self._cluster.needs(pod)
            if likeness not in usable:
                evaluation = Evaluation(self._cluster, pod, self._placer.profile)
                usable[likeness] = evaluation.feasible | evaluation.resolvable
            slot = self._cluster.nodes.slot_of(hold.node)
            # A member that needs another beside it is refused everywhere until that one is placed.
            if slot is None or not (usable[likeness][slot] or pod.shape.constraints.affinity):
                return False
        return True

    def _is_in(self, key: str, pod: PodRecord) -> bool:
        gang = self._cluster.gangs.of(pod)
        return gang is not None and gang.key == key


def _refusal(key: str, minimum: int, need: int, outcome: Arrangement) -> Refusal:
    cause = outcome.refusal or Refusal(UNSCHEDULABLE, "", 0)
    wanted = f"its minimum of {minimum}" if need == minimum else f"the {need} more that it needs"
    message = (
        f"gang {key} does not fit: {len(outcome.slots)} of {wanted} would. For the next, {cause.message}"
    )
    return cause._replace(message=message, wakes=outcome.wakes | Change.POD_LEFT | Change.NODE_ADDED)
