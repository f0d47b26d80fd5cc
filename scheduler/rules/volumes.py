"""The volume filters, in kube-scheduler's order, and the reservation that follows a decision."""

from collections.abc import Iterable

from scheduler.rules import volume_binding, volume_limits, volume_restrictions, volume_zone
from scheduler.rules.rule import Attempt, Check, Filter

reserve = volume_binding.reserve


def _for_own_pods_with_volumes(rule: Filter) -> Filter:
    def checks(attempt: Attempt) -> Iterable[Check]:
        return rule.checks(attempt) if attempt.pod.volumes and not attempt.for_extender else ()

    return rule._replace(checks=checks)


FILTERS = tuple(
    _for_own_pods_with_volumes(module.FILTER)
    for module in (volume_restrictions, volume_limits, volume_binding, volume_zone)
)
SECOND_PASS = _for_own_pods_with_volumes(volume_limits.SECOND_FILTER)
