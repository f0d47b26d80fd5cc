"""Whole plans with some nodes added, each in a trial."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import chain

import numpy as np

from scheduler.analysis.plan.device_claims import Templates, free, with_claims
from scheduler.analysis.plan.growth.node_types import NodeType, names_for
from scheduler.analysis.plan.growth.sizing import NewNode, Sizing
from scheduler.analysis.plan.planner import Placement, gang_members_waiting, plan
from scheduler.analysis.plan.snapshot import Wanted, belongs_to_node
from scheduler.analysis.rehearsal import rehearsal
from scheduler.cache.columns import Mask, Reals
from scheduler.engine.engine import Engine
from scheduler.model.meta import Object
from scheduler.model.quantity import CPU, MEMORY, PODS
from scheduler.model.record import PodRecord
from scheduler.rules.devices.clearing import can_be_freed
from scheduler.rules.matching import named
from scheduler.rules.profile import Profile
from scheduler.rules.rule import Attempt, Score


@dataclass(frozen=True)
class Tried:
    added: dict[str, NodeType]
    """By the name of each new node."""
    add_ons: list[Placement]
    """Those of the new nodes. They are no reason to add another."""
    placements: list[Placement]

    @cached_property
    def waiting(self) -> list[Placement]:
        return [each for each in self.placements if each.node is None and not belongs_to_node(each.pod)]

    @property
    def cost(self) -> Decimal:
        return sum((each.price for each in self.added.values()), Decimal())

    @property
    def rank(self) -> tuple[int, Decimal]:
        return len(self.waiting), self.cost

    def objects(self) -> list[Object]:
        return [obj for name, each in self.added.items() for obj in each.objects(name)]

    def nodes_used(self) -> list[NewNode]:
        pods = defaultdict(list)
        for each in self.placements:
            pods[each.node].append(each.pod.key)
        return [NewNode(node_type, pods[name]) for name, node_type in self.added.items() if pods[name]]


class Trials:
    def __init__(
        self,
        engine: Engine,
        wanted: Sequence[Wanted],
        templates: Templates,
        on_decided: Callable[[int], None],
    ) -> None:
        self.engine, self._templates, self._on_decided = engine, templates, on_decided
        # Made once, for every trial.
        self.wanted = [
            each._replace(pod=with_claims(engine, each.pod, templates)) if each.pod.claims else each
            for each in wanted
        ]
        self._members = gang_members_waiting(engine)
        self._keys = {each.pod.key for each in wanted}

    def plain(self, types: Sequence[NodeType]) -> Tried:
        """As the scheduler would place the pods, with one more node of each type."""
        with self._grown(types) as (added, add_ons):
            return Tried(added, add_ons, self._plan(self.wanted, self.engine.profile))

    def packed(self, nodes: Sequence[NewNode]) -> Tried:
        """Under every filter, but with the largest pods first, and each as tightly as it fits."""
        cluster = self.engine.cluster
        with self._grown([each.type for each in nodes]) as (added, add_ons):
            slots = map(cluster.slots.index.__getitem__, added)
            meant = {key: slot for slot, each in zip(slots, nodes, strict=True) for key in each.pods}
            score = _tightly(named(cluster.nodes, frozenset(added)), meant)
            placements = self._plan(
                self._largest_first, dataclasses.replace(self.engine.profile, scores=(score,))
            )
        order = {each.pod.key: position for position, each in enumerate(self.wanted)}
        return Tried(added, add_ons, sorted(placements, key=lambda each: order.get(each.pod.key, len(order))))

    def put_first(self, is_first: Callable[[PodRecord], bool]) -> None:
        """In packed plans from now on."""
        self._largest_first.sort(key=lambda each: not (belongs_to_node(each.pod) or is_first(each.pod)))

    def sizing(self, types: Sequence[NodeType], pods: Sequence[PodRecord]) -> Sizing:
        """A type that is too small for its own add-ons is left out, unless all are."""
        with self._grown(types) as (added, add_ons):
            cluster = self.engine.cluster
            misfits = {each.pod.name for each in add_ons if each.node is None}
            whole = [name for name in added if not any(pod.endswith(f"-{name}") for pod in misfits)]
            slots = {added[name]: cluster.slots.index[name] for name in whole or added}
            pods = [with_claims(self.engine, pod, self._templates) for pod in pods]
            # These would be freed, rather than keep their pods off a new node.
            free(
                self.engine,
                [each.key for pod in pods for each in pod.claims if can_be_freed(cluster, each.key, pod)],
            )
            return Sizing(cluster, self.engine.profile, slots, pods)

    @cached_property
    def _largest_first(self) -> list[Wanted]:
        largest: dict[str, int] = defaultdict(int)
        for demand in {each.pod.shape: each.pod.demand for each in self.wanted}.values():
            for name, amount in demand.requests.items():
                largest[name] = max(largest[name], amount)

        devices = {
            each.pod: self.engine.cluster.devices.first_asked(each.pod)
            for each in self.wanted
            if each.pod.claims
        }
        for name, amount in (pair for asked in devices.values() for pair in asked.items()):
            largest[name] = max(largest[name], amount)

        def size(each: Wanted) -> tuple[bool, float]:
            amounts = chain(each.pod.demand.requests.items(), devices.get(each.pod, {}).items())
            shares = (amount / max(largest[name], 1) for name, amount in amounts)
            return belongs_to_node(each.pod), sum(shares)

        return sorted(self.wanted, key=size, reverse=True)

    def _plan(self, wanted: Sequence[Wanted], profile: Profile) -> list[Placement]:
        with rehearsal(self.engine, self._members, profile) as understudy:
            return plan(understudy, wanted, self._templates, self._on_decided)

    @contextmanager
    def _grown(self, types: Sequence[NodeType]) -> Iterator[tuple[dict[str, NodeType], list[Placement]]]:
        """Gives the new nodes by name, and their add-ons."""
        cluster = self.engine.cluster
        added = dict(zip(names_for(types, set(cluster.slots.index)), types, strict=True))
        with rehearsal(self.engine, self._members) as understudy:
            wanted = []
            for name, node_type in added.items():
                for obj in node_type.objects(name):
                    understudy.observe(obj)
            for node_type in dict.fromkeys(types):
                own = frozenset(name for name, each in added.items() if each is node_type)
                for each in node_type.add_ons:
                    pods = dataclasses.replace(each, only_on=own).pods(cluster, self._keys)
                    wanted += [Wanted(pod, each.workload) for pod in pods]
            yield added, plan(understudy, wanted, self._templates, self._on_decided)


def _tightly(is_new: Mask, meant: dict[str, int]) -> Score:
    """A present node comes first, then the new one that the pod is meant for, and then the other new ones."""
    rank = np.where(is_new, 0.0, 60.0)

    def scores(attempt: Attempt, feasible: Mask) -> Reals:
        requested, allocatable = attempt.cluster.requested, attempt.cluster.nodes.allocatable
        total = rank.copy()
        for name in (CPU, MEMORY, PODS):
            total += 13 * np.minimum(requested.reals(name) / np.maximum(allocatable.reals(name), 1), 1)
        if (slot := meant.get(attempt.pod.key)) is not None:
            total[slot] = 50
        return total

    return Score("Packing", scores, 1)
