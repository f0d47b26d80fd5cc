"""Each DaemonSet's pod, with what LimitRanges and its RuntimeClass add to the template."""

from contextlib import suppress

import msgspec

from scheduler.model.admission import Admission
from scheduler.model.defaulting import daemon_tolerations
from scheduler.model.meta import Body, Object
from scheduler.model.pod import PodSpec
from scheduler.model.quantity import QuantityError
from scheduler.model.shape import Shape, shape_of
from scheduler.model.workloads import DaemonSet, LimitRange, RuntimeClass

DEFAULTING_KINDS: dict[str, type[Object]] = {each.__name__: each for each in (LimitRange, RuntimeClass)}
"""Every other pod has their defaults in its spec already, so they matter only here."""


class DaemonSets:
    kinds: dict[str, type[Object]] = {DaemonSet.__name__: DaemonSet, **DEFAULTING_KINDS}

    def __init__(self) -> None:
        self.specs: dict[str, PodSpec] = {}
        self.shapes: dict[str, Shape] = {}
        self._templates: dict[str, Body] = {}
        self._defaulting: dict[str, dict[str, dict[str, Body]]] = {kind: {} for kind in DEFAULTING_KINDS}
        """By kind, namespace and name."""

    def put(self, kind: str, key: str, obj: Object | None) -> bool:
        """Returns whether some DaemonSet's pod is now another."""
        if kind not in DEFAULTING_KINDS:
            self._templates.pop(key, None)
            if isinstance(obj, DaemonSet) and not obj.metadata.deletion_timestamp:
                self._templates[key] = obj.spec.template.spec
            return self._refresh(key)
        namespace, _, name = key.rpartition("/")
        objects = self._defaulting[kind].setdefault(namespace, {})
        objects.pop(name, None)
        if obj:
            objects[name] = msgspec.to_builtins(obj)
        if not objects:
            del self._defaulting[kind][namespace]
        affected = [each for each in self._templates if namespace in ("", each.partition("/")[0])]
        return bool(sum(map(self._refresh, affected)))

    def _refresh(self, key: str) -> bool:
        namespace, old = key.partition("/")[0], self.shapes.pop(key, None)
        self.specs.pop(key, None)
        if key in self._templates:
            with suppress(QuantityError, msgspec.ValidationError):
                written = self._admission_in(namespace).expected(self._templates[key], namespace)
                spec = msgspec.convert(written, PodSpec)
                spec.tolerations += daemon_tolerations(host_network=spec.host_network)
                self.shapes[key], self.specs[key] = shape_of(spec, namespace), spec
        return old is not self.shapes.get(key)

    def _admission_in(self, namespace: str) -> Admission:
        # In name order, as the API server lists them, since the first LimitRange with a default wins.
        return Admission(
            {
                kind: [body for _, body in sorted((objects.get(namespace) or objects.get("", {})).items())]
                for kind, objects in self._defaulting.items()
            }
        )
