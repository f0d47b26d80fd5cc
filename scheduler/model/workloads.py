"""The objects around pods that bear on where they go."""

from typing import Any

import msgspec

from scheduler.model.meta import Body, Object, Wire
from scheduler.model.selectors import LabelSelector


class Namespace(Object):
    pass


class EqualitySpec(Wire):
    selector: dict[str, str] | None = None


class SelectorSpec(Wire):
    selector: LabelSelector | None = None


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


class DisruptionStatus(Wire):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, Any] = {}


class PodDisruptionBudget(Object):
    spec: SelectorSpec = msgspec.field(default_factory=SelectorSpec)
    status: DisruptionStatus = msgspec.field(default_factory=DisruptionStatus)


class PodGroupSpec(Wire):
    # Another project's CRD may be installed, so the type is checked where it is used.
    min_member: Any = None


class PodGroup(Object):
    spec: PodGroupSpec = msgspec.field(default_factory=PodGroupSpec)
