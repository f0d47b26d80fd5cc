"""The strategy `Pack`, for devices: how many of a node's would be in use."""

import numpy as np

from scheduler.cache.columns import Mask
from scheduler.model.policy import Strategy
from scheduler.rules.devices.tally import tally_of
from scheduler.rules.devices.wants import most_wanted
from scheduler.rules.rule import MAX_SCORE, Attempt, Score, Scores


def scores(attempt: Attempt, _: Mask) -> Scores | None:
    cluster = attempt.cluster
    if cluster.policy.strategy is not Strategy.PACK or not cluster.devices.needs(attempt.pod):
        return None
    parts = [
        np.minimum(counted.used + wanted, counted.total) * MAX_SCORE // np.maximum(counted.total, 1)
        for resource, wanted in most_wanted(cluster, [attempt.pod]).items()
        if (counted := tally_of(cluster, resource))
    ]
    return sum(parts) // len(parts) if parts else None


# A node's devices cost more than the rest of it.
SCORE = Score("DevicePacking", scores, 2)
