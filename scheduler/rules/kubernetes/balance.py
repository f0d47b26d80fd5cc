"""Prefers the node whose CPU and memory would be equally full."""

import numpy as np

from scheduler.cache.columns import Mask, Reals
from scheduler.model.quantity import CPU, MEMORY
from scheduler.rules.pools import divisor
from scheduler.rules.rule import MAX_SCORE, Attempt, Score, Scores


def scores(attempt: Attempt, _: Mask) -> Scores | None:
    cluster, requests = attempt.cluster, attempt.pod.demand.requests
    if CPU not in requests and MEMORY not in requests:
        return None
    cpu, memory = divisor(cluster, CPU), divisor(cluster, MEMORY)

    def fraction(resource: str, sizes: Reals) -> Reals:
        used = cluster.requested.reals(resource) + float(requests.get(resource, 0))
        np.minimum(used, sizes, out=used)
        return np.divide(used, sizes, out=used)

    # Each step rounds as kube-scheduler's does, so that the truncated scores agree.
    score = fraction(CPU, cpu.amounts)
    score -= fraction(MEMORY, memory.amounts)
    np.abs(score, out=score)
    score *= -0.5
    if not (cpu.everywhere and memory.everywhere):
        score *= cpu.listed & memory.listed
    score += 1
    score *= MAX_SCORE
    return np.floor(score, out=score)


SCORE = Score("NodeResourcesBalancedAllocation", scores, 1, node_local=True)
