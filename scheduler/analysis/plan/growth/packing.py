"""The cheapest nodes that can hold the pods: a solver proposes them, and the engine places every pod."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from decimal import Decimal

import numpy as np

from scheduler.analysis.plan.growth import bound, solver
from scheduler.analysis.plan.growth.node_types import NodeType
from scheduler.analysis.plan.growth.sizing import NewNode, unit
from scheduler.analysis.plan.growth.trying import Trials, Tried
from scheduler.cache.gangs import gang_key
from scheduler.engine.decisions import UNSCHEDULABLE
from scheduler.model.quantity import CPU, MEMORY
from scheduler.model.record import PodRecord, total_requests

MAX_ADDED_NODES = 5000
_MOST_CHOICES = 9


class Packing:
    def __init__(self, trials: Trials, types: Sequence[NodeType], start: Tried, *, thorough: bool) -> None:
        """`start` is a plan that adds no node."""
        self._trials, self._start, self._thorough = trials, start, thorough
        self._sizing = trials.sizing(types, [each.pod for each in start.placements])

    def helped(self, tried: Tried) -> list[PodRecord]:
        """The waiting pods that a new node might take."""
        waiting = (each.pod for each in tried.waiting if each.reason == UNSCHEDULABLE)
        return list(filter(self._sizing.can_help, waiting))

    def nodes_for(self, pods: list[PodRecord], among: Collection[NodeType] = ()) -> list[NewNode]:
        """By arithmetic alone."""
        if not pods:
            return []
        problem, keys = self._sizing.problem(pods, among)
        return list(self._sizing.nodes((solver.cheapest if self._thorough else solver.greedy)(problem), keys))

    def best(self, start: Tried) -> Tried:
        """`start` is a packed plan that adds no node."""
        if self.crowds_out(start):
            self._trials.put_first(lambda pod: not self._sizing.can_help(pod))
            start = self._trials.packed([])
        best, before = start, None
        # The arithmetic knows little of how pods bear on each other, so some may be left for another round.
        for offer in (self.nodes_for, self.nodes_for, self._sizing.one_each):
            pods = self.helped(best)
            # A gang shows no progress until it all fits.
            if pods and (best is not before or any(map(gang_key, pods))):
                before, best = best, self._better(best, [*best.nodes_used(), *offer(pods)])
        if any(pod.shape.constraints.affinity for pod in self.helped(best)):
            best = self._near_each_other(start, best)
        placed = [each.pod for each in best.placements if each.node in best.added]
        if placed and len(placed) < len(self.helped(start)):
            best = self._better(best, self.nodes_for(list(filter(self._sizing.can_help, placed))))
        used = best.nodes_used()
        shrunk = list(map(self._sizing.shrunk, used))
        return best if shrunk == used else self._better(best, shrunk)

    def crowds_out(self, tried: Tried) -> bool:
        """Whether a pod that only a present node can take waits because others of the plan are there."""
        waiting = (each.pod for each in tried.waiting if each.reason == UNSCHEDULABLE)
        shapes = {pod.shape: pod for pod in waiting if not self._sizing.can_help(pod)}
        could_move = any(each.node and self._sizing.can_help(each.pod) for each in tried.placements)
        return could_move and any(self._trials.engine.evaluate(pod).fits for pod in shapes.values())

    def leaves_room(self) -> bool:
        """Whether the present nodes could still take a part worth naming of what waits."""
        wanted = total_requests(self.helped(self._start))
        placed = total_requests(each.pod for each in self._start.placements if each.node)
        return all(
            self._spare(name) - placed.get(name, 0) >= wanted.get(name, 0) / 20 for name in (CPU, MEMORY)
        )

    def _near_each_other(self, start: Tried, best: Tried) -> Tried:
        """Pods with an affinity may need one certain zone, or nodes that are large enough for several."""
        by_zone = defaultdict(list)
        for each in self._sizing.types:
            by_zone[each.like.zone].append(each)
        largest = [
            max(some, key=lambda each: (each.price, each.allocatable(CPU))) for some in by_zone.values()
        ]
        choices = (
            [*by_zone.values(), *([each] for each in largest), largest]
            if by_zone.keys() - {""}
            else [largest]
        )
        for among in choices[:_MOST_CHOICES]:
            for earlier in (best, start):
                if self.helped(best):
                    best = self._better(
                        best, [*earlier.nodes_used(), *self.nodes_for(self.helped(earlier), among)]
                    )
        return best

    def _spare(self, resource: str) -> float:
        cluster = self._trials.engine.cluster
        return float(
            (cluster.nodes.allocatable.reals(resource) - cluster.requested.reals(resource)).clip(0).sum()
        )

    def least_cost(self, tried: Tried) -> Decimal:
        """Of any nodes on which the pods that it places would fit."""
        if not tried.added:
            return Decimal()
        pods, price = [each.pod for each in tried.placements if each.node], unit(self._sizing.types)
        if any(each.node for each in self._start.placements) or not all(map(self._sizing.can_help, pods)):
            least = self._least_beside_present_nodes(pods, price)
        else:
            problem = self._sizing.relaxed(pods)
            least = bound.least_cost(problem, float(tried.cost / price), thorough=self._thorough)
        return min(Decimal(f"{least * float(price):.10g}"), tried.cost)

    def _better(self, best: Tried, nodes: list[NewNode]) -> Tried:
        tried = self._trials.packed(nodes[:MAX_ADDED_NODES])
        used = tried.nodes_used()
        if (
            len(used) < len(tried.added)
            and (len(tried.waiting), sum(each.type.price for each in used)) < best.rank
        ):
            tried = min(self._trials.packed(used), tried, key=lambda each: each.rank)
        return min(best, tried, key=lambda each: each.rank)

    def _least_beside_present_nodes(self, pods: list[PodRecord], price: Decimal) -> float:
        """Which of the pods those take is open, so only totals count."""
        cluster, requests, types = self._trials.engine.cluster, total_requests(pods), self._sizing.types
        unlisted = {*cluster.policy.cluster_resources, *cluster.devices.suppliers}
        names = [name for name in requests if name not in unlisted]
        needed = [requests[name] - self._spare(name) for name in names]
        holds = [each.allocatable(name) for name in names for each in types]
        prices = np.array([float(each.price / price) for each in types])
        return bound.least_cost_to_hold(
            np.array(holds, float).reshape(-1, len(types)), np.array(needed), prices
        )
