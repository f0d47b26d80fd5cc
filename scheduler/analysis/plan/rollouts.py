"""Whether rolling updates can finish, played through step by step as the Deployment controller would."""

import dataclasses
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec

from scheduler.analysis.plan.aftermath import after
from scheduler.analysis.plan.device_claims import Templates, delete_pod
from scheduler.analysis.plan.planner import Placement, plan
from scheduler.analysis.plan.quotas import Quotas
from scheduler.analysis.plan.snapshot import Snapshot, Wanted, as_recreated, engine_of
from scheduler.engine.engine import Engine
from scheduler.model.pod import PodSpec
from scheduler.model.record import PodRecord
from scheduler.model.shape import shape_of
from scheduler.model.workloads import CountOrPercent, scaled

_REVISION_LABELS = ("pod-template-hash", "rollouts-pod-template-hash", "controller-revision-hash")


class Update(NamedTuple):
    namespace: str
    workload: str
    max_surge: CountOrPercent
    max_unavailable: CountOrPercent | None
    """None if the old pods all stay until the new ones all run."""
    running: frozenset[str]
    """The keys of the pods that it has now, among the snapshot's `existing` or `replaced`."""
    on_each_node: bool = False
    """A DaemonSet's new pod starts beside the old one on the same node."""


class Progress(NamedTuple):
    namespace: str
    workload: str
    replicas: int
    updated: int
    message: str
    """Why the next pod does not start. Empty if the update finishes."""


def roll_out(
    snapshot: Snapshot, updates: Sequence[Update], on_decided: Callable[[int], None]
) -> list[Progress]:
    """A workload that replaces running pods starts from those. Any other is updated to a copy of itself."""
    start, pods = _before_the_updates(snapshot, updates, on_decided)
    engine, quotas = engine_of(start), Quotas.of(start)
    rolls = [
        list(
            _rolls(
                update, old, [*map(_next_revision, new)], engine, quotas, start.claims.templates, on_decided
            )
        )
        for update, (old, new) in zip(updates, pods, strict=True)
    ]
    # One that is stuck may go on once another has shrunk.
    stuck = [each for some in rolls for each in some]
    while sum(each.advance() for each in stuck):
        stuck = [each for each in stuck if each.message]
    return [
        Progress(
            *update[:2],
            sum(each.replicas for each in some),
            sum(each.updated for each in some),
            next((each.message for each in some if each.message), ""),
        )
        for update, some in zip(updates, rolls, strict=True)
    ]


def _before_the_updates(
    snapshot: Snapshot, updates: Sequence[Update], on_decided: Callable[[int], None]
) -> tuple[Snapshot, list[tuple[list[PodRecord], list[PodRecord]]]]:
    """The cluster with all else of the plan in place, and each update's old pods and new."""
    replaced = {pod.key: pod for pod in snapshot.replaced if pod.bound_to}
    running = {
        each[:2]: [replaced[key] for key in sorted(each.running & replaced.keys())] for each in updates
    }
    waiting = {each[:2] for each in updates if running[each[:2]] and not each.on_each_node}
    wanted: dict[tuple[str, str], list[PodRecord]] = defaultdict(list)
    others = []
    for each in snapshot.wanted:
        assert isinstance(each, Wanted)
        wanted[subject := (each.pod.namespace, each.workload)].append(each.pod)
        if subject not in waiting:
            others.append(each._replace(pod=each.pod.unseen()))
    existing = chain(snapshot.existing, *map(running.__getitem__, sorted(waiting)))
    start = dataclasses.replace(snapshot, existing=[pod.unseen() for pod in existing], wanted=others)
    admitted = Quotas.of(start).admitted(others)
    start = after(start, plan(engine_of(start), admitted, start.claims.templates, on_decided))

    placed, pods = {pod.key: pod for pod in start.existing}, []
    for update in updates:
        keys = sorted({*update.running, *(pod.key for pod in wanted[update[:2]])})
        old = [placed[key] for key in keys if key in placed]
        new = wanted[update[:2]] if update[:2] in waiting else old
        if update.on_each_node:
            on_node = {pod.bound_to: pod.unseen() for pod in running[update[:2]]}
            old = [on_node.get(pod.bound_to, pod) for pod in new]
            for planned, present in zip(new, old, strict=True):
                if planned.claims and present.claims:
                    # The plan may have given its own devices to other pods, and kept these instead.
                    present.uid, present.claims = planned.uid, planned.claims
                del placed[planned.key]
                placed[present.key] = present
        pods.append((old, new))
    return dataclasses.replace(start, existing=list(placed.values())), pods


