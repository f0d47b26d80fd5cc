"""A shape is everything in a pod's spec that bears on placement. Pods that are alike share one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from scheduler.model.constraints import Constraints, read_constraints
from scheduler.model.demand import Demand, demand_of
from scheduler.model.pod import PodSpec

ANY_ADDRESS = "0.0.0.0"

_encode = msgspec.msgpack.Encoder().encode
_shapes: WeakValueDictionary[tuple[str, bytes], "Shape"] = WeakValueDictionary()


class HostPort(NamedTuple):
    number: int
    protocol: str
    address: str

    def clashes_with(self, other: "HostPort") -> bool:
        return (
            self.number == other.number
            and self.protocol == other.protocol
            and (self.address == other.address or ANY_ADDRESS in (self.address, other.address))
        )


@dataclass(slots=True, eq=False, weakref_slot=True)
class Shape:
    key: tuple[str, bytes]
    spec: PodSpec
    """Without its node name, volumes and device claims, which differ from pod to pod."""
    demand: Demand
    constraints: Constraints
    host_ports: tuple[HostPort, ...]
    images: tuple[str, ...]
    node_features: frozenset[str]
    unsupported: tuple[str, ...]
    """Why Loadline cannot tell where such a pod may run."""
    # Memo keys that are cheap to hash, and shared by shapes that differ elsewhere.
    selection_key: bytes
    tolerations_key: bytes

    def with_constraints(self, constraints: Constraints) -> "Shape":
        return replace(self, constraints=constraints, selection_key=_selection_key(self.spec, constraints))


@lru_cache(1)
def local_key(shape: Shape) -> bytes:
    """As its `key`, without the namespace and the terms about other pods. A streak asks again and again."""
    affinity = {"nodeAffinity": shape.spec.affinity.get("nodeAffinity")}
    spec = msgspec.structs.replace(shape.spec, affinity=affinity, topology_spread_constraints=())
    return _encode((spec, shape.unsupported))


def shape_of(spec: PodSpec, namespace: str) -> Shape:
    spec = msgspec.structs.replace(spec, node_name="", volumes=(), resource_claims=())
    key = (namespace, _encode(spec))
    shape = _shapes.get(key)
    if shape is None:
        shape = _shapes[key] = _build(key, spec, namespace)
    return shape


def _build(key: tuple[str, bytes], spec: PodSpec, namespace: str) -> Shape:
    constraints = read_constraints(spec, namespace)
    containers = spec.init_containers + spec.containers
    restarts_all = any(
        rule.action == "RestartAllContainers" for each in containers for rule in each.restart_policy_rules
    )
    return Shape(
        key=key,
        spec=spec,
        demand=demand_of(spec),
        constraints=constraints,
        host_ports=tuple(_host_ports(spec)),
        images=tuple(_tagged(each.image) for each in containers),
        node_features=_RESTART_ALL if restarts_all else _NO_FEATURES,
        unsupported=tuple(_unsupported(spec, constraints)),
        selection_key=_selection_key(spec, constraints),
        tolerations_key=_encode(spec.tolerations),
    )


_RESTART_ALL = frozenset({"RestartAllContainersOnContainerExits"})
_NO_FEATURES: frozenset[str] = frozenset()


def _selection_key(spec: PodSpec, constraints: Constraints) -> bytes:
    return _encode((spec.node_selector, constraints.required_nodes))


def _host_ports(spec: PodSpec) -> Iterator[HostPort]:
    for container in (*spec.containers, *(each for each in spec.init_containers if each.is_sidecar)):
        for port in container.ports:
            number = port.host_port or (port.container_port if spec.host_network else 0)
            if number > 0:
                yield HostPort(number, port.protocol or "TCP", port.host_ip or ANY_ADDRESS)


def _tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


def _unsupported(spec: PodSpec, constraints: Constraints) -> Iterator[str]:
    for part in constraints.unknown:
        yield f"Loadline cannot evaluate {part}"
    for field, value in (("workloadRef", spec.workload_ref), ("schedulingGroup", spec.scheduling_group)):
        if value is not None:
            yield f"Loadline does not schedule native gangs (spec.{field}): use a PodGroup, or kube-scheduler"
