"""Where kube-scheduler is wrong and Loadline does not follow. docs/compatibility.md lists the same.

A disagreement counts as explained only if it vanishes entirely once the fault is corrected in
kube-scheduler's answer, or imitated in Loadline's engine.
"""

import dataclasses
import itertools
import re
from contextlib import ExitStack, contextmanager
from unittest import mock

from scheduler.cache.peers import Role
from scheduler.cache.storage.store import Storage
from scheduler.engine.eviction.preemption import NEVER, Search
from scheduler.rules.kubernetes import pod_affinity, spread
from scheduler.rules.volumes import restrictions
from tests.parity.comparison import differences

UNREADABLE_PREFERENCE = "a preference that cannot be parsed fails the pod"
NOT_FOUND = "a refusal of the whole pod ends in 'not found'"
WRONG_PLUGINS = "nodes that a pod does not name are blamed on its nominated node's filter"
STALE_NOMINATION = "a pod that cannot preempt keeps its nomination"


def explain(ours, theirs, ask_again):
    """The names of the known differences that together account for a disagreement, or None."""
    if (
        theirs.message.startswith('running PreScore plugin "NodeAffinity"')
        and "must be an integer" in theirs.message
    ):
        return [UNREADABLE_PREFERENCE] if len(ours.feasible) > 1 else None
    theirs, names = _corrected(ours, theirs)
    if not differences(ours, theirs):
        return names
    for size in range(1, len(_IMITATIONS) + 1):
        for chosen in itertools.combinations(_IMITATIONS, size):
            with ExitStack() as stack:
                for name in chosen:
                    stack.enter_context(_IMITATIONS[name]())
                if not differences(ask_again(), theirs):
                    return [*names, *chosen]
    return None


def _corrected(ours, theirs):
    names = []
    whole_pod = theirs.message.endswith(". not found")
    if theirs.node and (whole_pod or theirs.message.endswith(NEVER)):
        theirs = dataclasses.replace(theirs, node="")
        names.append(STALE_NOMINATION)
    message = re.sub(r"plugin\(s\) \[[^]]*NodeAffinity[^]]*]", "plugin(s) [NodeAffinity]", theirs.message)
    if message != theirs.message:
        theirs = dataclasses.replace(theirs, message=message)
        names.append(WRONG_PLUGINS)
    if whole_pod and ours.message.startswith(theirs.message.removesuffix("not found") + "no new claims"):
        theirs = dataclasses.replace(theirs, message=ours.message)
        names.append(NOT_FOUND)
    return theirs, names


@contextmanager
def _overlooking_nominees():
    """kube-scheduler skips the filter unless the pod has required terms, or a placed pod repels it."""
    original = pod_affinity._repelled_by_others

    def imitation(attempt):
        cluster, pod = attempt.cluster, attempt.pod
        constraints = pod.shape.constraints
        by_key = cluster.terms.matching(Role.REPELS, pod, cluster.workloads.labels_of(pod.namespace))
        if (
            constraints.affinity
            or constraints.anti_affinity
            or pod_affinity._over_domains(cluster, by_key).any()
        ):
            yield from original(attempt)

    with mock.patch.object(pod_affinity, "_repelled_by_others", imitation):
        yield


@contextmanager
def _miscounting_spread():
    """It adds and subtracts pods that it never counts: terminating ones, or any under an empty selector."""
    original = spread._hard_checks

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
        return labelled, skew

    with mock.patch.object(spread, "_hard_checks", imitation), mock.patch.object(Search, "_confirmed"):
        yield


def _overlooking_deleted_nodes():
    """Its snapshot leaves out the pods of a deleted node, though they may still have a claim mounted."""
    original = restrictions._claim_check

    def imitation(attempt, in_use):
        users, present = attempt.cluster.allocator(Storage).claim_users, attempt.cluster.nodes.present
        return original(attempt, {key for key in in_use if present[list(users[key].by_slot)].any()})

    return mock.patch.object(restrictions, "_claim_check", imitation)


_IMITATIONS = {
    "a ReadWriteOncePod claim in use on a deleted node is overlooked": _overlooking_deleted_nodes,
    "a nominated pod's anti-affinity is overlooked": _overlooking_nominees,
    "spread miscounts victims and nominated pods": _miscounting_spread,
}
