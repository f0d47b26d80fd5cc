"""Decides a gang as one: its minimum is bound, or none of it is.

A large gang's decision is recorded in steps. Objects may be observed between them, but nothing else decided.
"""

import dataclasses
from collections.abc import Generator, Iterable, Iterator, Mapping

from scheduler.cache.changes import Change
from scheduler.cache.gangs import Gang, GangError
from scheduler.cache.holds import Hold
from scheduler.engine.decisions import INVALID_GANG, UNSCHEDULABLE, WAITING_FOR_GANG, Evict, Start, Steps
from scheduler.engine.gangs.arrangement import Arrangement
from scheduler.engine.gangs.proposal import Proposal, propose
from scheduler.engine.gangs.reservation import Reservations
from scheduler.engine.gangs.staleness import still_stands
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.engine.placement.recheck import objection
from scheduler.engine.placement.refusal import Refusal
from scheduler.engine.placer import Placer
from scheduler.engine.searches import Finding
from scheduler.engine.waiting.entry import State
from scheduler.engine.waiting.queue import BACKSTOP_SECONDS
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

    def decide(self, gang: Gang, pod: PodRecord, finding: Finding | None = None) -> Steps:
        """As `Placer.decide`."""
        try:
            minimum = self._cluster.gangs.minimum(gang)
        except GangError as error:
            return self._not_ready(gang, pod, Refusal(INVALID_GANG, f"{error}.", 0))
        need = minimum - gang.started(minimum)
        if need <= 0:
            if gang.key in self._told:
                self.forget(gang.key)
                self._requeue(each for each in self._members(gang) if each is not pod)
            return self._placer.decide(pod, finding)

        # The message has no count, or each arrival would rewrite the status of every member before it.
        incomplete = f"gang {gang.key} is waiting for its members: fewer than its minimum of {minimum} are"
        members = self._members(gang) if len(gang.waiting) >= need else []
        if len(members) < need:
            return self._not_ready(
                gang, pod, Refusal(WAITING_FOR_GANG, f"{incomplete} created and schedulable.", 0)
            )

        self._reservations.forget_before(gang.key, self._queue.entries[members[need - 1]].since)
        if self._placer.search_limit.seconds is not None and not finding:
            # The steps cannot stop to count a broad selector, so what one member needs is counted before.
            evaluation = Evaluation(self._cluster, pod, self._placer.profile)
            if evaluation.fits:
                evaluation.scores()
        return self._decide_complete(gang, members, minimum, need, finding)

    def _decide_complete(
        self, gang: Gang, members: list[PodRecord], minimum: int, need: int, finding: Finding | None
    ) -> Steps:
        proposal = finding.result if finding and isinstance(finding.result, Proposal) else None
        if finding and proposal and (yield from self._needs_mending(members, need, proposal, finding)):
            members = list(self._still_waiting(members))
            if len(members) < need:
                return self._requeue(members)
            proposal = self._search(gang.key, members, need, proposal)
        if not (proposal and (proposal.fits or proposal.cleared or proposal.turn)):
            proposal = self._search(gang.key, members, need)

        refusal = _refusal(gang.key, minimum, need, proposal.arrangement)
        if proposal.fits:
            is_current = not finding or finding.is_current or proposal is not finding.result
            yield from self._start(gang, members, proposal.arrangement, is_current=is_current)
        elif proposal.cleared:
            yield from self._nominate(gang, members, refusal, proposal.cleared)
        else:
            self._reservations.record(gang.key, proposal.turn)
            yield from self._reserve(gang, members, refusal, proposal.reserved)
        return None

    def _needs_mending(
        self, members: list[PodRecord], need: int, found: Proposal, finding: Finding
    ) -> Generator[None, None, bool]:
        if finding.is_current or not (found.cleared and found.cleared.all_victims):
            return False
        # With the nodes held, other pods can go on while the arrangement is checked and mended.
        yield from self._hold(members, found.cleared, {})
        return not (
            yield from still_stands(self._cluster, self._placer.profile, found, finding.touched, need)
        )

    def _search(
        self, key: str, members: list[PodRecord], need: int, earlier: Proposal | None = None
    ) -> Proposal:
        return self._placer.search_limit.run(
            lambda: propose(self._placer, self._reservations, key, members, need, earlier),
            is_exclusive=bool(earlier and earlier.mendings),
        )

    def _hold(
        self, members: list[PodRecord], cleared: Arrangement, victims: Mapping[PodRecord, list[PodRecord]]
    ) -> Generator[None, None, list[Evict]]:
        highest, evictions = max(pod.priority for pod in cleared.slots), []
        awaits = tuple(self._placer.counts)
        for pod in self._still_waiting(members):
            if cleared.slots.get(pod) in self._cluster.nodes.records:
                present = [each for each in victims.get(pod, []) if each.placed]
                slot, devices = cleared.slots[pod], cleared.devices.get(pod, ())
                evictions += self._placer.nominate(pod, slot, present, highest, awaits, devices)
            else:
                self._cluster.release_hold(pod)
            yield None
        return evictions

    def _members(self, gang: Gang) -> list[PodRecord]:
        entries = self._queue.entries
        ready = (pod for pod in gang.waiting if pod in entries and entries[pod].state is not State.BACKOFF)
        ready = (pod for pod in ready if not (pod.claims and self._cluster.devices.missing(pod)))
        return sorted(ready, key=lambda pod: entries[pod].arrival)

    def _waits(self, pod: PodRecord) -> bool:
        return pod in self._queue.entries and not pod.placed

    def _still_waiting(self, pods: Iterable[PodRecord]) -> Iterator[PodRecord]:
        return filter(self._waits, pods)

    def _requeue(self, pods: Iterable[PodRecord]) -> None:
        for pod in pods:
            self._cluster.release_hold(pod)
            self._queue.add(pod)

    def _not_ready(self, gang: Gang, pod: PodRecord, refusal: Refusal) -> Steps:
        self._reservations.forget(gang.key)
        entries = self._queue.entries
        holders = [each for each in gang.waiting.keys() & self._cluster.holds.keys() if each in entries]
        # Room kept for the rest of a gang that has begun is theirs while a refused member backs off.
        if gang.placed and any(entries[each].state is State.BACKOFF for each in holders):
            holders = []
        for member in holders:
            self._cluster.release_hold(member)
            yield None
        members = [pod] if self._told.get(gang.key) == refusal and not holders else self._members(gang)
        yield from self._park(gang, members, refusal)

    def _start(
        self, gang: Gang, members: list[PodRecord], arrangement: Arrangement, *, is_current: bool
    ) -> Steps:
        """After any change, each member is checked as it is placed. None is bound before the last."""
        cluster, placer = self._cluster, self._placer
        held = {pod: cluster.holds[pod] for pod in members if pod in cluster.holds}
        version, binds, checked_at = cluster.version, [], dict[int, int]()
        # This also wakes the pods whose message names the reservation.
        for pod in held:
            is_current = is_current and version == cluster.version
            cluster.release_hold(pod)
            version = cluster.version
            yield None
        for pod in self._still_waiting(filter(set(members).__contains__, arrangement.slots)):
            slot: int | None = arrangement.slots[pod]
            if not (is_current := is_current and version == cluster.version):
                evaluation = Evaluation(cluster, pod, placer.profile)
                slot = slot if evaluation.feasible[slot] else evaluation.best_slot(placer.rng)
            if slot is not None:
                self._queue.take(pod)
                binds.append(placer.bind(pod, slot))
                checked_at[slot] = cluster.touches.now
            version = cluster.version
            yield None
        for pod in (bind.pod for bind in binds if bind.pod.assumed):
            if cluster.touches.last_of(pod.slot) > checked_at[pod.slot] and objection(
                cluster, pod, placer.profile
            ):
                cluster.unplace(pod)
        binds = [bind for bind in binds if bind.pod.assumed]
        shortfall = cluster.gangs.shortfall(gang)
        if shortfall is not None and shortfall <= 0:
            self.forget(gang.key)
            if any(bind.pod in cluster.devices.allocations for bind in binds):
                start = Start(len(binds), len(binds) + shortfall)
                binds = [dataclasses.replace(bind, start=start) for bind in binds]
            yield from binds
        else:
            for pod in (bind.pod for bind in binds if bind.pod.assumed):
                cluster.unplace(pod)
                yield None
            for pod in self._still_waiting(held):
                cluster.hold(pod, held[pod])
                yield None
        for pod in self._still_waiting(members):
            self._queue.add(pod)
            yield None

    def _nominate(
        self, gang: Gang, members: list[PodRecord], refusal: Refusal, cleared: Arrangement
    ) -> Steps:
        cluster = self._cluster
        evictions = yield from self._hold(members, cleared, cleared.victims)
        if all(map(cluster.holds.nomination, cleared.slots)):
            yield from self._park(gang, members, refusal)
            yield from evictions
            return
        # A member or its node has gone meanwhile, so the rest might not start either.
        for eviction in evictions:
            cluster.set_evicting(eviction.victim, False)
            yield None
        for pod in self._still_waiting(members):
            self._requeue([pod])
            yield None

    def _reserve(
        self, gang: Gang, members: list[PodRecord], refusal: Refusal, reserved: dict[PodRecord, Hold]
    ) -> Steps:
        if reserved:
            self._requeue(self._reservations.of_others(gang.key))
            refusal = refusal._replace(message=f"{refusal.message} Room is reserved for it as it comes free.")
        for pod in self._still_waiting(members):
            if pod in reserved:
                self._cluster.hold(pod, reserved[pod])
            else:
                self._cluster.release_hold(pod)
            yield None
        yield from self._park(gang, members, refusal)

    def _park(self, gang: Gang, members: list[PodRecord], refusal: Refusal) -> Steps:
        self._told[gang.key] = refusal
        now, due = self._placer.clock(), self._reservations.next_change(gang.key)
        seconds = min(due - now, BACKSTOP_SECONDS) if due and due > now else BACKSTOP_SECONDS
        for pod in self._still_waiting(members):
            yield self._placer.park(pod, refusal, seconds=seconds, first=bool(gang.placed))


def _refusal(key: str, minimum: int, need: int, arrangement: Arrangement) -> Refusal:
    cause = arrangement.refusal or Refusal(UNSCHEDULABLE, "", 0)
    wanted = f"its minimum of {minimum}" if need == minimum else f"the {need} more that it needs"
    message = (
        f"gang {key} does not fit: {len(arrangement.slots)} of {wanted} would. For the next, {cause.message}"
    )
    wakes = int(arrangement.wakes | Change.POD_LEFT | Change.NODE_ADDED)
    return cause._replace(message=message, wakes=wakes)
