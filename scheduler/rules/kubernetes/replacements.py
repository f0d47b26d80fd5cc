"""Ends the circle in which a victim's replacement keeps its preemptor out, and is evicted in turn.

A hold counts on one node, but a pod can be in the way from another: by zone, or by a claim. kube-scheduler
goes round for ever then, and has no such rule.
"""

from collections.abc import Iterator

from scheduler.cache.changes import Change
from scheduler.rules.rule import Attempt, Check, Filter


def checks(attempt: Attempt) -> Iterator[Check]:
    pod, holds = attempt.pod, attempt.cluster.holds
    for holder in (
        sorted(holds.against(pod, holds.barring), key=lambda each: each.key) if holds.barring else ()
    ):
        if pod.owner in holds[holder].bars:
            reason = f"pod {holder.key} must start first, since it has twice evicted this controller's pods"
            yield Check.of_pod(attempt, reason)


FILTER = Filter("Replacements", checks, Change.POD_PLACED | Change.POD_LEFT, node_local=True)
