"""The strategy `LeastFragmentation`: place a pod where it takes least from the pods to come.

A free GPU is worth the summed weights of the cohorts that could still run on its node, and a cohort's
weight is its demand over the supply it could ever use. So a GPU left without CPU is worth nothing, and one
of a sought-after model is worth much. GPUs beyond what the node's CPU and memory can feed count half.

Each cohort is one bit of a word, so finding who fits each node takes a few look-ups.
"""

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.census import Cohort
from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import CEILING, Mask, Reals, Vector
from scheduler.cache.memo import Memo
from scheduler.model.policy import Strategy
from scheduler.model.quantity import CPU, MEMORY, is_counted
from scheduler.rules.devices.tally import tally_of
from scheduler.rules.matching import selected_by, tainted_against
from scheduler.rules.pools import usable
from scheduler.rules.rule import MAX_SCORE, Attempt, Score, Scores

_COHORTS = 64
_BITS = np.uint64(1) << np.arange(_COHORTS, dtype=np.uint64)
_BITS_OF_BYTE = np.arange(256) >> np.arange(8)[:, None] & 1
_BYTE_OFFSETS = np.arange(8) * 256
# Whole numbers keep sums exact, so equal losses tie.
_TOP_WEIGHT = 2**24
_RUNNER_UP = MAX_SCORE // 2


class _Valuation:
    """What free room is worth. Valid until the census or a node changes."""

    def __init__(self, cluster: Cluster, cohorts: list[Cohort], counted: list[str]) -> None:
        needs = [_mean_requests(cluster, cohort) for cohort in cohorts]
        self.resources = sorted({name for need in needs for name in need})
        self.counted_rows = [row for row, name in enumerate(self.resources) if name in counted]
        self._admitted = _admitted(cluster, cohorts)
        self._ladders = [_ladder([need.get(name, 0) for need in needs]) for name in self.resources]
        self._feeding = [self._feeding_rates(cohorts, self.resources[row]) for row in self.counted_rows]
        weights = np.zeros((len(self.counted_rows), _COHORTS))
        for index, row in enumerate(self.counted_rows):
            name = self.resources[row]
            # Resources compare as parts of a node, whatever their units.
            unit = max(int(_usable(cluster, name).max()), 1)
            for bit, (cohort, need) in enumerate(zip(cohorts, needs, strict=True)):
                if name in need and (supply := _supply(cluster, cohort, need, name)):
                    weights[index, bit] = min(cohort.totals[name], CEILING) / supply / unit
        weights = np.ceil(weights / (weights.max() or 1) * _TOP_WEIGHT)
        self._weights_by_byte = [(each.reshape(8, 8) @ _BITS_OF_BYTE).ravel() for each in weights]
        self._losses = Memo(_COHORTS)

    def _feeding_rates(self, cohorts: list[Cohort], counted: str) -> dict[int, float]:
        """By the row of CPU or memory, how many counted units one of its own goes with, on average."""
        users = [cohort.totals for cohort in cohorts if counted in cohort.counted]
        units = sum(totals[counted] for totals in users)
        return {
            row: units / total
            for row, name in enumerate(self.resources)
            if name in (CPU, MEMORY) and (total := sum(totals[name] for totals in users))
        }

    def losses(self, free: Vector, taken: tuple[int, ...]) -> Reals:
        """The worth that each node would lose. Only nodes that changed since the last like pod are redone."""
        seen, losses = self._losses.get(taken, lambda: (np.full_like(free, -1), np.zeros(free.shape[1])))
        slots = (free != seen).any(axis=0).nonzero()[0]
        before = seen[:, slots] = free[:, slots]
        after = np.maximum(before - np.array(taken)[:, None], 0)
        losses[slots] = self._worth(before, slots) - self._worth(after, slots)
        return losses

    def _worth(self, free: Vector, slots: NDArray[np.intp]) -> Reals:
        fitting = self._admitted[slots]
        for amounts, (needs, satisfied) in zip(free, self._ladders, strict=True):
            fitting &= satisfied[needs.searchsorted(amounts, "right")]
        places = fitting.astype("<u8", copy=False).view(np.uint8).reshape(-1, 8) + _BYTE_OFFSETS
        worth = np.zeros(len(slots))
        for row, weights, rates in zip(self.counted_rows, self._weights_by_byte, self._feeding, strict=True):
            fed = free[row]
            for other, rate in rates.items():
                fed = np.minimum(fed, free[other] * rate)
            worth += np.round((free[row] + fed) / 2 * (weights[places] @ np.ones(8)))
        return worth


