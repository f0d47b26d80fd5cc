"""DeviceClasses and DeviceTaintRules, and the resource names that stand for a class."""

from typing import Any

import msgspec

from scheduler.model.meta import FrozenWire, Object, Wire
from scheduler.model.node import Taint

_COUNTED_SUFFIX = ".deviceclass.resource.k8s.io/devices"
_IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"


def counted_as(class_name: str) -> str:
    """The name under which budgets, quotas and reports count a class's devices."""
    return class_name + _COUNTED_SUFFIX


def class_counted(resource: str) -> str:
    """Reverses `counted_as`. Empty for any other resource."""
    return resource.removesuffix(_COUNTED_SUFFIX) if resource.endswith(_COUNTED_SUFFIX) else ""


class _Cel(FrozenWire, frozen=True):
    expression: str = ""


class WrittenSelector(FrozenWire, frozen=True):
    cel: _Cel = _Cel()


def expressions(selectors: tuple[WrittenSelector, ...]) -> tuple[str, ...]:
    return tuple(each.cel.expression for each in selectors)


class _ClassSpec(Wire):
    selectors: tuple[WrittenSelector, ...] = ()
    config: tuple[dict[str, Any], ...] = ()
    extended_resource_name: str = ""


class DeviceClass(Object):
    spec: _ClassSpec = msgspec.field(default_factory=_ClassSpec)

    @property
    def supplies(self) -> list[str]:
        """The extended resources by which a container can ask for its devices."""
        return [
            each for each in (_IMPLICIT_PREFIX + self.metadata.name, self.spec.extended_resource_name) if each
        ]


class TaintedDevices(Wire):
    """Whatever is given must hold."""

    driver: str = ""
    pool: str = ""
    device: str = ""
    device_class_name: str = ""
    selectors: tuple[WrittenSelector, ...] = ()


class _RuleSpec(Wire):
    device_selector: TaintedDevices | None = None
    taint: Taint = Taint()


class DeviceTaintRule(Object):
    spec: _RuleSpec = msgspec.field(default_factory=_RuleSpec)
