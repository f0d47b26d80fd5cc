"""A plan: the engine run over a snapshot until nothing more can be placed, with nothing written anywhere."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from scheduler.analysis.plan.device_claims import Templates, delete_pod, free, lacking_template, with_claims
from scheduler.analysis.plan.quotas import EXCEEDED_QUOTA
from scheduler.analysis.plan.snapshot import Wanted, as_recreated, workload_of
from scheduler.cache.devices.choices import Choice
from scheduler.cache.storage.store import ClaimAllocation, Storage
from scheduler.engine.decisions import GATED, Bind, Evict, Wait
from scheduler.engine.engine import Engine
from scheduler.engine.waiting.entry import State
from scheduler.model.record import PodRecord


@dataclass(slots=True)
class Placement:
    pod: PodRecord
    workload: str
    moved_from: str = ""
    preempted_by: str = ""
    node: str | None = None
    reason: str = ""
    message: str = ""
    claims: tuple[ClaimAllocation, ...] = ()
    """How those of its claims that waited for it are met."""
    devices: tuple[Choice, ...] = ()
    freed: tuple[str, ...] = ()
    """The device claims that stranded it."""


def plan(
    engine: Engine,
    wanted: Sequence[Wanted],
    templates: Templates,
    on_decided: Callable[[int], None] = lambda pods: None,
) -> list[Placement]:
    """One placement for each wanted pod, in their order, and then one for each other pod that moves."""
    return _Planner(engine, wanted, templates).run(on_decided)


def gang_members_waiting(engine: Engine) -> list[PodRecord]:
    """Of the cluster's waiting pods, a plan can place only these without being asked to."""
    return [pod for pod in engine.queue.entries if engine.cluster.gangs.of(pod)]


class _Planner:
    def __init__(self, engine: Engine, wanted: Sequence[Wanted], templates: Templates) -> None:
        self._engine, self._templates = engine, templates
        self._placements = [
            Placement(
                each.pod, each.workload, each.moved_from, reason=EXCEEDED_QUOTA, message=each.over_quota
            )
            if each.over_quota
            else Placement(self._create(each.pod), each.workload, each.moved_from)
            for each in wanted
        ]
        self._position = {each.pod.key: index for index, each in enumerate(wanted)}
        self._due: list[tuple[int, int]] = []
        # Pods that were refused since the cluster last changed in a way that could help them.
        self._refused: set[int] = set()

    def run(self, on_decided: Callable[[int], None]) -> list[Placement]:
        for position, placement in enumerate(self._placements):
            if placement.reason:
                continue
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

    def _create(self, pod: PodRecord) -> PodRecord:
        return self._engine.observe_pod(with_claims(self._engine, pod, self._templates))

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
            evictions, stranding = [], list[str]()
            for decision in self._engine.decide_pod(placement.pod):
                if isinstance(decision, Evict):
                    evictions.append(decision)
                elif isinstance(decision, Bind) or decision.pod.key in self._position:
                    self._record(decision)
                    stranding += decision.stranding if isinstance(decision, Wait) else ()
            for eviction in evictions:
                self._evict(eviction)
                self._refused.discard(position)
            if stranding and (freed := free(self._engine, stranding)):
                placement.freed += freed
                self._refused.discard(position)

    def _record(self, decision: Bind | Wait) -> None:
        position = self._position_of(decision.pod)
        placement = self._placements[position]
        if isinstance(decision, Bind):
            self._refused.discard(position)
            placement.node, placement.reason, placement.message = decision.node, "", ""
            if decision.pod.volumes:
                placement.claims = self._engine.cluster.allocator(Storage).allocations.get(decision.pod, ())
            choices = self._engine.cluster.devices.allocations.get(decision.pod)
            placement.devices = choices.of_claims if choices else ()
        else:
            self._refused.add(position)
            placement.reason = decision.reason
            placement.message = lacking_template(decision.pod, self._templates) or decision.message

    def _evict(self, eviction: Evict) -> None:
        victim = eviction.victim
        delete_pod(self._engine, victim.key)
        if victim.terminating:
            return
        position = self._position_of(victim)
        placement = self._placements[position]
        if victim.bound_to:
            placement.moved_from, placement.preempted_by = eviction.node, eviction.preemptor.key
        placement.pod, placement.node = self._create(as_recreated(victim)), None
        self._make_due(position)

    def _position_of(self, pod: PodRecord) -> int:
        """A pod of the cluster's joins the plan when it is preempted, or when the files complete its gang."""
        position = self._position.setdefault(pod.key, len(self._placements))
        if position == len(self._placements):
            self._placements.append(Placement(pod, workload_of(pod)))
        return position
