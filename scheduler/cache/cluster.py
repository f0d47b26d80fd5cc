"""The cache: every pod and node, and the counts that the rules read.

    seen unbound --place--> assumed --seen bound--> bound --deleted or finished--> gone
         ^                     |
         +------ unplace ------+

An assumption never expires. It ends when the watch shows the pod bound or gone, or when the binder knows
that the binding did not land.
"""

import copy
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from scheduler.cache.allocator import Allocator
from scheduler.cache.census import Census
from scheduler.cache.changes import Change, News
from scheduler.cache.columns import Ledger, Slots, Tally
from scheduler.cache.daemon_sets import DaemonSets
from scheduler.cache.devices.claim_book import Foresight
from scheduler.cache.devices.store import DeviceObject, Devices
from scheduler.cache.disruption import DisruptionBudgets
from scheduler.cache.gangs import Gangs
from scheduler.cache.holds import Hold, Holds
from scheduler.cache.memo import Memo
from scheduler.cache.nodes import NodeRecord, Nodes
from scheduler.cache.presence import EVERYWHERE, Presence
from scheduler.cache.shared_use import SharedUse
from scheduler.cache.touches import Touches
from scheduler.cache.trial import UndoLog
from scheduler.cache.workloads import Workloads
from scheduler.model.meta import Object
from scheduler.model.policy import BrokenPolicy, Policy
from scheduler.model.record import PodRecord
from scheduler.model.workloads import PodDisruptionBudget, PodGroup

_Allocator = TypeVar("_Allocator", bound=Allocator[Any])
_NOWHERE = -1


def unlimited() -> None:
    pass


