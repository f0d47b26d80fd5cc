"""What a pod asks of a node: its containers, sidecars, overhead and resizes added up as Kubernetes does."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from scheduler.model.meta import Amounts, Quantities
from scheduler.model.pod import Container, ContainerStatus, PodSpec, PodStatus, Resources
from scheduler.model.quantity import (
    CPU,
    EPHEMERAL_STORAGE,
    HUGE_PAGES_PREFIX,
    MEMORY,
    PODS,
    from_milli,
    milli,
)

# Sums are kept in thousandths and rounded once, at the end.
Thousandths = dict[str, int]

# What kube-scheduler's resource score assumes of a container that names no request.
_SCORING_DEFAULTS: Thousandths = {CPU: 100, MEMORY: 200 * 2**20 * 1000}
# Every other resource must have a limit equal to its request.
_OVERCOMMITTABLE = (CPU, MEMORY, EPHEMERAL_STORAGE)
_NO_STATUS = PodStatus()


@dataclass(frozen=True, slots=True)
class Demand:
    requests: Amounts
    """The requests above zero, and one pod slot."""
    limits: Amounts
    """The limits that the policy counts: a container without one counts at its request."""
    capped: tuple[str, ...]
    """Resources for which the pod, or some container, has a limit."""
    unbounded: tuple[str, ...]
    """Resources for which some container has no limit."""
    scored_placed: Amounts
    """CPU and memory as the resource score counts them once the pod is on a node."""
    scored_incoming: Amounts
    """The same while it is being placed, when kube-scheduler overlooks pod-level requests."""


def demand_of(spec: PodSpec, status: PodStatus = _NO_STATUS) -> Demand:
    requests = pod_requests(spec, status)
    unbounded = tuple(resource for resource in _OVERCOMMITTABLE if not _is_bounded(spec, resource))
    counted = _limits(spec, _limits_reader(status), _pod_level_limits(spec, status))
    incoming = _finish(spec, _add_up(spec, _requests_reader(status, _SCORING_DEFAULTS)))
    placed = incoming
    if _pod_level(spec, status):
        missing = {name: value for name, value in _SCORING_DEFAULTS.items() if name not in requests}
        placed = _finish(spec, _add_up(spec, _requests_reader(status, missing)) | _pod_level(spec, status))
    return Demand(
        requests={name: value for name, value in requests.items() if value > 0} | {PODS: 1},
        limits={name: value for name, value in _largest([counted, requests]).items() if value > 0},
        capped=tuple(name for name, value in pod_limits(spec).items() if value > 0),
        unbounded=unbounded,
        scored_placed={name: placed.get(name, 0) for name in _SCORING_DEFAULTS},
        scored_incoming={name: incoming.get(name, 0) for name in _SCORING_DEFAULTS},
    )


def pod_requests(spec: PodSpec, status: PodStatus = _NO_STATUS, *, overhead: bool = True) -> Amounts:
    total = _add_up(spec, _requests_reader(status, {})) | _pod_level(spec, status)
    return _finish(spec, total) if overhead else _rounded(total)


def pod_limits(spec: PodSpec) -> Amounts:
    """The sum of the limits that are set."""
    return _limits(spec, lambda each: _read(each.resources.limits), _pod_level_limits(spec, _NO_STATUS))


def container_requests(spec: PodSpec) -> Thousandths:
    """The containers' own total, before pod-level requests and overhead."""
    return _add_up(spec, lambda each: _read(each.resources.requests))


def is_pod_level(resource: str) -> bool:
    return resource in (CPU, MEMORY) or resource.startswith(HUGE_PAGES_PREFIX)


def _limits(spec: PodSpec, read: Callable[[Container], Thousandths], pod_level: Thousandths) -> Amounts:
    total = _add_up(spec, read) | pod_level
    overhead = _read(spec.overhead)
    return _rounded({name: value and value + overhead.get(name, 0) for name, value in total.items()})


