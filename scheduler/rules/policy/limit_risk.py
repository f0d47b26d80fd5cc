"""`limitRiskWeight`: prefers the node whose limits end furthest below its allocatable."""

import numpy as np

from scheduler.cache.columns import Mask, Reals
from scheduler.model.quantity import CPU, MEMORY
from scheduler.rules.pools import divisor
from scheduler.rules.rule import MAX_SCORE, Attempt, Score, Scores


def scores(attempt: Attempt, feasible: Mask) -> Scores:
    cluster, limits = attempt.cluster, attempt.pod.demand.limits

    def ratio(resource: str) -> Reals:
        total = cluster.limits.reals(resource) + float(limits.get(resource, 0))
        return np.divide(total, divisor(cluster, resource).amounts, out=total)

    risk = ratio(CPU)
    np.maximum(risk, ratio(MEMORY), out=risk)
    # Scaled to the riskiest feasible node once one is above 1, so that overcommitted nodes are told apart.
    riskiest = risk.argmax()
    if risk.item(riskiest) > 1 and not feasible[riskiest]:
        risk *= feasible
        riskiest = risk.argmax()
    worst = max(1.0, risk.item(riskiest))
    risk *= -MAX_SCORE / worst
    risk += MAX_SCORE
    np.floor(risk, out=risk)
    # Rounding can leave the riskiest just below 0.
    return np.maximum(risk, 0.0, out=risk) if worst > 1 else risk


SCORE = Score("LimitRisk", scores, lambda attempt: attempt.cluster.policy.limit_risk_weight)
