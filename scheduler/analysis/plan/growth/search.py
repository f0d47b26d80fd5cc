"""The two questions about more nodes: the cheapest that can do, and how many the scheduler needs."""

import math
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from scheduler.analysis.plan.growth.node_types import NodeType
from scheduler.analysis.plan.growth.packing import MAX_ADDED_NODES, Packing
from scheduler.analysis.plan.growth.trying import Trials, Tried
from scheduler.cache.gangs import gang_key
from scheduler.model.node import HOSTNAME_LABEL
from scheduler.model.quantity import CPU, MEMORY, amount
from scheduler.model.record import PodRecord

# Until it has placed this many pods in all, a search goes on to the exact count.
_SMALL_SEARCH = 3000
# After that it stops within this share of a count that is too few, or after so many plans that were.
_NEAR_ENOUGH, _MOST_FAILURES = 1.1, 4
# Measured: spreading leaves each node with about half of the difference between the last pods' sizes.
_UNUSED = 0.65


class Growth(NamedTuple):
    answer: Tried
    cost_at_least: Decimal
    left_by_scheduler: int = 0
    """How many more pods would wait on the answer's nodes, were they placed by the scheduler's own scores."""


def cheapest_mix(trials: Trials, types: Sequence[NodeType]) -> Growth:
    start = trials.packed([])
    packing = Packing(trials, types, start, thorough=True)
    growth = _preferring_plain(trials, packing, packing.best(start))
    return _or_far_more(trials, list(dict.fromkeys(growth.answer.added.values())) or types, packing, growth)


def fewest_for_scheduler(trials: Trials, types: Sequence[NodeType]) -> Growth:
    """Each count tried is a whole plan."""
    start = trials.plain([])
    if not start.waiting:
        return Growth(start, Decimal())
    packing = Packing(trials, types, start, thorough=len(types) > 1)
    return _or_far_more(trials, types, packing, _near_the_packing(trials, types, packing, start))


def _or_far_more(trials: Trials, types: Sequence[NodeType], packing: Packing, growth: Growth) -> Growth:
    """More nodes thin the pods out, which can help one that the packing could not, unless it lacks a zone."""
    may_help = not all(map(_needs_zones, packing.helped(growth.answer))) or packing.crowds_out(growth.answer)
    if may_help and (ample := _thinned_out(trials, types, growth.answer)):
        return Growth(ample, packing.least_cost(ample))
    return growth


def _thinned_out(trials: Trials, types: Sequence[NodeType], best: Tried) -> Tried | None:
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
    return _pruned(trials, enough)


def _near_the_packing(trials: Trials, types: Sequence[NodeType], packing: Packing, start: Tried) -> Growth:
    """Where no count near the packed one is enough for the scheduler, the answer is the packing."""
    pods = packing.helped(start)
    mix, crowds_out = [each.type for each in packing.nodes_for(pods)], packing.crowds_out(start)
    if not (mix or crowds_out):
        return Growth(start, Decimal())
    search = _Search(trials, packing, mix, pods, len(start.waiting) - len(pods))
    is_sure = not any(map(_depends_on_others, pods))
    # The arithmetic knows nothing of what the present nodes could take instead.
    is_misled = crowds_out or (len(types) > 1 and not is_sure and packing.leaves_room())
    if is_misled or not (enough := search.run(is_sure=is_sure)):
        # More nodes may not be what they lack.
        packed = packing.best(trials.packed([]))
        if len(packed.waiting) >= len(start.waiting):
            return Growth(start, Decimal())
        placed = [each.pod for each in packed.placements if each.node in packed.added]
        mix = list(packed.added.values()) or mix or list(types[:1])
        search = _Search(trials, packing, mix, placed, len(packed.waiting))
        if not (enough := search.run(is_sure=True, failures=_MOST_FAILURES)):
            return _preferring_plain(trials, packing, packed)
    enough = _pruned(trials, enough)
    return Growth(enough, packing.least_cost(enough))


def _pruned(trials: Trials, enough: Tried) -> Tried:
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


def _preferring_plain(trials: Trials, packing: Packing, packed: Tried) -> Growth:
    plain = trials.plain(list(packed.added.values()))
    left = max(0, len(plain.waiting) - len(packed.waiting))
    return Growth(packed if left else plain, packing.least_cost(packed), left)


class _Search(NamedTuple):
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
        is_small = plans >= _MOST_FAILURES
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


def _depends_on_others(pod: PodRecord) -> bool:
    """Then it may get a present node once others get new ones, or get none however many there are."""
    constraints = pod.shape.constraints
    return bool(gang_key(pod) or constraints.hard_spread or constraints.affinity or _needs_zones(pod))


def _needs_zones(pod: PodRecord) -> bool:
    constraints = pod.shape.constraints
    keys = [each.topology_key for each in constraints.hard_spread]
    return bool({*keys, *(each.topology_key for each in constraints.anti_affinity)} - {HOSTNAME_LABEL})


def _with_unused_room(mix: list[NodeType], pods: list[PodRecord]) -> int:
    """A guess at what the scheduler needs, where `mix` would hold the pods if they were packed."""
    counts, last = [len(mix)], pods[-max(len(pods) // 10, 1) :]
    for name in (CPU, MEMORY) if pods else ():
        sizes = [pod.demand.requests.get(name, 0) for pod in last]
        usual = sum(amount(name, each.like.status.allocatable.get(name, 0)) for each in mix) / len(mix)
        if (usable := usual - _UNUSED * (max(sizes) - min(sizes))) > 0:
            counts.append(math.ceil(sum(pod.demand.requests.get(name, 0) for pod in pods) / usable))
    return max(counts)


def _scaled(mix: list[NodeType], count: int) -> list[NodeType]:
    """So many nodes, with the types in the same proportions."""
    totals = Counter(mix)
    turns = [(number / total, each) for each, total in totals.items() for number in range(total)]
    order = [each for _, each in sorted(turns, key=lambda turn: turn[0])]
    return [order[index % len(order)] for index in range(count)]
