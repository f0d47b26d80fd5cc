"""A pod's quality-of-service class, and the request by which the kubelet ranks it for eviction."""

from collections.abc import Iterator
from enum import StrEnum

from scheduler.model.demand import pod_requests
from scheduler.model.meta import Amounts
from scheduler.model.pod import PodSpec, Resources
from scheduler.model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, milli


class QosClass(StrEnum):
    GUARANTEED = "Guaranteed"
    BURSTABLE = "Burstable"
    BEST_EFFORT = "BestEffort"


def qos_class(spec: PodSpec) -> QosClass:
    """Of a spec whose requests have been defaulted."""
    if not any(
        milli(side.get(name, 0))
        for _, resources in _judged(spec)
        for side in (resources.requests, resources.limits)
        for name in (CPU, MEMORY)
    ):
        return QosClass.BEST_EFFORT
    return QosClass.BURSTABLE if any(obstacles_to_guarantee(spec)) else QosClass.GUARANTEED


def obstacles_to_guarantee(spec: PodSpec) -> Iterator[str]:
    for holder, resources in _judged(spec):
        for name in (CPU, MEMORY):
            limit = milli(resources.limits.get(name, 0))
            if not limit:
                yield f"{holder} has no {name} limit"
            elif milli(resources.requests.get(name, 0)) != limit:
                yield f"{holder} requests less {name} than its limit"


def _judged(spec: PodSpec) -> list[tuple[str, Resources]]:
    if spec.resources is not None:
        return [("the pod", spec.resources)]
    return [(f"container {each.name}", each.resources) for each in spec.init_containers + spec.containers]


def eviction_requests(spec: PodSpec) -> Amounts:
    """Overhead counts only where the pod requests something itself."""
    own, whole = pod_requests(spec, overhead=False), pod_requests(spec)
    return {name: whole[name] if own.get(name) else 0 for name in (CPU, MEMORY, EPHEMERAL_STORAGE)}