class Cluster:
    def __init__(self, allocators: Iterable[type[Allocator[Any]]]) -> None:
        self.slots = slots = Slots()
        self.nodes = Nodes(slots)
        self.pods: dict[str, PodRecord] = {}
        """Of every scheduler and in every phase."""
        self.pods_on: dict[int, dict[PodRecord, None]] = {}
        self.leaving: set[PodRecord] = set()
        """The placed pods that are terminating, or that Loadline is evicting."""
        self.holds = Holds(slots)
        self.policy = Policy()
        self.policy_problem = ""
        self.requested = Ledger(slots)
        self.limits = Ledger(slots)
        self.scored = Ledger(slots)
        self.placed = Presence(slots)
        self.daemon_sets = DaemonSets()
        self.daemon_pods: Tally[str] = Tally()
        self.daemon_memo = Memo(4)
        self.shared = SharedUse()
        self.workloads = Workloads()
        self.disruption = DisruptionBudgets(slots)
        self.gangs = Gangs()
        self.allocators = [each(slots) for each in allocators]
        self.devices = next((each for each in self.allocators if isinstance(each, Devices)), Devices(slots))
        self.devices.attach(self.pods, self.shared, self._touch)
        self.census = Census()
        self.touches = Touches(slots)
        self.arrivals = 0
        """How many steps of `revision` only added a pod that is on no node."""
        self.revision = 0
        """Rises with everything that could change a decision, in a trial too, and when that is undone."""
        self.pace: Callable[[], None] = unlimited
        """Called at each step of a search. It raises once the search has outlasted its limit."""
        self._news = News()
        self._undo = UndoLog()

    @contextmanager
    def trial(self, without: Iterable[PodRecord] = ()) -> Iterator[None]:
        """Whatever is done inside to pods, nodes and holds is undone at the end, and wakes nobody.

        It begins with the placed pods `without` off their nodes. Trials nest, and must not span an `await`.
        """
        news, revision = self.take_news(), self.revision
        try:
            with self._undo.trial():
                for pod in without:
                    self.unplace(pod)
                yield
        finally:
            self._news = news
            self.revision += self.revision != revision

    @property
    def version(self) -> int:
        """As `revision`, but it stays when a pod arrives that is on no node."""
        return self.revision - self.arrivals

    def take_news(self) -> News:
        news, self._news = self._news, News()
        return news

    def allocator(self, kind: type[_Allocator]) -> _Allocator:
        for each in self.allocators:
            if isinstance(each, kind):
                return each
        raise LookupError(f"{kind.__name__} is not among the allocators")

    def needs(self, pod: PodRecord) -> list[Hashable]:
        """What the pod asks of the allocators. Empty for most pods."""
        return [needs for each in self.allocators if (needs := each.needs(pod))]

    def as_cached(self, pod: PodRecord) -> PodRecord:
        """The cache's own record of a pod that came by another way, or else that pod."""
        known = self.pods.get(pod.key)
        return known if known and known.uid == pod.uid else pod

    def node_of(self, pod: PodRecord) -> str:
        return self.slots.names[pod.slot] if pod.placed else ""

    def slot_for(self, name: str) -> int:
        """A name that has no node gets a slot too, for what is about to be put there."""
        slot = self.slots.index.get(name)
        if slot is None:
            size, slot = self.slots.size, self.slots.claim(name)
            self._undo.record(self._unclaim, slot, size)
            self.pods_on[slot] = {}
            self._forget_columns()
        return slot

    def set_policy(self, policy: Policy | BrokenPolicy) -> None:
        assert not self._undo.open, "a trial cannot undo this"
        wanted = (Policy(), policy.problem) if isinstance(policy, BrokenPolicy) else (policy, "")
        if wanted != (self.policy, self.policy_problem):
            self.policy, self.policy_problem = wanted
            self.shared.set_budgets(self.policy.budgets, self.workloads.namespaces)
            self.nodes.memo.clear()
            self.daemon_memo.clear()
            self._touch(EVERYWHERE)
            self._note(Change.POLICY)

    def put_node(self, name: str, node: NodeRecord | None) -> None:
        if node is None and self.nodes.slot_of(name) is None:
            return
        slot = self.slot_for(name)
        self._set_node(slot, node)
        self._release_if_unused(slot)

    def put_device_object(self, kind: str, key: str, obj: DeviceObject | None) -> None:
        """An object of one of `Devices.kinds`, or the record that is kept of it. None removes it."""
        self._undo.record(self.put_device_object, kind, key, self.devices.find(kind, key))
        counted = self.devices.pods_affected(kind, key, obj)
        for pod in counted:
            self._take_census(pod, -1)
        self.note_devices(self.devices.replace(kind, key, obj))
        for pod in counted:
            self._take_census(pod, 1)

    def note_devices(self, change: Change | None) -> None:
        """Takes what a call to `devices` gave."""
        if change is not None:
            self._note(change)

    def foresee(self, foresight: Foresight = Foresight.FREED) -> None:
        """For the rest of a trial. Taking a bound pod off its node begins it too."""
        if foresight > self.devices.foresight:
            self._undo.record(self.devices.foresee, self.devices.foresight)
            self.devices.foresee(foresight)

    def put_object(self, kind: str, key: str, obj: Object | None) -> None:
        """Anything but a pod or a node. None removes it."""
        if kind in self.devices.kinds:
            self.put_device_object(kind, key, obj)
            return
        allocator = next((each for each in self.allocators if kind in each.kinds), None)
        assert allocator or not self._undo.open, "a trial cannot undo this"
        if allocator:
            self._undo.record(allocator.put, kind, key, allocator.get(kind, key))
            if allocator.put(kind, key, obj):
                self._note(Change.SUPPLY)
        elif kind == "Namespace":
            labels = obj.metadata.labels if obj else None
            if self.workloads.put_namespace(key, labels):
                self.shared.assign(key, labels, self.policy.budgets)
                self._note(Change.NAMESPACES)
        elif kind in self.daemon_sets.kinds:
            if self.daemon_sets.put(kind, key, obj):
                self.daemon_memo.clear()
                self._note(Change.DAEMON_SETS)
        elif kind == "PodDisruptionBudget":
            self.disruption.put(key, obj if isinstance(obj, PodDisruptionBudget) else None)
            self._note(Change.NOTHING)
        elif kind == "PodGroup":
            self.gangs.groups.pop(key, None)
            if isinstance(obj, PodGroup):
                self.gangs.groups[key] = obj
            self._note(Change.NOTHING)
        elif self.workloads.put_selecting(kind, key, obj):
            self._note(Change.NOTHING)

    def put_pod(self, seen: PodRecord) -> PodRecord:
        """Returns the record that stands for this UID from now on."""
        pod = self.pods.get(seen.key)
        if pod is None or pod.uid != seen.uid:
            self.remove_pod(seen.key)
            self._list(seen.key, seen)
            self._enter(seen, self._slot_seen(seen, _NOWHERE))
            self._note(Change.POD_PLACED if seen.placed else Change.NOTHING)
            self._news.came(seen)
            self.arrivals += not seen.placed
            return seen
        was_on, now_on = pod.slot, self._slot_seen(seen, pod.slot)
        if pod.assumed and (seen.bound_to or seen.finished):
            self._deallocate(pod)
        if now_on == was_on and pod.counts_like(seen) and not (pod.finished or seen.finished):
            # It is filed under this very object.
            seen.labels = pod.labels
            self._update(pod, seen)
            return pod
        self._note(effect := _effect(pod, seen, now_on))
        self._news.left(pod, frees=Change.POD_LEFT in effect)
        self._leave(pod)
        self._update(pod, seen)
        self._enter(pod, now_on)
        self._news.came(pod)
        self._release_if_unused(was_on)
        if pod.placed or pod.finished or pod.terminating:
            self.release_hold(pod)
        return pod

    def remove_pod(self, key: str) -> PodRecord | None:
        if pod := self.pods.get(key):
            slot = pod.slot
            self._note(Change.POD_LEFT if pod.placed else Change.NOTHING)
            self._news.left(pod)
            self._deallocate(pod)
            self.release_hold(pod)
            self._leave(pod)
            self._list(key, None)
            self._release_if_unused(slot)
        return pod

    def place(self, pod: PodRecord, slot: int, *, allocate: bool = True) -> None:
        """Counts a pod on a node, in place of its hold. With `allocate`, it gets what else it needs there."""
        self.pace()
        if hold := self.holds.get(pod):
            if hold.node == self.slots.names[slot]:
                self._set_hold(pod, None, frees=hold.raised_to > pod.priority)
            else:
                self.release_hold(pod)
        self._move(pod, slot)
        self._note(Change.POD_PLACED)
        self._news.came(pod)
        for allocator in self.allocators if allocate else ():
            if allocator.needs(pod) and (allocation := allocator.choose(self, pod)) is not None:
                self._take(allocator, pod, allocation)

    def unplace(self, pod: PodRecord, *, frees: bool = True) -> None:
        """Reverses `place`. A bound pod leaves its node in this way only in a trial.

        Without `frees` it wakes nobody, since its like is about to take its place.
        """
        self.pace()
        slot = pod.slot
        if pod.bound_to:
            self.foresee()
        if frees:
            self._news.left(pod)
        self._deallocate(pod)
        self._move(pod, _NOWHERE)
        self._release_if_unused(slot)
        self._note(Change.POD_LEFT if frees else Change.NOTHING)

    def hold(self, pod: PodRecord, hold: Hold) -> None:
        if (old := self.holds.get(pod)) != hold:
            if old and (old.node, old.reserved_by) != (hold.node, hold.reserved_by):
                self.release_hold(pod)
            self._set_hold(pod, hold, frees=bool(old and old.raised_to > hold.raised_to))
            self._note(Change.NOTHING)

    def release_hold(self, pod: PodRecord) -> None:
        if stand_in := self.holds.stand_ins.get(pod):
            self._set_hold(pod, None)
            self._release_if_unused(stand_in.slot)
            self._note(Change.POD_LEFT | Change.SUPPLY if self.needs(pod) else Change.POD_LEFT)

    def set_evicting(self, pod: PodRecord, evicting: bool) -> None:
        """From now on, the pod counts as lost to its disruption budgets and its gang. Or no longer does."""
        if evicting == pod.evicting:
            return
        self._undo.record(self.set_evicting, pod, pod.evicting)
        pod.evicting = evicting
        self.disruption.charge(pod, evicting)
        if pod.placed:
            (self.leaving.add if pod.leaving else self.leaving.remove)(pod)
            self.gangs.refile(pod)
        # A preemptor that counted on this eviction must look again.
        if pod.placed and not evicting:
            self._news.freed.setdefault(pod.slot, {})
        self._note(Change.NOTHING if evicting else Change.POD_LEFT)

    # The steps that everything above is made of. Each records its own reverse.

    def _list(self, key: str, pod: PodRecord | None) -> None:
        self._undo.record(self._list, key, old := self.pods.pop(key, None))
        if pod:
            self.pods[key] = pod
        if (listed := pod or old) and listed.uid in self.devices.reserved:
            self.devices.consumer_changed(listed)

    def _update(self, pod: PodRecord, seen: PodRecord) -> None:
        # A hold is counted as its pod was.
        hold = self.holds.get(pod) if self.holds and not pod.counts_like(seen) else None
        if hold:
            self._set_hold(pod, None)
        if self._undo.open:
            self._undo.record(pod.update, copy.copy(pod))
        pod.update(seen)
        if hold:
            self._set_hold(pod, hold)

    def _enter(self, pod: PodRecord, slot: int) -> None:
        self._undo.record(self._leave, pod)
        self._take_census(pod, 1)
        self._recount(pod, slot)
        self.gangs.count(pod, 1)

    def _leave(self, pod: PodRecord) -> None:
        self._undo.record(self._enter, pod, pod.slot)
        self.gangs.count(pod, -1)
        self._take_census(pod, -1)
        self._recount(pod, _NOWHERE)

    def _take_census(self, pod: PodRecord, sign: int) -> None:
        if not pod.finished:
            self.census.count(pod, self.devices.enrol(pod, sign) if pod.claims else None, sign)

    def _move(self, pod: PodRecord, slot: int) -> None:
        self._undo.record(self._move, pod, pod.slot)
        self._recount(pod, slot)
        self.gangs.refile(pod)

    def _set_hold(self, pod: PodRecord, hold: Hold | None, *, frees: bool = True) -> None:
        slot = self.slot_for(hold.node) if hold else _NOWHERE
        self._undo.record(self._set_hold, pod, self.holds.get(pod))
        if pod in self.holds:
            stand_in = self.holds.drop(pod)
            self._touch(stand_in.slot)
            if frees:
                self._news.left(stand_in)
        if hold:
            self.holds.add(pod, hold, slot, needy=bool(self.needs(pod)))
            self._touch(slot)

    def _take(self, allocator: Allocator[Any], pod: PodRecord, allocation: object) -> None:
        self._undo.record(self._give_back, allocator, pod)
        allocator.allocations[pod] = allocation
        allocator.take(allocation)

    def _give_back(self, allocator: Allocator[Any], pod: PodRecord) -> None:
        allocation = allocator.allocations.pop(pod)
        self._undo.record(self._take, allocator, pod, allocation)
        if allocator.give_back(allocation):
            self._note(Change.SUPPLY)

    def _set_node(self, slot: int, node: NodeRecord | None) -> None:
        self._undo.record(self._set_node, slot, self.nodes.records.get(slot))
        if change := self.nodes.put(slot, node):
            self.daemon_memo.clear()
            if change & (Change.NODE_ADDED | Change.NODE_REMOVED):
                self.devices.inventory.node_changed(self.slots.names[slot])
            self._touch(slot)
            self._note(change)
            self._news.nodes[slot] = self._news.nodes.get(slot, 0) | int(change)

    def _unclaim(self, slot: int, size: int) -> None:
        del self.pods_on[slot]
        self.slots.release(slot)
        # The number of slots bears on which of several equal nodes is drawn.
        self.slots.shrink(size)
        self._forget_columns()

    def _release_if_unused(self, slot: int) -> None:
        # The end of a trial brings back whatever was there.
        if slot == _NOWHERE or self._undo.open:
            return
        if not (slot in self.nodes.records or self.pods_on[slot] or slot in self.holds.on):
            del self.pods_on[slot]
            self.slots.release(slot)

    def _forget_columns(self) -> None:
        for memo in (self.nodes.memo, self.nodes.image_memo, self.daemon_memo):
            memo.clear()

    def _slot_seen(self, seen: PodRecord, if_unbound: int) -> int:
        if seen.finished:
            return _NOWHERE
        return self.slot_for(seen.bound_to) if seen.bound_to else if_unbound

    def _deallocate(self, pod: PodRecord) -> None:
        for allocator in self.allocators:
            if pod in allocator.allocations:
                self._give_back(allocator, pod)

    def _recount(self, pod: PodRecord, slot: int) -> None:
        if pod.placed:
            self._count(pod, -1)
            del self.pods_on[pod.slot][pod]
        pod.slot = slot
        if pod.placed:
            self.pods_on[slot][pod] = None
            self._count(pod, 1)
        if pod.uid in self.devices.reserved:
            self.devices.consumer_changed(pod)

    def _count(self, pod: PodRecord, sign: int) -> None:
        slot, demand = pod.slot, pod.demand
        self.requested.add(slot, demand.requests, sign)
        self.limits.add(slot, demand.limits, sign)
        self.scored.add(slot, demand.scored_placed, sign)
        self.placed.count(pod, sign)
        self.disruption.unshield(pod)
        if daemon_set := pod.daemon_set:
            self.daemon_pods.add(daemon_set, slot, sign)
            self.daemon_memo.clear()
        for allocator in self.allocators:
            if allocator is not self.devices and allocator.needs(pod):
                allocator.count(pod, sign)
        if pod.leaving:
            (self.leaving.add if sign > 0 else self.leaving.remove)(pod)
        self.shared.count(pod.namespace, demand.requests, sign)
        self._touch(slot)

    def _touch(self, where: int | slice) -> None:
        if not self._undo.open:
            self.touches.add(where)

    def _note(self, change: Change) -> None:
        self._news.kinds |= int(change)
        self.revision += 1


def _effect(old: PodRecord, new: PodRecord, now_on: int) -> Change:
    change, moves = Change.NOTHING, now_on != old.slot
    if old.placed and (moves or old.demand != new.demand or old.owner != new.owner):
        change |= Change.POD_LEFT
    if now_on != _NOWHERE and moves:
        change |= Change.POD_PLACED
    if now_on != _NOWHERE and (old.labels != new.labels or old.terminating != new.terminating):
        change |= Change.POD_RELABELLED
    return change
