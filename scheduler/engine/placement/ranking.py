"""Scores nodes, and draws one of the best."""

import random

import numpy as np

from scheduler.cache.columns import Mask, Reals
from scheduler.rules.rule import Attempt, Scores

_BLIND_DRAWS = 4


def weighted_scores(attempt: Attempt, among: Mask) -> dict[str, Scores]:
    weighted = {}
    for rule in attempt.profile.scores:
        weight = rule.weight if isinstance(rule.weight, int) else rule.weight(attempt)
        if weight and (scores := rule.scores(attempt, among)) is not None:
            weighted[rule.name] = scores if weight == 1 else scores * weight
    return weighted


def best_of(totals: Reals, rng: random.Random) -> int:
    """Each of the highest is equally likely."""
    best = totals.item(totals.argmax())
    # When thousands tie, a few draws are cheaper than listing them.
    for _ in range(_BLIND_DRAWS):
        slot = int(rng.random() * len(totals))
        if totals.item(slot) == best:
            return slot
    leaders = np.flatnonzero(totals == best)
    return int(leaders[rng.randrange(len(leaders))])