def _rolls(
    update: Update,
    old: list[PodRecord],
    new: list[PodRecord],
    engine: Engine,
    quotas: Quotas,
    templates: Templates,
    on_decided: Callable[[int], None],
) -> Iterator["_Roll"]:
    def start(pod: PodRecord) -> Placement:
        on_decided(1)
        placement, *_ = plan(
            engine, [Wanted(pod, update.workload, over_quota=quotas.refusal(pod))], templates
        )
        if placement.node:
            quotas.count(pod, 1)
        else:
            delete_pod(engine, pod.key)
        return placement

    def stop(pod: PodRecord) -> None:
        delete_pod(engine, pod.key)
        quotas.count(pod, -1)

    pairs = (
        [([one], [other]) for one, other in zip(old, new, strict=True)]
        if update.on_each_node
        else [(old, new)]
    )
    return (_Roll(update, *pair, start, stop) for pair in pairs)


class _Roll:
    def __init__(
        self,
        update: Update,
        old: list[PodRecord],
        new: list[PodRecord],
        start: Callable[[PodRecord], Placement],
        stop: Callable[[PodRecord], None],
    ) -> None:
        self.replicas, self.updated, self.message = len(new), 0, ""
        surge = scaled(update.max_surge, self.replicas, round_up=True)
        unavailable = scaled(update.max_unavailable or 0, self.replicas, round_up=False) or int(not surge)
        self._most, self._least = self.replicas + surge, self.replicas - unavailable
        self._old, self._new = deque(_in_order_of_going(old)), deque(new)
        self._keeps_old = update.max_unavailable is None
        self._start, self._stop = start, stop

    def advance(self) -> bool:
        """As far as it can go now. Returns whether it moved."""
        before = self.updated, len(self._old)
        while True:
            self.message = ""
            while self._new and self.updated + len(self._old) < self._most and not self.message:
                if not (placement := self._start(self._new[0])).node:
                    self.message = placement.message
                else:
                    self._new.popleft()
                    self.updated += 1
            spare = min(len(self._old), self.updated + len(self._old) - self._least)
            if spare < 1 or (self._keeps_old and self._new):
                return (self.updated, len(self._old)) != before
            for _ in range(spare):
                self._stop(self._old.popleft())


def _in_order_of_going(pods: list[PodRecord]) -> list[PodRecord]:
    """A ReplicaSet first deletes those that share their node with most of its others."""
    seen: Counter[str] = Counter()
    ranks = {}
    for pod in pods:
        seen[pod.bound_to] += 1
        ranks[pod] = seen[pod.bound_to]
    return sorted((pod for pod in pods if pod.bound_to and not pod.finished), key=lambda pod: -ranks[pod])


def _next_revision(pod: PodRecord) -> PodRecord:
    """`matchLabelKeys` has written the revision into the pod's selectors, so they change with it."""
    labels, shape = dict(pod.labels), pod.shape
    spec = before = msgspec.json.encode(shape.spec)
    for key in labels.keys() & _REVISION_LABELS:
        labels[key] += "-next"
        spec = spec.replace(msgspec.json.encode([pod.labels[key]]), msgspec.json.encode([labels[key]]))
    if spec != before:
        shape = shape_of(msgspec.json.decode(spec, type=PodSpec), pod.namespace)
    return as_recreated(
        dataclasses.replace(pod, key=f"{pod.key}:next", uid=f"{pod.uid}:next", labels=labels, shape=shape)
    )
