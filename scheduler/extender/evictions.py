"""Judges the victims that kube-scheduler proposes. It evicts only on the preemptor's own node."""

from typing import NamedTuple

from scheduler.engine.eviction.rights import Removable, evictable_by
from scheduler.engine.eviction.search import Search
from scheduler.engine.placement.evaluation import Evaluation


class Eviction(NamedTuple):
    uids: list[str]
    budget_violations: int = 0


def sufficient(evaluation: Evaluation, proposed: dict[str, Eviction]) -> dict[str, Eviction]:
    """Keeps the nodes where the pod passes once the victims are gone, with more victims if need be."""
    if not proposed:
        return {}
    cluster, rights = evaluation.cluster, evictable_by(evaluation.cluster, evaluation.pod)
    kept = {
        slot: enough
        for node, eviction in proposed.items()
        if (slot := cluster.nodes.slot_of(node)) is not None
        and (enough := _enough(evaluation, rights, slot, eviction))
    }
    if not kept:
        return {}
    # A rule that looks at one node alone can confirm every node's victims in one trial.
    victims = [pod for slot, each in kept.items() for pod in cluster.pods_on[slot] if pod.uid in each.uids]
    with cluster.trial(without=victims):
        passes = Evaluation(cluster, evaluation.pod, evaluation.profile.node_local).feasible
    return {cluster.slots.names[slot]: each for slot, each in kept.items() if passes[slot]}


def _enough(evaluation: Evaluation, rights: Removable, slot: int, eviction: Eviction) -> Eviction | None:
    uids, everywhere = set(eviction.uids), evaluation.cluster.nodes.present
    proposed = Removable(lambda pod: pod.uid in uids, everywhere)
    if evaluation.feasible[slot] or Search(evaluation, proposed, local=True).on(slot):
        # To kube-scheduler, a node with no victims is an error.
        return eviction if uids else None
    # kube-scheduler must know each victim, and it has not seen a pod that is only assumed.
    removable = Removable(lambda pod: pod.uid in uids or (rights.allows(pod) and not pod.assumed), everywhere)
    more = Search(evaluation, removable, local=True).on(slot)
    if more is None:
        return None
    priorities = {each.uid: each.priority for each in evaluation.cluster.pods_on[slot]}
    # kube-scheduler takes the first victim for the most important.
    united = dict.fromkeys([*eviction.uids, *(each.uid for each in more.victims)])
    ranked = sorted(united, key=lambda uid: -priorities.get(uid, -(2**31)))
    return Eviction(ranked, max(eviction.budget_violations, more.budget_violations))
