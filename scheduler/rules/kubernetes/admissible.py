"""Pods that Loadline must not place at all, because it could not tell whether the placement is right."""

from collections.abc import Iterator

from scheduler.cache.changes import Change
from scheduler.rules.rule import Attempt, Check, Filter


def checks(attempt: Attempt) -> Iterator[Check]:
    if problem := attempt.cluster.policy_problem:
        yield Check.of_pod(
            attempt, f"the scheduling policy has never been accepted: {problem}", "InvalidPolicy"
        )
    if not attempt.for_extender:
        for reason in attempt.pod.shape.unsupported:
            yield Check.of_pod(attempt, reason, "UnsupportedConstraint")


FILTER = Filter("Admissible", checks, Change.NOTHING)
