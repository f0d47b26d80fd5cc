"""A cost that no choice of nodes can beat.

Give each pod any value. The nodes bought must then be able to hold the value of all the pods, and that is
one condition on how many there are of each type. The bound is the cheapest way to meet several.
"""

import numpy as np

from scheduler.analysis.plan.growth.linear import Rows, minimise
from scheduler.analysis.plan.growth.problem import Problem
from scheduler.analysis.plan.growth.solver import FEW_SIZES, Columns
from scheduler.cache.columns import Reals

_NEAR_ENOUGH = 1.03
_SLACK = 1 - 1e-6


def least_cost(problem: Problem, found: float, *, thorough: bool) -> float:
    """It takes more trouble only while it is far below the cost that was `found`."""
    holds = [*problem.capacities.T, *problem.fitting]
    needed = [*problem.counts @ problem.sizes, *problem.counts]
    if thorough:
        holds.append(problem.prices)
        needed.append(problem.values_if_divisible() @ problem.counts)
    least = least_cost_to_hold(np.array(holds), np.array(needed), problem.prices)
    if not thorough or len(problem.counts) > FEW_SIZES or found <= least * _NEAR_ENOUGH:
        return least
    values = Columns(problem).values()
    holds.append(np.array([problem.most_valuable(each, values)[1] for each in range(len(problem.prices))]))
    needed.append(values @ problem.counts)
    return max(least, least_cost_to_hold(np.array(holds), np.array(needed), problem.prices))


def least_cost_to_hold(holds: Reals, needed: Reals, prices: Reals) -> float:
    """`holds` has a row for each amount that is `needed`, with what one node of each type holds of it."""
    binding = (needed > 0) & holds.any(axis=1)
    shares = np.minimum(holds[binding] / needed[binding, None], 1)
    optimum = (
        minimise(prices, Rows.dense(shares, np.full(len(shares), _SLACK)), whole=True)
        if len(shares)
        else None
    )
    return optimum.bound if optimum else 0.0
