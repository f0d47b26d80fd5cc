"""Where kube-scheduler is wrong and Loadline does not follow. docs/compatibility.md lists the same.

A disagreement counts as explained only if the fault's cause is present, and the disagreement vanishes
entirely once the fault is corrected in kube-scheduler's answer, or imitated in Loadline's engine. An
imitation adds kube-scheduler's fault to Loadline's code, and hides none of that code's own.
"""

import dataclasses
import itertools
import re
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

from scheduler.cache.storage.capacity import Capacities
from scheduler.cache.storage.store import Storage, claim_keys
from scheduler.engine.eviction.rights import NEVER
from scheduler.engine.eviction.search import Search
from scheduler.model.selectors import EVERYTHING
from scheduler.rules.kubernetes import pod_affinity, spread
from scheduler.rules.volumes import restrictions
from tests.parity.comparison import differences, short_cut_differences

UNREADABLE_PREFERENCE = "a preference that cannot be parsed fails the pod"
"""kube-scheduler then gives no answer, so nothing is compared."""
NOT_FOUND = "a refusal of the whole pod ends in 'not found'"
WRONG_PLUGINS = "nodes that a pod does not name are blamed on its nominated node's filter"
STALE_NOMINATION = "a pod that cannot preempt keeps its nomination"
SPREAD_MISCOUNTS = "spread miscounts victims and nominated pods"
CLAIMS_NOT_ADDED = "claims are not added up against storage capacity"
NEEDLESS_OVERRUN = "a disruption budget is overrun where other victims would do"


def explain(subject, key, ours, theirs):
    """The names of the known differences that together account for a disagreement, or None."""
    cluster, pod = subject.cluster, subject.cluster.pods[key]
    if (
        theirs.message.startswith('running PreScore plugin "NodeAffinity"')
        and "must be an integer" in theirs.message
    ):
        return [UNREADABLE_PREFERENCE] if len(ours.feasible) > 1 else None
    theirs, names = _corrected(cluster.holds.nomination(pod), ours, theirs)
    if not differences(ours, theirs):
        return names
    present = [name for name, (cause, _) in _FAULTS.items() if cause(cluster, pod, theirs)]
    for size in range(1, len(present) + 1):
        for chosen in itertools.combinations(present, size):
            with ExitStack() as stack:
                for name in chosen:
                    stack.enter_context(_FAULTS[name][1]())
                # An imitation does not reach the streak's answer, which must be Loadline's usual one.
                imitated = dataclasses.replace(subject.answer(key), short_cut=None)
                if not differences(imitated, theirs) and not short_cut_differences(ours, ours):
                    return [*names, *chosen]
    return None


def _corrected(nominated_to, ours, theirs):
    names = []
    whole_pod = theirs.message.endswith(". not found")
    if nominated_to and theirs.node == nominated_to and (whole_pod or theirs.message.endswith(NEVER)):
        theirs = dataclasses.replace(theirs, node="")
        names.append(STALE_NOMINATION)
    message = re.sub(r"plugin\(s\) \[[^]]*NodeAffinity[^]]*]", "plugin(s) [NodeAffinity]", theirs.message)
    if nominated_to and message != theirs.message:
        theirs = dataclasses.replace(theirs, message=message)
        names.append(WRONG_PLUGINS)
    if whole_pod and ours.message.startswith(theirs.message.removesuffix("not found") + "no new claims"):
        theirs = dataclasses.replace(theirs, message=ours.message)
        names.append(NOT_FOUND)
    return theirs, names


def _nominees(cluster, pod):
    return [other for other in cluster.holds if other is not pod and other.priority >= pod.priority]


def _a_nominee_repels_it(cluster, pod, _):
    terms = (term for other in _nominees(cluster, pod) for term in other.shape.constraints.anti_affinity)
    return any(
        term.matches(pod.namespace, cluster.workloads.labels_of(pod.namespace), pod.labels) for term in terms
    )


@contextmanager
def _overlooking_nominees():
    """kube-scheduler skips the filter unless the pod has required terms, or a placed pod repels it."""
    original = pod_affinity._repelled_by_others

    def imitation(attempt):
        cluster, pod = attempt.cluster, attempt.pod
        constraints = pod.shape.constraints
        terms = cluster.placed.repelling
        by_key = terms.weights(terms.matching(pod, cluster.workloads.labels_of(pod.namespace)))
        if (
            constraints.affinity
            or constraints.anti_affinity
            or pod_affinity._over_domains(cluster, by_key).any()
        ):
            yield from original(attempt)

    with mock.patch.object(pod_affinity, "_repelled_by_others", imitation):
        yield


