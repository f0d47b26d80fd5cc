"""A plan: the engine run over a snapshot until nothing more can be placed, with nothing written anywhere."""

import dataclasses
import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scheduler.analysis.plan.daemons import Daemons
from scheduler.analysis.rehearsal import offline_engine
from scheduler.engine.decisions import GATED, Bind, Evict, Wait
from scheduler.engine.engine import Engine
from scheduler.engine.waiting.entry import State
from scheduler.model.meta import Object
from scheduler.model.node import Node
from scheduler.model.policy import BrokenPolicy, Policy
from scheduler.model.record import PodRecord


class Wanted(NamedTuple):
    pod: PodRecord
    workload: str
    """Such as `Deployment/web`."""
    moved_from: str = ""


@dataclass(frozen=True)
class Snapshot:
    """A cluster, and the pods to add to it."""

    scheduler_name: str
    policy: Policy | BrokenPolicy
    nodes: Sequence[Node]
    objects: Sequence[Object]
    """All but nodes and pods."""
    existing: Sequence[PodRecord]
    """Placed, waiting or finished. A plan leaves them as they are, unless it preempts one."""
    wanted: Sequence[Wanted | Daemons]
    """In the order in which pods of one priority are placed."""
    caveats: Sequence[str] = ()


@dataclass(slots=True)
class Placement:
    pod: PodRecord
    workload: str
    moved_from: str = ""
    preempted_by: str = ""
    node: str | None = None
    reason: str = ""
    message: str = ""


def engine_of(snapshot: Snapshot) -> Engine:
    """It has seen all but the wanted pods, and keeps the snapshot's records for its own."""
    engine = offline_engine(snapshot.scheduler_name)
    engine.set_policy(snapshot.policy)
    for obj in (*snapshot.objects, *snapshot.nodes):
        engine.observe(obj)
    for pod in snapshot.existing:
        engine.observe_pod(pod)
    return engine


def enqueue(engine: Engine, wanted: Sequence[Wanted | Daemons]) -> list[Wanted]:
    """Returns the pods, with one for each node that a DaemonSet belongs on."""
    taken = {each.pod.key for each in wanted if isinstance(each, Wanted)}
    queued = []
    for each in wanted:
        if isinstance(each, Wanted):
            queued.append(Wanted(engine.observe_pod(each.pod), each.workload, each.moved_from))
        else:
            queued += [
                Wanted(engine.observe_pod(pod), each.workload) for pod in each.pods(engine.cluster, taken)
            ]
    return queued


def plan(
    engine: Engine, wanted: Sequence[Wanted | Daemons], on_decided: Callable[[int], None] = lambda pods: None
) -> list[Placement]:
    """One placement for each wanted pod, in their order, and then one for each other pod that moves."""
    return _Planner(engine, enqueue(engine, wanted)).run(on_decided)


def as_recreated(pod: PodRecord) -> PodRecord:
    """The pod that a controller would create in place of an evicted one."""
    return dataclasses.replace(
        pod,
        bound_to="",
        nominated_to="",
        slot=-1,
        evicting=False,
        start_time=None,
        phase="Pending",
        demand=pod.shape.demand,
        # The new pod gets new ephemeral volumes, wherever it lands.
        volumes=tuple(each for each in pod.volumes if each.ephemeral is None),
    )


def workload_of(pod: PodRecord) -> str:
    return f"{pod.owner.kind}/{pod.owner.name}" if pod.owner else f"Pod/{pod.name}"


class _Planner:
    def __init__(self, engine: Engine, wanted: list[Wanted]) -> None:
        self._engine = engine
        self._placements = [Placement(*each) for each in wanted]
        self._position = {each.pod.key: index for index, each in enumerate(wanted)}
        self._due: list[tuple[int, int]] = []
        # Pods that were refused since the cluster last changed in a way that could help them.
        self._refused: set[int] = set()

    def run(self, on_decided: Callable[[int], None]) -> list[Placement]:
        for position, placement in enumerate(self._placements):
            if gates := placement.pod.shape.spec.scheduling_gates:
                placement.reason = GATED
                placement.message = (
                    f"waits for its scheduling gates: {', '.join(each.name for each in gates)}"
                )
            else:
                self._make_due(position)
        self._engine.cluster.take_news()
        while self._due:
            while self._due:
                self._decide(heapq.heappop(self._due)[1])
                on_decided(1)
            # As in a cluster, a pod tries again once another has landed that it needs to be near.
            for position in list(self._helped()):
                self._make_due(position)
        return self._placements

    def _make_due(self, position: int) -> None:
        self._refused.discard(position)
        heapq.heappush(self._due, (-self._placements[position].pod.priority, position))

    def _helped(self) -> Iterator[int]:
        changes, entries = self._engine.cluster.take_news().kinds, self._engine.queue.entries
        for position in self._refused:
            entry = entries[self._placements[position].pod]
            if entry.wakes & changes or entry.state is State.ACTIVE:
                yield position

    def _decide(self, position: int) -> None:
        """A gang's decision settles its other members too, but may leave those beyond its minimum."""
        placement = self._placements[position]
        while placement.node is None and position not in self._refused:
            evictions = []
            for decision in self._engine.decide_pod(placement.pod):
                if isinstance(decision, Evict):
                    evictions.append(decision)
                elif isinstance(decision, Bind) or decision.pod.key in self._position:
                    self._record(decision)
            for eviction in evictions:
                self._evict(eviction)
                self._refused.discard(position)

    def _record(self, decision: Bind | Wait) -> None:
        position = self._position_of(decision.pod)
        placement = self._placements[position]
        if isinstance(decision, Bind):
            self._refused.discard(position)
            placement.node, placement.reason, placement.message = decision.node, "", ""
        else:
            self._refused.add(position)
            placement.reason, placement.message = decision.reason, decision.message

    def _evict(self, eviction: Evict) -> None:
        victim = eviction.victim
        self._engine.remove("Pod", victim.key)
        if victim.terminating:
            return
        position = self._position_of(victim)
        placement = self._placements[position]
        if victim.bound_to:
            placement.moved_from, placement.preempted_by = eviction.node, eviction.preemptor.key
        placement.pod, placement.node = self._engine.observe_pod(as_recreated(victim)), None
        self._make_due(position)

    def _position_of(self, pod: PodRecord) -> int:
        """A pod of the cluster's joins the plan when it is preempted, or when the files complete its gang."""
        position = self._position.setdefault(pod.key, len(self._placements))
        if position == len(self._placements):
            self._placements.append(Placement(pod, workload_of(pod)))
        return position
