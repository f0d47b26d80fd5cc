"""The strategies `Spread` and `Pack`: how full a node would be.

Floats are exact here for any node below 90 TB, and divide far faster than integers.
"""

import numpy as np

from scheduler.cache.columns import Mask, Reals, Vector
from scheduler.model.policy import Strategy
from scheduler.model.quantity import CPU, MEMORY, is_counted
from scheduler.rules.pools import divisor
from scheduler.rules.requests import node_requests
from scheduler.rules.rule import MAX_SCORE, Attempt, Score, Scores


def scores(attempt: Attempt, _: Mask) -> Scores:
    cluster, demand = attempt.cluster, attempt.pod.demand
    packs = cluster.policy.strategy is Strategy.PACK
    resources = [CPU, MEMORY, *filter(is_counted, node_requests(attempt) if packs else ())]
    total: Reals = np.zeros(cluster.slots.size)
    counted: Vector | int = 0
    for resource in resources:
        size = divisor(cluster, resource)
        if resource in demand.scored_incoming:
            part = cluster.scored.reals(resource) + float(demand.scored_incoming[resource])
        else:
            part = cluster.requested.reals(resource) + float(demand.requests[resource])
        np.minimum(part, size.amounts, out=part)
        if not packs:
            np.subtract(size.amounts, part, out=part)
        part *= MAX_SCORE
        part /= size.amounts
        np.floor(part, out=part)
        total += part if size.everywhere else part * size.listed
        counted = counted + (1 if size.everywhere else size.listed)
    total /= counted if isinstance(counted, int) else np.maximum(counted, 1)
    return np.floor(total, out=total)


SCORE = Score("NodeResourcesFit", scores, 1, node_local=True)