def _its_spread_selects_a_pod_that_it_does_not_count(cluster, pod, _):
    lesser = [other for other in cluster.pods.values() if other.placed and other.priority < pod.priority]
    selectors = [spread._selector(pod, each) for each in pod.shape.constraints.hard_spread]
    return any(
        other.namespace == pod.namespace
        and selector.matches(other.labels)
        and (other.terminating or selector == EVERYTHING)
        for selector in selectors
        for other in lesser + _nominees(cluster, pod)
    )


@contextmanager
def _miscounting_spread():
    """It adds and subtracts pods that it never counts: terminating ones, or any under an empty selector."""
    original, confirms = spread._hard_checks, Search.confirms

    def imitation(attempt, constraint, keys):
        labelled, skew = original(attempt, constraint, keys)
        selector, counted = (
            spread._selector(attempt.pod, constraint),
            spread._counted(attempt, constraint, keys),
        )
        skew.room.share = lambda other, slot: (
            other.namespace == attempt.pod.namespace
            and selector.matches(other.labels)
            and bool(counted.nodes[slot])
        )
        skew.room.total = None
        return labelled, skew

    def confirms_all_but_the_spread(search, candidate):
        with mock.patch.object(spread, "_hard_checks", lambda *_: ()):
            return confirms(search, candidate)

    with (
        mock.patch.object(spread, "_hard_checks", imitation),
        mock.patch.object(Search, "confirms", confirms_all_but_the_spread),
    ):
        yield


def _its_claim_is_in_use_on_a_deleted_node(cluster, pod, _):
    stranded = (
        other for slot, pods in cluster.pods_on.items() if slot not in cluster.nodes.records for other in pods
    )
    return any(set(claim_keys(other)) & set(claim_keys(pod)) for other in stranded)


def _overlooking_deleted_nodes():
    """Its snapshot leaves out the pods of a deleted node, though they may still have a claim mounted."""
    original = restrictions._claim_check

    def imitation(attempt, in_use):
        users, present = attempt.cluster.allocator(Storage).claim_users, attempt.cluster.nodes.present
        return original(attempt, {key for key in in_use if present[list(users[key].by_slot)].any()})

    return mock.patch.object(restrictions, "_claim_check", imitation)


def claims_could_add_up(cluster, pod, _):
    storage = cluster.allocator(Storage)
    own = {key for key in claim_keys(pod) if key in storage.claims and not storage.claims[key].bound}
    held = {key for other in _nominees(cluster, pod) for key in claim_keys(other)}
    waiting = [
        each
        for key, each in storage.claims.items()
        if key in own or (not each.bound and (key in held or storage.pinned_to(each)))
    ]
    classes = Counter(each.class_name for each in waiting)
    return any(classes[storage.claims[key].class_name] > 1 for key in own)


def comparing_each_claim_alone():
    original = Capacities.can_provide

    def imitation(capacities, nodes, locate, class_name, largest, added, held):
        return original(capacities, nodes, locate, class_name, largest, 0 * added, held)

    return mock.patch.object(Capacities, "can_provide", imitation)


def _overrun_by(cluster, victims):
    taken = Counter(budget for victim in victims for budget in cluster.disruption.guarding(victim))
    return any(count > budget.stated for budget, count in taken.items())


def _its_victims_overrun_a_budget(cluster, _, theirs):
    return _overrun_by(cluster, [cluster.pods[key] for key in theirs.victims.get(theirs.node, ())])


def _looking_only_once():
    """It passes over Loadline's other victims, but only those that do overrun nothing."""
    original = Search._within_allowances

    def imitation(search, found):
        for other in original(search, found):
            if _overrun_by(search.evaluation.cluster, other.victims):
                yield other

    return mock.patch.object(Search, "_within_allowances", imitation)


_FAULTS = {
    "a ReadWriteOncePod claim in use on a deleted node is overlooked": (
        _its_claim_is_in_use_on_a_deleted_node,
        _overlooking_deleted_nodes,
    ),
    "a nominated pod's anti-affinity is overlooked": (_a_nominee_repels_it, _overlooking_nominees),
    SPREAD_MISCOUNTS: (_its_spread_selects_a_pod_that_it_does_not_count, _miscounting_spread),
    CLAIMS_NOT_ADDED: (claims_could_add_up, comparing_each_claim_alone),
    NEEDLESS_OVERRUN: (_its_victims_overrun_a_budget, _looking_only_once),
}