def _is_bounded(spec: PodSpec, resource: str) -> bool:
    if spec.resources and milli(spec.resources.limits.get(resource, 0)):
        return True
    return all(
        milli(each.resources.limits.get(resource, 0)) for each in spec.containers + spec.init_containers
    )


def _add_up(spec: PodSpec, read: Callable[[Container], Thousandths]) -> Thousandths:
    sidecars: Thousandths = {}
    peaks = []
    for container in spec.init_containers:
        if container.is_sidecar:
            sidecars = _sum([sidecars, read(container)])
        else:
            peaks.append(_sum([sidecars, read(container)]))
    running = _sum([sidecars, *map(read, spec.containers)])
    return _largest([running, *peaks]) if peaks else running


def _status_of(container: Container, status: PodStatus) -> ContainerStatus | None:
    """Only what runs beside the main containers can be resized."""
    for each in status.container_statuses + (status.init_container_statuses if container.is_sidecar else ()):
        if each.name == container.name:
            return each
    return None


def _requests_reader(status: PodStatus, defaults: Thousandths) -> Callable[[Container], Thousandths]:
    def read(container: Container) -> Thousandths:
        return defaults | _current_requests(container.resources, _status_of(container, status), status)

    return read


def _limits_reader(status: PodStatus) -> Callable[[Container], Thousandths]:
    def counted(resources: Resources) -> Thousandths:
        return _read(resources.requests) | _positive(resources.limits)

    def read(container: Container) -> Thousandths:
        seen, wanted = _status_of(container, status), counted(container.resources)
        return _during_resize(wanted, counted(seen.resources), status) if seen and seen.resources else wanted

    return read


def _pod_level(spec: PodSpec, status: PodStatus) -> Thousandths:
    if not spec.resources:
        return {}
    held = _current_requests(spec.resources, status, status)
    return {
        name: value for name, value in held.items() if name in spec.resources.requests and is_pod_level(name)
    }


def _pod_level_limits(spec: PodSpec, status: PodStatus) -> Thousandths:
    wanted = _positive(spec.resources.limits) if spec.resources else {}
    held = _during_resize(wanted, _positive(status.resources.limits), status) if status.resources else wanted
    return {name: held.get(name, value) for name, value in wanted.items() if is_pod_level(name)}


def _current_requests(
    wanted: Resources, seen: ContainerStatus | PodStatus | None, status: PodStatus
) -> Thousandths:
    if seen is None or seen.resources is None:
        return _read(wanted.requests)
    actual = _largest([_read(seen.resources.requests), _read(seen.allocated_resources)])
    return _during_resize(_read(wanted.requests), actual, status)


def _during_resize(wanted: Thousandths, actual: Thousandths, status: PodStatus) -> Thousandths:
    """The pod may have either, unless the kubelet has turned the resize down."""
    return actual if status.resize_infeasible else _largest([actual, wanted])


def _finish(spec: PodSpec, total: Thousandths) -> Amounts:
    return _rounded(_sum([total, _read(spec.overhead)]) if spec.overhead else total)


def _read(quantities: Quantities) -> Thousandths:
    return {name: milli(value) for name, value in quantities.items()}


def _positive(quantities: Quantities) -> Thousandths:
    """A limit of zero is no limit."""
    return {name: value for name, value in _read(quantities).items() if value > 0}


def _rounded(total: Thousandths) -> Amounts:
    return {name: from_milli(name, value) for name, value in total.items()}


def _sum(parts: Iterable[dict[str, int]]) -> dict[str, int]:
    total: dict[str, int] = {}
    for part in parts:
        for name, value in part.items():
            total[name] = total.get(name, 0) + value
    return total


def _largest(parts: Iterable[dict[str, int]]) -> dict[str, int]:
    total: dict[str, int] = {}
    for part in parts:
        for name, value in part.items():
            total[name] = max(total.get(name, 0), value)
    return total
