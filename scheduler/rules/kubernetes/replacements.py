"""Ends the circle in which a victim's replacement keeps its preemptor out, and is evicted in turn.

A hold counts on one node, but a pod can be in the way from another: by zone, or by a claim. kube-scheduler
goes round for ever then, and has no such rule.
"""

from collections.abc import Iterator

from scheduler.cache.changes import Change
from scheduler.cache.holds import comes_before
from scheduler.rules.rule import Attempt, Check, Filter


def checks(attempt: Attempt) -> Iterator[Check]:
    pod = attempt.pod
    for holder, hold in attempt.cluster.holds.items():
        if hold.bars and pod.owner in hold.bars and holder is not pod and comes_before(holder, pod, hold):
            reason = f"pod {holder.key} must start first, since it has twice evicted this controller's pods"
            yield Check.of_pod(attempt, reason)


FILTER = Filter("Replacements", checks, Change.POD_PLACED | Change.POD_LEFT, node_local=True)
