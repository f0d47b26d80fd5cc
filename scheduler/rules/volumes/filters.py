"""The volume filters, in kube-scheduler's order."""

from collections.abc import Iterable

from scheduler.rules.rule import Attempt, Check, Filter
from scheduler.rules.volumes import binding, limits, restrictions, zone


def _for_own_pods_with_volumes(rule: Filter) -> Filter:
    def checks(attempt: Attempt) -> Iterable[Check]:
        return rule.checks(attempt) if attempt.pod.volumes and not attempt.for_extender else ()

    return rule._replace(checks=checks)


FILTERS = tuple(_for_own_pods_with_volumes(module.FILTER) for module in (restrictions, limits, binding, zone))
SECOND_PASS = _for_own_pods_with_volumes(limits.SECOND_FILTER)
