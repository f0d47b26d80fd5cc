"""Whether a lone pod should evict others, and whom, in kube-scheduler's words where it should not."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.devices.claim_book import Foresight
from scheduler.engine.eviction.harm import Candidate
from scheduler.engine.eviction.leaving import leaving_for
from scheduler.engine.eviction.rights import NEVER, evictable_by, lesser, rights_of, why_barred
from scheduler.engine.eviction.search import Search
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.engine.placement.refusal import stranding_claims, summary
from scheduler.model.devices.claims import Grant
from scheduler.model.policy import Preemption
from scheduler.model.record import PodRecord
from scheduler.rules.devices.filter import FILTER as DEVICES
from scheduler.rules.devices.prospects import Prospects

NO_VICTIMS = "No preemption victims found for incoming pod"
NOT_HELPFUL = "Preemption is not helpful for scheduling"
STILL_TERMINATING = "not eligible due to a terminating pod on the nominated node."
STILL_TERMINATING_ELSEWHERE = "not eligible due to a terminating pod that holds part of a shared limit."
STILL_BEING_FREED = "not eligible due to devices that are about to be freed."
STRANDED = "not eligible until its claim is deallocated."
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


def _awaits_devices(evaluation: Evaluation) -> bool:
    """Whether a pod that might evict will fit without, once claims whose pods have gone are cleared."""
    cluster, pod = evaluation.cluster, evaluation.pod
    if evaluation.rejection or not _may_gain_by_foresight(evaluation):
        return False
    if not (cluster.holds.nomination(pod) or lesser(cluster, rights_of(pod)).standings):
        return False
    with _foreseen(evaluation, Foresight.UNCOUNTED) as later:
        return later.fits


def _may_gain_by_foresight(evaluation: Evaluation) -> bool:
    devices = evaluation.cluster.devices
    return bool((devices.abandoned or devices.incoming) and devices.needs(evaluation.pod))


def devices_gained(
    cluster: Cluster, pod: PodRecord, slot: int, victims: list[PodRecord]
) -> tuple[Grant, ...]:
    """What the pod would be given there, once these pods have gone and their claims are cleared."""
    if not cluster.devices.needs(pod):
        return ()
    with cluster.trial(without=victims):
        cluster.foresee()
        return Prospects(cluster, pod).grants(slot)


@contextmanager
def _foreseen(evaluation: Evaluation, foresight: Foresight = Foresight.FREED) -> Iterator[Evaluation]:
    """Nobody is evicted for a device that is on its way to being free."""
    cluster = evaluation.cluster
    if not _may_gain_by_foresight(evaluation):
        yield evaluation
        return
    with cluster.trial():
        cluster.foresee(foresight)
        yield evaluation.again()


def preempt(evaluation: Evaluation, rng: random.Random) -> Candidate | str:
    """The least harmful eviction that lets the pod pass every filter, or why there is none."""
    if reason := why_barred(evaluation.pod, evaluation.cluster.policy.preemption):
        return reason
    if reason := _why_needless(evaluation):
        return reason
    with _foreseen(evaluation) as later:
        return _least_harmful(later, rng)


def again(evaluation: Evaluation, earlier: Candidate) -> Candidate | str | None:
    """What is left of a finding, now that the cluster has changed. None if it must be searched for anew."""
    if reason := _why_needless(evaluation):
        return reason
    with _foreseen(evaluation) as later:
        return Search(later, evictable_by(later.cluster, later.pod)).again(earlier)


def _why_needless(evaluation: Evaluation) -> str:
    return (
        STILL_BEING_FREED if _awaits_devices(evaluation) else STRANDED if stranding_claims(evaluation) else ""
    )


def _least_harmful(evaluation: Evaluation, rng: random.Random) -> Candidate | str:
    cluster, pod, mode = evaluation.cluster, evaluation.pod, evaluation.cluster.policy.preemption
    search = Search(evaluation, evictable_by(cluster, pod))
    if best := search.best(rng):
        return best
    without_victims = evaluation.resolvable & ~search.worth_trying
    # kube-scheduler evicts nobody for devices, and words such a node so.
    of_devices = sum(
        int(np.count_nonzero(without_victims & each.nodes))
        for each in evaluation.verdicts
        if each.rule is DEVICES
    )
    search.reasons[NO_VICTIMS] = int(np.count_nonzero(without_victims)) - of_devices
    search.reasons[NOT_HELPFUL] = (
        len(cluster.nodes) - int(np.count_nonzero(evaluation.resolvable)) + of_devices
    )
    message = summary(len(cluster.nodes), search.reasons)
    if mode is Preemption.OWN_PODS:
        wider = Search(evaluation, evictable_by(cluster, pod, Preemption.ALL))
        if wider.removable.crowd != search.removable.crowd and any(map(wider.confirms, wider.candidates())):
            return f"{message} {ALL_WOULD_HELP}"
    return message
