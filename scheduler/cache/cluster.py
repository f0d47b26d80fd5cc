"""The cache: every pod and node, and the counts that the rules read.

    seen unbound --assume--> assumed --seen bound--> bound --deleted or finished--> gone
         ^                      |
         +------- forget -------+

An assumption never expires. It ends when the watch shows the pod bound or gone, or when the binder knows
that the binding did not land.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from scheduler.cache.census import Census
from scheduler.cache.changes import Change
from scheduler.cache.columns import Ledger, Slots, Tally
from scheduler.cache.gangs import Gangs
from scheduler.cache.memo import Memo
from scheduler.cache.nodes import NodeRecord, Nodes
from scheduler.cache.peers import PodCounts, TermCounts
from scheduler.cache.shared_use import SharedUse
from scheduler.cache.storage import store
from scheduler.cache.workloads import Workloads
from scheduler.model.meta import Object
from scheduler.model.node import Node
from scheduler.model.policy import BrokenPolicy, Policy
from scheduler.model.record import PodRecord
from scheduler.model.shape import HostPort
from scheduler.model.workloads import DaemonSet, PodGroup


class Hold(NamedTuple):
    """Room kept for a waiting pod from pods of no higher priority: a nomination, or a gang's reservation."""

    node: str
    reserved_by: str = ""


