"""Searches by whole plans for how many nodes the scheduler needs, with its own scores."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from scheduler.analysis.plan.growth.node_types import NodeType
from scheduler.analysis.plan.growth.packing import MAX_ADDED_NODES, Packing
from scheduler.analysis.plan.growth.trying import Trials, Tried
from scheduler.model.quantity import CPU, MEMORY
from scheduler.model.record import PodRecord

# Until it has placed this many pods in all, a search goes on to the exact count.
_SMALL_SEARCH = 3000
# After that it stops within this share of a count that is too few, or after so many plans that were.
_NEAR_ENOUGH, MOST_FAILURES = 1.1, 4
# Measured: spreading leaves each node with about half of the difference between the last pods' sizes.
_UNUSED = 0.65


class Search(NamedTuple):
    """Gallops away from a first guess, and then halves."""

    trials: Trials
    packing: Packing
    mix: list[NodeType]
    """These would hold the `pods` if they were packed."""
    pods: list[PodRecord]
    may_wait: int

    def run(self, *, is_sure: bool, failures: int = 2) -> Tried | None:
        """Unless it `is_sure` of the mix, far fewer nodes may do, or no number."""
        plans = _SMALL_SEARCH // (len(self.trials.wanted) + 1)
        is_small = plans >= MOST_FAILURES
        count = len(self.mix) if is_small else _with_unused_room(self.mix, self.pods)
        enough, too_few, step, may_wait = None, 0, 0, self.may_wait
        while True:
            tried = self.trials.plain(_scaled(self.mix, count := min(count, MAX_ADDED_NODES)))
            plans, lacks = plans - 1, 0
            if len(tried.waiting) > may_wait:
                lacks = max(1, len(self.packing.nodes_for(self.packing.helped(tried))))
            if lacks:
                too_few, failures = count, failures - 1
            else:
                enough, may_wait = tried, len(tried.waiting)
            step = max(2 * step, lacks, 1 if is_small else count // (30 if lacks else 12))
            if enough is None:
                goes_on = failures > 0 or (is_sure and plans > 0)
                if count == MAX_ADDED_NODES or not goes_on or not (is_sure or lacks <= max(count // 4, 1)):
                    return None
                count += step
                continue
            # Some pods may have turned out to wait for a budget.
            is_sure &= len(enough.waiting) <= self.may_wait
            floor = max(too_few, len(self.mix) * is_sure)
            may_stop = (plans <= 0 or not is_small) and len(enough.added) <= _NEAR_ENOUGH * floor + 1
            if may_stop or len(enough.added) == too_few + 1:
                return enough
            count = (too_few + len(enough.added)) // 2 if too_few else max(len(enough.added) - step, 1)


def thinned_out(trials: Trials, types: Sequence[NodeType], best: Tried) -> Tried | None:
    if len(best.added) == MAX_ADDED_NODES:
        return None
    enough = trials.plain(_scaled(list(types), min(len(trials.wanted) * len(types), MAX_ADDED_NODES)))
    if len(enough.waiting) >= len(best.waiting):
        return None
    too_few = 0
    while len(enough.added) > too_few + 1:
        count = min(2 * too_few or 1, (too_few + len(enough.added)) // 2)
        tried = trials.plain(_scaled(list(types), count))
        if len(tried.waiting) <= len(enough.waiting):
            enough = tried
        else:
            too_few = len(tried.added)
    return pruned(trials, enough)


def pruned(trials: Trials, enough: Tried) -> Tried:
    """The search keeps the types in proportion, so one of some type may be too many."""
    types = sorted(dict.fromkeys(enough.added.values()), key=lambda each: each.price)
    for _ in range(_SMALL_SEARCH // (len(trials.wanted) + 1) if types[1:] else 0):
        fewer = list(enough.added.values())
        fewer.remove(types[-1])
        if is_spare := len((tried := trials.plain(fewer)).waiting) <= len(enough.waiting):
            enough = tried
        if not (is_spare and types[-1] in fewer) and not (types := types[:-1]):
            break
    return enough


def _with_unused_room(mix: list[NodeType], pods: list[PodRecord]) -> int:
    """A guess at what the scheduler needs, where `mix` would hold the pods if they were packed."""
    counts, last = [len(mix)], pods[-max(len(pods) // 10, 1) :]
    for name in (CPU, MEMORY) if pods else ():
        sizes = [pod.demand.requests.get(name, 0) for pod in last]
        usual = sum(each.allocatable(name) for each in mix) / len(mix)
        if (usable := usual - _UNUSED * (max(sizes) - min(sizes))) > 0:
            counts.append(math.ceil(sum(pod.demand.requests.get(name, 0) for pod in pods) / usable))
    return max(counts)


def _scaled(mix: list[NodeType], count: int) -> list[NodeType]:
    """So many nodes, with the types in the same proportions."""
    totals = Counter(mix)
    turns = [(number / total, each) for each, total in totals.items() for number in range(total)]
    order = [each for _, each in sorted(turns, key=lambda turn: turn[0])]
    return [order[index % len(order)] for index in range(count)]
