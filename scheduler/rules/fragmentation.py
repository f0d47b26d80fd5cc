"""The strategy `LeastFragmentation`."""

from scheduler.cache.columns import Mask
from scheduler.rules.rule import Attempt, Score, Scores


def scores(attempt: Attempt, feasible: Mask) -> Scores | None:
    return None


SCORE = Score("Fragmentation", scores, 1)
