"""The two questions about more nodes: the cheapest that can do, and how many the scheduler needs."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from scheduler.analysis.plan.growth.counts import MOST_FAILURES, Search, pruned, thinned_out
from scheduler.analysis.plan.growth.node_types import NodeType
from scheduler.analysis.plan.growth.packing import Packing
from scheduler.analysis.plan.growth.trying import Trials, Tried
from scheduler.cache.gangs import gang_key
from scheduler.model.node import HOSTNAME_LABEL
from scheduler.model.record import PodRecord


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
    if may_help and (ample := thinned_out(trials, types, growth.answer)):
        return Growth(ample, packing.least_cost(ample))
    return growth


def _near_the_packing(trials: Trials, types: Sequence[NodeType], packing: Packing, start: Tried) -> Growth:
    """Where no count near the packed one is enough for the scheduler, the answer is the packing."""
    pods = packing.helped(start)
    mix, crowds_out = [each.type for each in packing.nodes_for(pods)], packing.crowds_out(start)
    if not (mix or crowds_out):
        return Growth(start, Decimal())
    search = Search(trials, packing, mix, pods, len(start.waiting) - len(pods))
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
        search = Search(trials, packing, mix, placed, len(packed.waiting))
        if not (enough := search.run(is_sure=True, failures=MOST_FAILURES)):
            return _preferring_plain(trials, packing, packed)
    enough = pruned(trials, enough)
    return Growth(enough, packing.least_cost(enough))


def _preferring_plain(trials: Trials, packing: Packing, packed: Tried) -> Growth:
    plain = trials.plain(list(packed.added.values()))
    left = max(0, len(plain.waiting) - len(packed.waiting))
    return Growth(packed if left else plain, packing.least_cost(packed), left)


def _depends_on_others(pod: PodRecord) -> bool:
    """Then it may get a present node once others get new ones, or get none however many there are."""
    constraints = pod.shape.constraints
    return bool(gang_key(pod) or constraints.hard_spread or constraints.affinity or _needs_zones(pod))


def _needs_zones(pod: PodRecord) -> bool:
    constraints = pod.shape.constraints
    keys = [each.topology_key for each in constraints.hard_spread]
    return bool({*keys, *(each.topology_key for each in constraints.anti_affinity)} - {HOSTNAME_LABEL})
