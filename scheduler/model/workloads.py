"""The objects around pods that bear on where they go."""

from typing import Any

import msgspec

from scheduler.model.meta import Body, Object, Quantities, Wire
from scheduler.model.selectors import LabelSelector


class Namespace(Object):
    pass


class EqualitySpec(Wire):
    selector: dict[str, str] | None = None
    replicas: int | None = None


class SelectorSpec(Wire):
    selector: LabelSelector | None = None
    replicas: int | None = None


class Service(Object):
    spec: EqualitySpec = msgspec.field(default_factory=EqualitySpec)


class ReplicationController(Object):
    spec: EqualitySpec = msgspec.field(default_factory=EqualitySpec)


class ReplicaSet(Object):
    spec: SelectorSpec = msgspec.field(default_factory=SelectorSpec)


class StatefulSet(Object):
    spec: SelectorSpec = msgspec.field(default_factory=SelectorSpec)


class PodTemplate(Wire):
    spec: Body = {}
    """As written, since admission has yet to add to it."""


class DaemonSetSpec(Wire):
    template: PodTemplate = msgspec.field(default_factory=PodTemplate)


class DaemonSet(Object):
    spec: DaemonSetSpec = msgspec.field(default_factory=DaemonSetSpec)


class LimitRange(Object):
    spec: Body = {}


class RuntimeClass(Object):
    overhead: Body = {}
    scheduling: Body = {}


CountOrPercent = int | str


def scaled(amount: CountOrPercent, whole: int, *, round_up: bool) -> int:
    if isinstance(amount, int):
        return amount
    hundredths = int(amount.removesuffix("%")) * whole
    return -(-hundredths // 100) if round_up else hundredths // 100


class DisruptionSpec(Wire):
    selector: LabelSelector | None = None
    min_available: CountOrPercent | None = None
    max_unavailable: CountOrPercent | None = None
    unhealthy_pod_eviction_policy: str = ""


class DisruptionStatus(Wire):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    disrupted_pods: dict[str, Any] = {}


class PodDisruptionBudget(Object):
    spec: DisruptionSpec = msgspec.field(default_factory=DisruptionSpec)
    status: DisruptionStatus = msgspec.field(default_factory=DisruptionStatus)


class QuotaScope(Wire):
    scope_name: str = ""
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class _ScopeSelector(Wire):
    match_expressions: tuple[QuotaScope, ...] = ()


class _QuotaSpec(Wire):
    hard: Quantities = {}
    scopes: tuple[str, ...] = ()
    scope_selector: _ScopeSelector = msgspec.field(default_factory=_ScopeSelector)


class _QuotaStatus(Wire):
    used: Quantities = {}


class ResourceQuota(Object):
    spec: _QuotaSpec = msgspec.field(default_factory=_QuotaSpec)
    status: _QuotaStatus = msgspec.field(default_factory=_QuotaStatus)

    @property
    def scopes(self) -> tuple[QuotaScope, ...]:
        return (*map(QuotaScope, self.spec.scopes), *self.spec.scope_selector.match_expressions)


class PodGroupSpec(Wire):
    # Another project's CRD may be installed, so the type is checked where it is used.
    min_member: Any = None


class PodGroup(Object):
    spec: PodGroupSpec = msgspec.field(default_factory=PodGroupSpec)
