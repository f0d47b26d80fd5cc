"""A pod as the API server sends it."""

from typing import Any

import msgspec

from scheduler.model.meta import Condition, Object, Quantities, Wire
from scheduler.model.node import Toleration
from scheduler.model.volumes import Volume

DEFAULT_SCHEDULER = "default-scheduler"


class Resources(Wire):
    requests: Quantities = {}
    limits: Quantities = {}


class Port(Wire):
    container_port: int = 0
    host_port: int = 0
    protocol: str = ""
    host_ip: str = msgspec.field(default="", name="hostIP")


class RestartRule(Wire):
    action: str = ""


class Container(Wire):
    name: str = ""
    image: str = ""
    resources: Resources = msgspec.field(default_factory=Resources)
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        """Meaningful for an init container only."""
        return self.restart_policy == "Always"


class Named(Wire):
    name: str = ""


class PodClaim(Wire):
    """An entry of `spec.resourceClaims`, or of the status that names the claim made for one."""

    name: str = ""
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class PodSpec(Wire):
    node_name: str = ""
    scheduler_name: str = DEFAULT_SCHEDULER
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: Quantities = {}
    host_network: bool = False
    active_deadline_seconds: int | None = None
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    # Left untyped, so that a key from a newer Kubernetes is noticed and not dropped.
    affinity: dict[str, Any] = {}
    topology_spread_constraints: tuple[dict[str, Any], ...] = ()
    volumes: tuple[Volume, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()
    workload_ref: Any = None
    scheduling_group: Any = None


class ContainerStatus(Wire):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: Quantities = {}


class PodStatus(Wire):
    phase: str = ""
    start_time: str | None = None
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Resources | None = None
    allocated_resources: Quantities = {}
    resource_claim_statuses: tuple[PodClaim, ...] = ()
    extended_resource_claim_status: PodClaim | None = None

    def condition(self, type_: str) -> Condition | None:
        for condition in self.conditions:
            if condition.type == type_:
                return condition
        return None

    @property
    def resize_infeasible(self) -> bool:
        pending = self.condition("PodResizePending")
        return pending is not None and pending.reason == "Infeasible"


class Pod(Object):
    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)
