"""Whom a gang evicts: nobody unless its minimum then fits, and no more than that needs."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from scheduler.cache.holds import Hold
from scheduler.engine.eviction.harm import SECOND_LOOKS, overruns, ways_to_spend
from scheduler.engine.eviction.leaving import victims_leaving
from scheduler.engine.eviction.rights import Removable, evictable_by, evictable_by_members, why_barred
from scheduler.engine.eviction.search import Search, Takers
from scheduler.engine.gangs.arrangement import Arrangement
from scheduler.engine.gangs.arranger import Arranger
from scheduler.engine.gangs.sparing import attributed, with_fewest_victims
from scheduler.engine.gangs.victims import Searcher, take_away
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.model.record import PodRecord


def clear_for(arranger: Arranger, held: Mapping[PodRecord, Hold]) -> Arrangement | None:
    """Victims that are leaving already count as gone, so a gang that awaits them evicts no more."""
    cluster = arranger.cluster
    if not (anyone := _evictable_by_any(arranger)):
        return _once_freed(arranger, held)
    best, fewest = None, 0
    with cluster.trial(without=filter(anyone.allows, victims_leaving(cluster))):
        cluster.foresee()
        for searcher in _searchers(arranger, anyone):
            found = arranger.best(held, searcher)
            if len(found.slots) >= arranger.need:
                found = with_fewest_victims(arranger, found)
                its_overruns = overruns(cluster, found.all_victims)
                if best is None or its_overruns < fewest:
                    best, fewest = found, its_overruns
            if not fewest:
                break
    return best


def mended(arranger: Arranger, earlier: Arrangement) -> Arrangement | None:
    """What was found before the cluster changed. Only members that have lost their place search again."""
    cluster, members = arranger.cluster, set(arranger.members)
    if not (anyone := _evictable_by_any(arranger)):
        return None
    chosen = {pod: Hold(cluster.slots.names[slot]) for pod, slot in earlier.slots.items() if pod in members}
    with cluster.trial(without=filter(anyone.allows, victims_leaving(cluster))):
        cluster.foresee()
        victims = [pod for pod in earlier.all_victims if pod.placed and anyone.allows(pod)]
        with cluster.trial():
            take_away(cluster, victims)
            found = arranger.best(chosen, _searcher(arranger))
        whole = attributed(arranger, found.slots, victims + found.all_victims)
        return whole and with_fewest_victims(arranger, whole)


def _once_freed(arranger: Arranger, held: Mapping[PodRecord, Hold]) -> Arrangement | None:
    """The gang keeps its nominations while the claims of its last victims are cleared."""
    cluster = arranger.cluster
    if not cluster.devices.abandoned or all(each.reserved_by for each in held.values()):
        return None
    with cluster.trial():
        cluster.foresee()
        return arranger.confirmed(arranger.best(held))


def _evictable_by_any(arranger: Arranger) -> Removable | None:
    cluster = arranger.cluster
    preemptors = [pod for pod in arranger.members if not why_barred(pod, cluster.policy.preemption)]
    if not preemptors:
        return None
    anyone = evictable_by(cluster, max(preemptors, key=lambda pod: pod.priority))
    return anyone if anyone.hosts.any() else None


def _searchers(arranger: Arranger, anyone: Removable) -> Iterator[Searcher]:
    """The plain search, and then ways to keep an earlier member from spending what a later one needs."""
    cluster = arranger.cluster
    yield _searcher(arranger)
    if any(budget.allowance > 0 for budget in cluster.disruption.by_key.values()):
        yield _searcher(arranger, thrifty=True)
    # Each member may search every pod, so a large cluster has no second looks.
    pods = list(islice(anyone.among(cluster, anyone.hosts), SECOND_LOOKS + 1))
    if ways := SECOND_LOOKS // max(len(pods) * arranger.need, 1):
        for may_go in islice(ways_to_spend(cluster, pods), ways):
            yield _searcher(arranger, may_go)


def _searcher(
    arranger: Arranger, may_go: Callable[[PodRecord], bool] | None = None, *, thrifty: bool = False
) -> Searcher:
    # Worked out before any trial, so that they hold for each.
    rights = evictable_by_members(arranger.cluster, arranger.members)
    takers: Takers = {}

    def searcher(evaluation: Evaluation) -> Search:
        removable = rights[evaluation.pod]
        return Search(
            evaluation, removable.only(may_go) if may_go else removable, thrifty=thrifty, takers=takers
        )

    return searcher
