"""Pods that Loadline must not place at all, because it could not tell whether the placement is right."""

from collections.abc import Iterator

from scheduler.cache.changes import Change
from scheduler.rules.rule import UNSUPPORTED, Attempt, Check, Filter


def policy_checks(attempt: Attempt) -> Iterator[Check]:
    if problem := attempt.cluster.policy_problem:
        yield Check.of_pod(
            attempt, f"the scheduling policy has never been accepted: {problem}", "InvalidPolicy"
        )


def support_checks(attempt: Attempt) -> Iterator[Check]:
    for reason in attempt.pod.shape.unsupported:
        yield Check.of_pod(attempt, reason, UNSUPPORTED)


POLICY_FILTER = Filter("Admissible", policy_checks, Change.NOTHING, node_local=True)
SUPPORT_FILTER = POLICY_FILTER._replace(checks=support_checks)
