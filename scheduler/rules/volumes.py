"""The volume filters, in kube-scheduler's order, and the reservation that follows a decision."""

from collections.abc import Iterator

from scheduler.cache.changes import Change
from scheduler.cache.cluster import Cluster
from scheduler.model.record import PodRecord
from scheduler.rules.rule import Attempt, Check, Filter


def checks(attempt: Attempt) -> Iterator[Check]:
    if attempt.pod.volumes and not attempt.for_extender:
        yield Check.of_pod(attempt, "Loadline cannot evaluate volumes yet", "UnsupportedConstraint")


def reserve(cluster: Cluster, pod: PodRecord) -> None:
    """Sets aside volumes for a pod just put on `pod.slot`, until `Storage.release`."""


FILTERS = (Filter("VolumeBinding", checks, Change.STORAGE),)
