"""Whether a decision still stands, when its binding is sent late."""

from scheduler.cache.cluster import Cluster
from scheduler.model.record import PodRecord
from scheduler.rules.registry import FILTERS
from scheduler.rules.rule import Attempt


def objection(cluster: Cluster, pod: PodRecord, *, for_extender: bool = False) -> str:
    """Why an assumed pod no longer passes on its node, or "". Holds do not count, since it came first."""
    slot = pod.slot
    with cluster.trial(without=[pod]):
        attempt = Attempt(cluster, pod, for_extender)
        checks = (check for rule in FILTERS for check in rule.checks(attempt))
        return next((check.reason for check in checks if check.refused[slot]), "")
