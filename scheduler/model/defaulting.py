"""What the API server and the DaemonSet controller add to a pod that a template does not show."""

from msgspec.structs import replace

from scheduler.model.demand import container_requests, is_pod_level
from scheduler.model.node import Toleration
from scheduler.model.pod import Container, PodSpec, Resources
from scheduler.model.quantity import CPU, MEMORY

_DAEMON_TOLERATIONS = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    "disk-pressure": "NoSchedule",
    "memory-pressure": "NoSchedule",
    "pid-pressure": "NoSchedule",
    "unschedulable": "NoSchedule",
}


def default_requests(spec: PodSpec) -> PodSpec:
    """A missing request is its limit; for the pod as a whole, the containers' total comes first."""
    spec = replace(
        spec,
        containers=tuple(map(_default_container, spec.containers)),
        init_containers=tuple(map(_default_container, spec.init_containers)),
    )
    if spec.resources and spec.resources.limits:
        limits = spec.resources.limits
        requests = {name: limit for name, limit in limits.items() if is_pod_level(name)}
        requests |= {
            name: f"{sum_}m" for name, sum_ in container_requests(spec).items() if name in (CPU, MEMORY)
        }
        spec.resources = Resources(requests | spec.resources.requests, limits)
    return spec


def daemon_tolerations(*, host_network: bool) -> tuple[Toleration, ...]:
    effects = _DAEMON_TOLERATIONS | ({"network-unavailable": "NoSchedule"} if host_network else {})
    return tuple(
        Toleration(f"node.kubernetes.io/{name}", "Exists", "", effect) for name, effect in effects.items()
    )


def _default_container(container: Container) -> Container:
    resources = container.resources
    return replace(container, resources=Resources(resources.limits | resources.requests, resources.limits))
