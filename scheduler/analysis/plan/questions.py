"""Everything that one `plan` can be asked, answered in order: drain, place, lose a zone, and then what if."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, NamedTuple

from scheduler.analysis.plan import aftermath, losses
from scheduler.analysis.plan.growth import search
from scheduler.analysis.plan.growth.node_types import NodeType
from scheduler.analysis.plan.growth.trying import Trials
from scheduler.analysis.plan.planner import Placement, plan
from scheduler.analysis.plan.quotas import EXCEEDED_QUOTA, Quotas
from scheduler.analysis.plan.rollouts import Progress, Update, roll_out
from scheduler.analysis.plan.snapshot import (
    Snapshot,
    Wanted,
    daemons_kept_off,
    engine_of,
    expanded,
    with_pending,
)
from scheduler.model.meta import Amounts
from scheduler.model.node import Node

ShowsProgress = Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]


class Question(NamedTuple):
    pending: bool = False
    drained: frozenset[str] = frozenset()
    lost: frozenset[str] = frozenset()
    lose_any: Literal["node", "zone"] | None = None
    types: Sequence[NodeType] = ()
    packs: bool = False
    """Whether the nodes to add are the cheapest that can hold the pods, or as many as the scheduler needs."""
    updates: Sequence[Update] | None = None


@dataclass
class Added:
    types: Counter[NodeType] = field(default_factory=Counter)
    cost_at_least: Decimal = Decimal()
    left_by_scheduler: int = 0

    @property
    def cost(self) -> Decimal:
        return sum((each.price * count for each, count in self.types.items()), Decimal())


class Answer(NamedTuple):
    placements: list[Placement]
    added: Added
    free: Amounts
    losses: list[losses.Loss] | None
    rollouts: list[Progress] | None
    guessed_volumes: int
    """Those whose reach bears on a loss."""

    @property
    def is_yes(self) -> bool:
        return not (
            any(each.node is None for each in self.placements)
            or any(each.unplaced for each in self.losses or ())
            or any(each.message for each in self.rollouts or ())
        )


def answer(question: Question, snapshot: Snapshot, progress: ShowsProgress) -> Answer:
    snapshot = dataclasses.replace(snapshot, claims=snapshot.claims.caught_up(snapshot.existing))
    snapshot = with_pending(snapshot) if question.pending else snapshot
    snapshot = dataclasses.replace(snapshot, wanted=list(daemons_kept_off(snapshot.wanted, question.lost)))
    if question.drained:
        snapshot = losses.without_nodes(snapshot, question.drained, drained=True)
    stages, gone = _Stages(question, progress), question.drained | question.lost
    snapshot, placements = stages.place(snapshot)
    before_loss, last = snapshot, placements
    guessed = aftermath.guessed_volumes(snapshot, placements) if question.lost or question.lose_any else 0
    if question.lost:
        waiting = [
            Wanted(each.pod.unseen(), each.workload, each.moved_from) for each in placements if not each.node
        ]
        snapshot = dataclasses.replace(aftermath.after(snapshot, placements), wanted=waiting)
        snapshot, last = stages.place(losses.without_nodes(snapshot, question.lost, drained=False))
        placements = losses.joined(placements, last, question.lost)

    each_loss = rollouts = None
    if question.lose_any:
        later, domains = aftermath.after(snapshot, last), _domains(snapshot.nodes, question.lose_any, gone)
        with progress(
            f"Losing each {question.lose_any}", sum(bool(pod.bound_to) for pod in later.existing)
        ) as advance:
            each_loss = list(losses.each_loss(later, domains, advance))
        titles = {each.pod.key: each.workload for each in placements}
        for each in (each for loss in each_loss for each in loss.unplaced):
            each.workload = titles.get(each.pod.key, each.workload)
    if question.updates is not None:
        with progress("Rolling out", None) as advance:
            rollouts = roll_out(
                _as_planned(snapshot, before_loss, placements, gone), question.updates, advance
            )
    return Answer(
        placements, stages.added, aftermath.free(snapshot, last, gone), each_loss, rollouts, guessed
    )


def _as_planned(
    last: Snapshot, first: Snapshot, placements: Sequence[Placement], gone: frozenset[str]
) -> Snapshot:
    """The plan's pods once more, to be placed on the nodes that there are at its end."""
    planned = {each.pod.key for each in placements}
    return dataclasses.replace(
        last,
        existing=[pod for pod in first.existing if pod.key not in planned and pod.bound_to not in gone],
        wanted=[Wanted(each.pod, each.workload) for each in placements],
        replaced=[pod for pod in first.replaced if pod.bound_to not in gone],
        claims=first.claims,
    )


def _domains(nodes: Sequence[Node], level: str, gone: frozenset[str]) -> dict[str, list[Node]]:
    domains = defaultdict(list)
    for node in nodes:
        name = node.metadata.name if level == "node" else node.zone
        if name and node.metadata.name not in gone:
            domains[name].append(node)
    return dict(sorted(domains.items()))


class _Stages:
    def __init__(self, question: Question, progress: ShowsProgress) -> None:
        self._question, self._progress = question, progress
        self.added = Added()

    def place(self, snapshot: Snapshot) -> tuple[Snapshot, list[Placement]]:
        """Returns the snapshot with any nodes that it added."""
        if not snapshot.wanted:
            return snapshot, []
        engine, quotas = engine_of(snapshot), Quotas.of(snapshot)
        wanted = quotas.admitted(expanded(engine.cluster, snapshot.wanted))
        if not self._question.types:
            with self._progress("Placing pods", len(wanted)) as advance:
                return snapshot, plan(engine, wanted, snapshot.claims.templates, advance)
        find = search.cheapest_mix if self._question.packs else search.fewest_for_scheduler
        with self._progress("Choosing nodes", None) as advance:
            growth = find(Trials(engine, wanted, snapshot.claims.templates, advance), self._question.types)
        for each in growth.answer.add_ons:
            if refusal := quotas.admit(each.pod):
                each.node, each.reason, each.message = None, EXCEEDED_QUOTA, refusal
        self._note(growth)
        tried = growth.answer
        return aftermath.with_objects(snapshot, tried.objects()), [*tried.add_ons, *tried.placements]

    def _note(self, growth: search.Growth) -> None:
        added = self.added
        # A second bound takes the nodes of the first stage as given, so the two do not add up.
        added.cost_at_least = max(added.cost_at_least, growth.cost_at_least)
        added.types.update(growth.answer.added.values())
        added.left_by_scheduler += growth.left_by_scheduler
