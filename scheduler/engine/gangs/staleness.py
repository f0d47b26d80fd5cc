"""Whether the victims that a long search found for a gang are still the ones to evict."""

from collections.abc import Generator, Iterable

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask
from scheduler.engine.eviction.harm import overruns
from scheduler.engine.eviction.rights import evictable_by_members
from scheduler.engine.gangs.proposal import Proposal
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.model.record import PodRecord
from scheduler.rules.profile import Profile

# Under steady churn some victim could always be spared, so after this many mendings that is no longer asked.
_MOST_MENDINGS = 3


def still_stands(
    cluster: Cluster, profile: Profile, proposal: Proposal, touched: Mask, need: int
) -> Generator[None, None, bool]:
    """Takes a step for each member, which must hold its node. `touched` are the nodes that have changed."""
    cleared, touched_slots = proposal.cleared, touched.nonzero()[0]
    if not cleared or len(cleared.slots) < need:
        return False
    if overruns(cluster, [each for each in cleared.all_victims if each.placed]) > proposal.overruns:
        return False
    rights = evictable_by_members(cluster, cleared.slots)
    victims_on: dict[int, list[PodRecord]] = {}
    for victim in cleared.all_victims:
        victims_on.setdefault(victim.slot, []).append(victim)
    for pod, slot in cleared.slots.items():
        victims = [each for each in cleared.victims.get(pod, ()) if each.placed]
        if pod not in cluster.holds or not all(map(rights[pod].allows, victims)):
            return False
        there = [each for each in victims_on.get(slot, ()) if each.placed]
        if touched[slot] and not _fits_without(cluster, profile, pod, slot, there):
            return False
        if proposal.mendings < _MOST_MENDINGS:
            evaluation = Evaluation(cluster, pod, profile)
            if victims and evaluation.feasible[touched_slots].any():
                return False
            # What spans nodes can be judged only with all the members placed, as mending does.
            spans_nodes = not all(rule.node_local for rule, _ in evaluation.checks)
            if spans_nodes and (touched[slot] or not proposal.mendings):
                return False
            for spared in there if touched[slot] else ():
                if _fits_without(cluster, profile, pod, slot, set(there) - {spared}):
                    return False
        yield None
    return True


def _fits_without(
    cluster: Cluster, profile: Profile, pod: PodRecord, slot: int, gone: Iterable[PodRecord]
) -> bool:
    with cluster.trial(without=gone):
        return bool(Evaluation(cluster, pod, profile.node_local).feasible[slot])