def _usable(cluster: Cluster, resource: str) -> Vector:
    listed, devices = usable(cluster, resource), tally_of(cluster, resource)
    return listed if devices is None else np.where(listed > 0, listed, devices.total)


def _free(cluster: Cluster, resource: str) -> Vector:
    listed, devices = usable(cluster, resource), tally_of(cluster, resource)
    free = listed - cluster.requested[resource]
    return free if devices is None else np.where(listed > 0, free, devices.total - devices.used)


def _mean_requests(cluster: Cluster, cohort: Cohort) -> dict[str, int]:
    shared = cluster.policy.cluster_resources
    totals = cohort.totals.items()
    return {name: min(total // cohort.pods, CEILING) for name, total in totals if name not in shared}


def _ladder(needs: list[int]) -> tuple[Vector, NDArray[np.uint64]]:
    """The needs in rising order, and for each count of them that is met, the cohorts so satisfied."""
    order = np.argsort(needs)
    return np.array(needs)[order], np.concatenate([np.zeros(1, np.uint64), _BITS[order].cumsum()])


def _open_to(cluster: Cluster, cohort: Cohort) -> Mask:
    nodes = cluster.nodes
    return selected_by(nodes, cohort.shape) & ~tainted_against(nodes, cohort.shape)


def _admitted(cluster: Cluster, cohorts: list[Cohort]) -> NDArray[np.uint64]:
    """For each node, the cohorts that its labels and taints let in."""

    def build() -> NDArray[np.uint64]:
        words = np.zeros(cluster.slots.size, np.uint64)
        for bit, cohort in zip(_BITS, cohorts, strict=False):
            words |= _open_to(cluster, cohort) * bit
        return words

    return _memo(cluster, "admitted", 1).get(tuple(cohort.key for cohort in cohorts), build)


def _supply(cluster: Cluster, cohort: Cohort, need: dict[str, int], resource: str) -> float:
    """How much of the resource is on nodes that could take one of the cohort when empty."""

    def build() -> float:
        able = _open_to(cluster, cohort)
        for name, amount in need.items():
            able &= _usable(cluster, name) >= amount
        return float(_usable(cluster, resource)[able].sum(dtype=np.float64))

    return _memo(cluster, "supply", 4 * _COHORTS).get((cohort.key, resource, *need.items()), build)


def _memo(cluster: Cluster, purpose: str, size: int) -> Memo:
    """Cleared with the nodes' memo, but apart, so that a changing census pushes nothing out of that."""
    by_offer = cluster.nodes.memo.get(("fragmentation", purpose), lambda: Memo(1))
    return by_offer.get(cluster.devices.inventory.stamps.any_offer, lambda: Memo(size))


def _valuation(cluster: Cluster) -> _Valuation | None:
    as_devices = (name for name in cluster.census.resources if tally_of(cluster, name))
    on_nodes = {*cluster.nodes.allocatable.resources(), *as_devices}.difference(
        cluster.policy.cluster_resources
    )
    counted = list(filter(is_counted, on_nodes))
    cohorts = cluster.census.largest(_COHORTS, counted)
    return _Valuation(cluster, cohorts, counted) if cohorts else None


def scores(attempt: Attempt, feasible: Mask) -> Scores | None:
    """100 where least is lost and, among those, fewest units are free. The rest get 50 down to 0."""
    cluster, requests = attempt.cluster, attempt.pod.demand.requests
    if cluster.policy.strategy is not Strategy.LEAST_FRAGMENTATION:
        return None
    valuation = _memo(cluster, "valuation", 1).get(cluster.census.revision, lambda: _valuation(cluster))
    if valuation is None:
        return None
    if attempt.pod.claims:
        requests = requests | cluster.devices.first_asked(attempt.pod)
    free = np.stack([_free(cluster, name) for name in valuation.resources])
    np.maximum(free, 0, out=free)
    taken = tuple(min(requests.get(name, 0), CEILING) for name in valuation.resources)
    losses = valuation.losses(free, taken)
    candidates = losses[feasible]
    least, most = candidates.min(), candidates.max()
    result: Reals = np.floor((most - losses) * _RUNNER_UP / max(most - least, 1))
    leaders = (feasible & (losses == least)).nonzero()[0]
    units = sum(free[row][leaders].astype(np.float64) for row in valuation.counted_rows)
    result[leaders] = np.where(units == np.min(units), MAX_SCORE, _RUNNER_UP)
    return result


def weight(attempt: Attempt) -> int:
    """The winner's lead of 50 points outweighs all other scores together, which then only break ties."""
    return 30 + 2 * attempt.cluster.policy.limit_risk_weight


SCORE = Score("Fragmentation", scores, weight)
