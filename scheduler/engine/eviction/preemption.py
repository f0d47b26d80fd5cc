"""Whether a lone pod should evict others, and whom, in kube-scheduler's words where it should not."""

import random

import numpy as np

from scheduler.engine.eviction.harm import Candidate
from scheduler.engine.eviction.leaving import leaving_for
from scheduler.engine.eviction.rights import NEVER, evictable_by, why_barred
from scheduler.engine.eviction.search import Search
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.engine.placement.refusal import summary
from scheduler.model.policy import Preemption

NO_VICTIMS = "No preemption victims found for incoming pod"
NOT_HELPFUL = "Preemption is not helpful for scheduling"
STILL_TERMINATING = "not eligible due to a terminating pod on the nominated node."
STILL_TERMINATING_ELSEWHERE = "not eligible due to a terminating pod that holds part of a shared limit."
ALL_WOULD_HELP = "Evicting another scheduler's pods would make room: the policy's preemption=All allows that."


def awaited_victims(evaluation: Evaluation) -> str:
    """Why the pod should evict no more, since its nominated node is being cleared, or ""."""
    cluster, pod = evaluation.cluster, evaluation.pod
    node = cluster.holds.nomination(pod)
    slot = cluster.nodes.slot_of(node)
    if slot is None or not evaluation.resolvable[slot] or why_barred(pod, cluster.policy.preemption) == NEVER:
        return ""
    slots = {
        each.slot for each in leaving_for(cluster, pod, node, evaluation.shared_shortages) if each.is_victim
    }
    return STILL_TERMINATING if slot in slots else STILL_TERMINATING_ELSEWHERE if slots else ""


def preempt(evaluation: Evaluation, rng: random.Random) -> Candidate | str:
    """The least harmful eviction that lets the pod pass every filter, or why there is none."""
    cluster, pod, mode = evaluation.cluster, evaluation.pod, evaluation.cluster.policy.preemption
    if reason := why_barred(pod, mode):
        return reason
    search = Search(evaluation, evictable_by(cluster, pod))
    if best := search.best(rng):
        return best
    search.reasons[NO_VICTIMS] = int(np.count_nonzero(evaluation.resolvable & ~search.worth_trying))
    search.reasons[NOT_HELPFUL] = len(cluster.nodes) - int(np.count_nonzero(evaluation.resolvable))
    message = summary(len(cluster.nodes), search.reasons)
    if mode is Preemption.OWN_PODS:
        wider = Search(evaluation, evictable_by(cluster, pod, Preemption.ALL))
        if wider.removable.crowd != search.removable.crowd and any(map(wider.confirms, wider.candidates())):
            return f"{message} {ALL_WOULD_HELP}"
    return message
