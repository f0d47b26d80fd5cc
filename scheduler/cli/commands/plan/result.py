"""An answer with all that must stand beside it, and that as data."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from scheduler.analysis.caveats import on_reported_waits
from scheduler.analysis.plan.growth.packing import MAX_ADDED_NODES
from scheduler.analysis.plan.planner import Placement
from scheduler.analysis.plan.questions import Answer
from scheduler.cli.commands.plan.asking import Asked
from scheduler.cli.sources.loading import Loaded
from scheduler.model import figures
from scheduler.model.meta import Body
from scheduler.model.node import ZONE_LABEL
from scheduler.model.not_counted import NotCounted

_NAMED = 3


class Result(NamedTuple):
    asked: Asked
    answer: Answer
    not_counted: list[NotCounted]
    doubts: list[str]
    """The caveats that keep a yes from being green."""
    caveats: list[str]

    @classmethod
    def of(cls, asked: Asked, answer: Answer, loaded: Loaded, not_counted: list[NotCounted]) -> "Result":
        return cls(
            asked,
            answer,
            not_counted,
            list(_doubts(answer)),
            [*_remarks(asked, answer, loaded), *loaded.caveats],
        )

    def as_data(self) -> Body:
        answer, rollouts, losses = self.answer, self.answer.rollouts, self.answer.losses
        return {
            "pods": list(map(_pod, answer.placements)),
            "addedNodes": self._added() if self.asked.offered else None,
            "losses": [
                {"lost": each.lost, "unplaced": [one.pod.key for one in each.unplaced]}
                for each in losses or ()
            ],
            "rollouts": [each._asdict() | {"finishes": not each.message} for each in rollouts or ()],
            "free": answer.free,
            "notCounted": [each._asdict() for each in self.not_counted],
            "warnings": self.asked.warnings,
            "caveats": [*self.doubts, *self.caveats],
        }

    def _added(self) -> Body:
        added = self.answer.added
        types = [{"like": each.name, "count": count} for each, count in added.types.most_common()]
        return {
            "like": types[0]["like"] if types else self.asked.offered[0].name,
            "count": added.types.total(),
            "types": types,
            "cost": number(added.cost),
            "costAtLeast": number(added.cost_at_least),
        }


def number(price: Decimal) -> int | float:
    return int(price) if price == int(price) else float(price)


def _pod(each: Placement) -> Body:
    return {
        "namespace": each.pod.namespace,
        "name": each.pod.name,
        "node": each.node,
        "message": each.message,
        "reason": each.reason or None,
        "workload": each.workload,
        "movedFrom": each.moved_from or None,
        "preemptedBy": each.preempted_by or None,
    }


def _doubts(answer: Answer) -> Iterator[str]:
    # New nodes are meant to place what the scheduler could not.
    if not answer.added.types:
        yield from on_reported_waits([each.pod for each in answer.placements if each.node])
    if left := answer.added.left_by_scheduler:
        yield (
            "These nodes hold the pods when they are packed as listed. Placed in file order by the "
            f"scheduler's scores, {figures.count(left, 'more pod')} would wait. To come near this packing, "
            "start the largest first and use the strategy Pack."
        )
    if answer.guessed_volumes:
        volumes = figures.count(answer.guessed_volumes, "new volume")
        yield (
            f"No CSINode or StorageClass says where {volumes} would stay. A disk is taken to stay in its "
            "pod's zone, or on its node if its provisioner is a local one."
        )
    if answer.rollouts == []:
        yield "No rolling update was found to try."
    new = (each for each in answer.placements if each.node and not each.moved_from and not each.pod.version)
    bare = (each for each in new if len(each.pod.demand.requests) == 1 and not each.devices)
    if sizeless := list(dict.fromkeys(each.workload for each in bare)):
        yield (
            f"The answer says little about {figures.first_of(sizeless, _NAMED)}: a pod with no requests "
            "fits any node that has a pod slot."
        )


def _remarks(asked: Asked, answer: Answer, loaded: Loaded) -> Iterator[str]:
    count, question = answer.added.types.total(), asked.question
    if count >= MAX_ADDED_NODES:
        yield f"No more than {MAX_ADDED_NODES:,} nodes are added."
    if loaded.assumed_volumes:
        claims = figures.count(loaded.assumed_volumes, "new claim")
        yield f"This takes {claims} to get a volume that every node can reach."
    if question.lose_any == "zone" and (
        zoneless := sum(ZONE_LABEL not in node.metadata.labels for node in loaded.snapshot.nodes)
    ):
        yield f"No loss takes in the {figures.count(zoneless, 'node')} without the label {ZONE_LABEL}."