class Cluster:
    def __init__(self) -> None:
        self.slots = slots = Slots()
        self.nodes = Nodes(slots)
        self.pods: dict[str, PodRecord] = {}
        """Of every scheduler and in every phase."""
        self.pods_on: dict[int, dict[PodRecord, None]] = {}
        self.holds: dict[PodRecord, Hold] = {}
        self.policy = Policy()
        self.policy_problem = ""
        self.requested = Ledger(slots)
        self.limits = Ledger(slots)
        self.scored = Ledger(slots)
        self.ports: Tally[HostPort] = Tally()
        self.priorities: Tally[tuple[int, str]] = Tally()
        """By priority and scheduler name."""
        self.daemon_pods: Tally[str] = Tally()
        self.daemon_memo = Memo(4)
        self.peers = PodCounts(slots)
        self.terms = TermCounts(slots)
        self.shared = SharedUse()
        self.workloads = Workloads()
        self.gangs = Gangs()
        self.storage = store.Storage(slots)
        self.census = Census()
        self.arrivals = 0
        """How many steps of `revision` only added a pod that is on no node."""
        self.revision = 0
        """Rises with everything that could change a decision."""
        self._changes = 0

    def take_changes(self) -> int:
        """The `Change` flags raised since the last call."""
        changes, self._changes = self._changes, 0
        return changes

    def set_policy(self, policy: Policy | BrokenPolicy) -> None:
        wanted = (Policy(), policy.problem) if isinstance(policy, BrokenPolicy) else (policy, "")
        if wanted != (self.policy, self.policy_problem):
            self.policy, self.policy_problem = wanted
            self.shared.set_budgets(self.policy.budgets, self.workloads.namespaces)
            self.nodes.memo.clear()
            self.daemon_memo.clear()
            self._note(Change.POLICY)

    def put_node(self, name: str, node: Node | None) -> None:
        if node is None and self.nodes.slot_of(name) is None:
            return
        slot = self._slot_for(name)
        if change := self.nodes.put(slot, NodeRecord.of(node) if node else None):
            self.daemon_memo.clear()
            self._note(change)
        self._release_if_unused(slot)

    def put_object(self, kind: str, key: str, obj: Object | None) -> None:
        """Anything but a pod or a node. None removes it."""
        if kind in store.KINDS:
            if self.storage.put(kind, key, obj):
                self._note(Change.STORAGE)
        elif kind == "Namespace":
            labels = obj.metadata.labels if obj else None
            if self.workloads.put_namespace(key, labels):
                self.shared.assign(key, labels, self.policy.budgets)
                self._note(Change.NAMESPACES)
        elif kind == "DaemonSet":
            if self.workloads.put_daemon_set(key, obj if isinstance(obj, DaemonSet) else None):
                self.daemon_memo.clear()
                self._note(Change.DAEMON_SETS)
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
            pod = self.pods[seen.key] = seen
            self._enter(pod, pod.bound_to)
            self._note(Change.POD_PLACED if pod.placed else Change.NOTHING)
            self.arrivals += not pod.placed
            return pod
        was_on = self.node_of(pod)
        now_on = "" if seen.finished else seen.bound_to or was_on
        if pod.assumed and (seen.bound_to or seen.finished):
            self._release_volumes(pod)
        if now_on == was_on and pod.counts_like(seen) and not (pod.finished or seen.finished):
            pod.update(seen)
            return pod
        self._note(_effect(pod, seen, was_on, now_on))
        self._leave(pod)
        pod.update(seen)
        self._enter(pod, now_on)
        return pod

    def remove_pod(self, key: str) -> PodRecord | None:
        pod = self.pods.pop(key, None)
        if pod:
            self._note(Change.POD_LEFT if pod.placed else Change.NOTHING)
            self._release_volumes(pod)
            self.release_hold(pod)
            self._leave(pod)
        return pod

    def assume(self, pod: PodRecord, slot: int) -> None:
        hold = self.holds.pop(pod, None)
        self._note(Change.POD_LEFT if hold and hold.node != self.slots.names[slot] else Change.NOTHING)
        self.move(pod, slot)
        self._note(Change.POD_PLACED)

    def forget(self, pod: PodRecord) -> None:
        """Undoes `assume`."""
        slot = pod.slot
        self._release_volumes(pod)
        self.move(pod, -1)
        self._release_if_unused(slot)
        self._note(Change.POD_LEFT)

    def hold(self, pod: PodRecord, hold: Hold) -> None:
        if self.holds.get(pod) != hold:
            self.release_hold(pod)
            self.holds[pod] = hold
            self._note(Change.NOTHING)

    def release_hold(self, pod: PodRecord) -> None:
        if self.holds.pop(pod, None):
            self._note(Change.POD_LEFT)

    def move(self, pod: PodRecord, slot: int) -> None:
        """Counts the pod on another slot, or with -1 on none, and wakes nobody. For trials, which undo it."""
        self.gangs.count(pod, -1)
        self._recount(pod, slot)
        self.gangs.count(pod, 1)

    @contextmanager
    def without(self, pods: Iterable[PodRecord]) -> Iterator[None]:
        """A trial in which these placed pods are gone."""
        slots = {pod: pod.slot for pod in pods}
        for pod in slots:
            self.move(pod, -1)
        try:
            yield
        finally:
            for pod, slot in slots.items():
                self.move(pod, slot)

    def node_of(self, pod: PodRecord) -> str:
        return self.slots.names[pod.slot] if pod.placed else ""

    def _enter(self, pod: PodRecord, node: str) -> None:
        if not pod.finished:
            self.census.count(pod, 1)
            if node:
                self._recount(pod, self._slot_for(node))
        if pod.placed or pod.finished or pod.terminating:
            self.release_hold(pod)
        self.gangs.count(pod, 1)

    def _leave(self, pod: PodRecord) -> None:
        self.gangs.count(pod, -1)
        if not pod.finished:
            self.census.count(pod, -1)
        if pod.placed:
            slot = pod.slot
            self._recount(pod, -1)
            self._release_if_unused(slot)

    def _recount(self, pod: PodRecord, slot: int) -> None:
        if pod.slot >= 0:
            self._count(pod, -1)
            del self.pods_on[pod.slot][pod]
        pod.slot = slot
        if slot >= 0:
            self.pods_on[slot][pod] = None
            self._count(pod, 1)
        self.revision += 1

    def _count(self, pod: PodRecord, sign: int) -> None:
        slot, demand, spec = pod.slot, pod.demand, pod.shape.spec
        self.requested.add(slot, demand.requests, sign)
        self.limits.add(slot, demand.limits, sign)
        self.scored.add(slot, demand.scored_placed, sign)
        self.priorities.add((spec.priority, spec.scheduler_name), slot, sign)
        for port in pod.shape.host_ports:
            self.ports.add(port, slot, sign)
        if daemon_set := pod.daemon_set:
            self.daemon_pods.add(daemon_set, slot, sign)
            self.daemon_memo.clear()
        if pod.volumes:
            self.storage.count(pod, sign)
        self.peers.count(pod, sign)
        self.terms.count(pod, sign)
        self.shared.count(pod, sign)

    def _release_volumes(self, pod: PodRecord) -> None:
        if pod.volumes and self.storage.release(pod):
            self._note(Change.STORAGE)

    def _slot_for(self, name: str) -> int:
        slot = self.slots.index.get(name)
        if slot is None:
            slot = self.slots.claim(name)
            self.pods_on[slot] = {}
            # The columns may have grown.
            for memo in (self.nodes.memo, self.nodes.image_memo, self.daemon_memo):
                memo.clear()
        return slot

    def _release_if_unused(self, slot: int) -> None:
        if slot not in self.nodes.records and not self.pods_on[slot]:
            del self.pods_on[slot]
            self.slots.release(slot)

    def _note(self, change: Change) -> None:
        # As a plain integer, since flag arithmetic is slow enough to show in a profile.
        self._changes |= int(change)
        self.revision += 1


def _effect(old: PodRecord, new: PodRecord, was_on: str, now_on: str) -> Change:
    change = Change.NOTHING
    if was_on and (now_on != was_on or old.demand != new.demand or old.owner != new.owner):
        change |= Change.POD_LEFT
    if now_on and now_on != was_on:
        change |= Change.POD_PLACED
    if now_on and (old.labels != new.labels or old.terminating != new.terminating):
        change |= Change.POD_RELABELLED
    return change
