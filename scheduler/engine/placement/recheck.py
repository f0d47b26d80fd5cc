"""Whether a decision still stands, when its binding is sent late."""

from scheduler.cache.cluster import Cluster
from scheduler.model.record import PodRecord
from scheduler.rules.profile import Profile, checks_of


def objection(cluster: Cluster, pod: PodRecord, profile: Profile) -> str:
    """Why an assumed pod no longer passes on its node, or "". Holds do not count, since it came first."""
    slot = pod.slot
    with cluster.trial(without=[pod]):
        checks = checks_of(profile.attempt(cluster, pod))
        return next((check.reason for _, check in checks if check.refused[slot]), "")
