"""The cheapest loads that hold every pod: greedily until few sizes are left, then by column generation."""

import heapq

import numpy as np

from scheduler.analysis.plan.growth.linear import Optimum, Rows, minimise
from scheduler.analysis.plan.growth.problem import Load, Problem
from scheduler.cache.columns import Reals

FEW_SIZES = 40
_MOST_ROUNDS = 100
_MOST_EXACT_LOADS = 100
# With more pods to a node, a greedy load is as good as exact.
_FEW_PODS = 16
_NEAR_ENOUGH = 1.01
_WORTHWHILE = 1 + 1e-4


def greedy(problem: Problem, until_sizes: int = 0) -> list[Load]:
    """Takes the load that is worth most for its price, again and again, until so few sizes are left."""
    left, loads = problem.counts.copy(), list[Load]()
    with np.errstate(divide="ignore"):
        alone = np.where(left > 0, (problem.prices / problem.fitting).min(axis=1), 0)
    values = alone if len(problem.prices) == 1 else problem.values_if_divisible() + alone / 100
    # A type's worth only falls as the pods run out, so one that is behind need not be tried again.
    worth = [(-np.inf, type_) for type_ in range(len(problem.prices))]
    while np.count_nonzero(left) > until_sizes:
        load = problem.filled(heapq.heappop(worth)[1], left)
        now = (-float(load.pods @ values / problem.prices[load.type]), load.type)
        if load.pods.any() and (not worth or now <= worth[0]):
            copies = int((left[load.pods > 0] // load.pods[load.pods > 0]).min())
            left -= copies * load.pods
            loads += [load] * copies
        if load.pods.any():
            heapq.heappush(worth, now)
    return loads


def cheapest(problem: Problem) -> list[Load]:
    """The loads may have room for more pods than there are."""
    first = greedy(problem, FEW_SIZES)
    left = problem.counts - sum(each.pods for each in first)
    if not left.any():
        return first
    sizes, last = left.nonzero()[0], []
    for load in Columns(problem.of(left).among(sizes)).cheapest():
        last.append(Load(load.type, np.zeros(len(left))))
        last[-1].pods[sizes] = load.pods
    return first + last


class Columns:
    """Gathers the loads that a linear program finds worth their price."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._exact_loads = problem, _MOST_EXACT_LOADS
        self._greedy = greedy(problem)
        self._loads: dict[tuple[int, bytes], Load] = {}
        self._add(self._greedy)

    def values(self) -> Reals:
        """What each pod would add to the cost if nodes could be split."""
        return self._relaxed(self._problem)[1].duals

    def cheapest(self) -> list[Load]:
        problem, left, dived = self._problem, self._problem.counts, list[Load]()
        while left.any():
            loads, optimum = self._relaxed(problem.of(left))
            copies = np.floor(optimum.amounts + 1e-6)
            if not copies.any():
                copies[optimum.amounts.argmax()] = 1
            chosen = _repeated(loads, copies)
            left = np.maximum(left - sum(each.pods for each in chosen), 0)
            dived += chosen
            used = (each for each, amount in zip(loads, optimum.amounts, strict=True) if amount > 0)
            self._add([Load(each.type, np.minimum(each.pods, left)) for each in used])
        loads = list(self._loads.values())
        best = _covering(problem, loads, whole=True)
        return min(self._greedy, dived, _repeated(loads, best.amounts) if best else dived, key=problem.cost)

    def _relaxed(self, problem: Problem) -> tuple[list[Load], Optimum]:
        types = range(len(problem.prices))
        round_, floor = 0, problem.values_if_divisible() @ problem.counts
        while True:
            loads = [each for each in self._loads.values() if (each.pods <= problem.counts).all()]
            optimum = _covering(problem, loads, whole=False)
            assert optimum, "the loads that were in use hold every pod that is left"
            if round_ == _MOST_ROUNDS or optimum.bound <= floor * _NEAR_ENOUGH:
                return loads, optimum
            values = optimum.duals
            quick = [problem.filled(each, problem.counts, values) for each in types]
            if not self._add_worthwhile(quick, values):
                quick.sort(key=lambda each: -(each.pods @ values) / problem.prices[each.type])
                small = (each.type for each in quick if each.pods.sum() <= _FEW_PODS)
                if not any(
                    self._add_worthwhile(self._exact(problem, each, values), values) for each in small
                ):
                    return loads, optimum
            round_ += 1

    def _exact(self, problem: Problem, type_: int, values: Reals) -> list[Load]:
        if not self._exact_loads or values @ problem.fitting[:, type_] <= problem.prices[type_] * _WORTHWHILE:
            return []
        self._exact_loads -= 1
        load, _ = problem.most_valuable(type_, values)
        return [load] if load else []

    def _add_worthwhile(self, loads: list[Load], values: Reals) -> bool:
        prices = self._problem.prices
        return self._add([each for each in loads if each.pods @ values > prices[each.type] * _WORTHWHILE])

    def _add(self, loads: list[Load]) -> bool:
        before = len(self._loads)
        self._loads |= {(each.type, (each.pods + 0.0).tobytes()): each for each in loads if each.pods.any()}
        return len(self._loads) > before


def _covering(problem: Problem, loads: list[Load], *, whole: bool) -> Optimum | None:
    rows = Rows.dense(np.array([each.pods for each in loads]).T, problem.counts)
    return minimise(problem.prices[[each.type for each in loads]], rows, whole=whole)


def _repeated(loads: list[Load], copies: Reals) -> list[Load]:
    return [load for load, number in zip(loads, copies.tolist(), strict=True) for _ in range(int(number))]
