"""`limitRiskWeight`: prefers the node whose limits end furthest below its allocatable."""

import numpy as np

from scheduler.cache.columns import Mask
from scheduler.model.quantity import CPU, MEMORY
from scheduler.rules.pools import divisor
from scheduler.rules.rule import MAX_SCORE, Attempt, Score, Scores


def scores(attempt: Attempt, feasible: Mask) -> Scores:
    cluster, limits = attempt.cluster, attempt.pod.demand.limits
    cpu, memory = (
        (cluster.limits.reals(resource) + float(limits.get(resource, 0))) / divisor(cluster, resource).amounts
        for resource in (CPU, MEMORY)
    )
    risk = np.maximum(cpu, memory)
    # Scaled to the riskiest node once one is above 1, so that overcommitted nodes are still told apart.
    worst = max(1.0, float((risk * feasible).max()))
    result: Scores = np.floor(MAX_SCORE - risk * (MAX_SCORE / worst)).clip(min=0)
    return result


SCORE = Score("LimitRisk", scores, lambda attempt: attempt.cluster.policy.limit_risk_weight)
