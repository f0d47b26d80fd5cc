"""The values that a pod reads of its own resources through the downward API."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from scheduler.model.meta import Quantities, Wire
from scheduler.model.pod import PodSpec
from scheduler.model.quantity import CPU, EPHEMERAL_STORAGE, HUGE_PAGES_PREFIX, MEMORY, Quantity, amount

_DEFAULT_TO_NODE = (CPU, MEMORY, EPHEMERAL_STORAGE)


class BadReference(ValueError):
    """A `resourceFieldRef` that the API server or the kubelet would refuse."""


class _FieldRef(Wire):
    resource: str = ""
    container_name: str = ""
    divisor: Quantity = 0


class _Source(Wire):
    path: str = ""
    resource_field_ref: _FieldRef | None = None


class _Variable(Wire):
    name: str = ""
    value_from: _Source = msgspec.field(default_factory=_Source)


class _Container(Wire):
    name: str = ""
    env: tuple[_Variable, ...] = ()


class _Files(Wire):
    items: tuple[_Source, ...] = ()


class _Projection(Wire):
    files: _Files = msgspec.field(default_factory=_Files, name="downwardAPI")


class _Projected(Wire):
    sources: tuple[_Projection, ...] = ()


class _Volume(_Projection):
    name: str = ""
    projected: _Projected = msgspec.field(default_factory=_Projected)


class Readers(Wire):
    """The parts of a pod's spec that may hold a `resourceFieldRef`, which `PodSpec` has no use for."""

    init_containers: tuple[_Container, ...] = ()
    containers: tuple[_Container, ...] = ()
    volumes: tuple[_Volume, ...] = ()


class DownwardValue(NamedTuple):
    source: str
    """`env` or `volume`."""
    name: str
    """The variable's name, or the volume's and the file's."""
    container: str
    resource: str
    divisor: str
    value: int | None
    """None if it depends on a node and none was given."""


def downward_values(readers: Readers, spec: PodSpec, allocatable: Quantities) -> list[DownwardValue]:
    values = []
    for source, name, reference in _references(readers):
        # The API server writes an unset divisor as 0.
        divisor = reference.divisor if amount(CPU, reference.divisor) else 1
        value = _value(reference, divisor, spec, allocatable)
        values.append(
            DownwardValue(source, name, reference.container_name, reference.resource, str(divisor), value)
        )
    return values


def _references(readers: Readers) -> Iterator[tuple[str, str, _FieldRef]]:
    for container in readers.init_containers + readers.containers:
        for variable in container.env:
            if reference := variable.value_from.resource_field_ref:
                owner = reference.container_name or container.name
                yield "env", variable.name, msgspec.structs.replace(reference, container_name=owner)
    for volume in readers.volumes:
        for projection in (volume, *volume.projected.sources):
            for item in projection.files.items:
                if item.resource_field_ref:
                    yield "volume", f"{volume.name}/{item.path}", item.resource_field_ref


def _value(reference: _FieldRef, divisor: Quantity, spec: PodSpec, allocatable: Quantities) -> int | None:
    side, _, name = reference.resource.partition(".")
    if side not in ("requests", "limits") or not (
        name in _DEFAULT_TO_NODE or name.startswith(HUGE_PAGES_PREFIX)
    ):
        raise BadReference(f"resourceFieldRef.resource: {reference.resource!r} is not one such as limits.cpu")
    by_name = {each.name: each.resources for each in spec.init_containers + spec.containers}
    if (resources := by_name.get(reference.container_name)) is None:
        raise BadReference(
            f"resourceFieldRef.containerName: there is no container {reference.container_name!r}"
        )
    value = amount(name, (resources.requests if side == "requests" else resources.limits).get(name, 0))
    if side == "limits" and not value and name in _DEFAULT_TO_NODE:
        value = amount(name, spec.resources.limits.get(name, 0)) if spec.resources else 0
        if not value:
            if name not in allocatable:
                return None
            value = amount(name, allocatable[name])
    return -(-value // amount(name, divisor))
