"""Namespaces, and the objects that select pods: Services and controllers."""

from typing import Any

from scheduler.cache.memo import Memo
from scheduler.model.constraints import PodTerm
from scheduler.model.meta import Object
from scheduler.model.record import PodRecord
from scheduler.model.selectors import EVERYTHING, Labels, Selector, compile_selector
from scheduler.model.workloads import (
    ReplicaSet,
    ReplicationController,
    Service,
    StatefulSet,
)

_CONTROLLERS = {("v1", "ReplicationController"), ("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet")}


class Workloads:
    def __init__(self) -> None:
        self.namespaces: dict[str, Labels] = {}
        self._by_namespace: dict[tuple[str, str], dict[str, Any]] = {}
        self._memo = Memo(2048)

    def labels_of(self, namespace: str) -> Labels:
        return self.namespaces.get(namespace, {})

    def namespaces_of(self, term: PodTerm) -> frozenset[str] | None:
        """Those that an incoming pod's term covers; None for all."""
        selector = term.namespace_selector
        if selector is None:
            return term.namespaces
        # kube-scheduler also tries the selector on no labels, so a purely negative one covers everything.
        if selector.matches({}):
            return None
        return term.namespaces | self._memo.get(
            selector,
            lambda: frozenset(name for name, labels in self.namespaces.items() if selector.matches(labels)),
        )

    def sibling_selector(self, pod: PodRecord) -> Selector:
        """What the pod's Services and controller select, for the default spread."""
        if not (pod.labels or pod.owner):
            return EVERYTHING
        key = (pod.namespace, pod.owner, *pod.labels.items())
        return self._memo.get(key, lambda: self._siblings(pod))

    def put_namespace(self, name: str, labels: Labels | None) -> bool:
        return self._put(self.namespaces, name, labels)

    def put_selecting(self, kind: str, key: str, obj: Object | None) -> bool:
        namespace, _, name = key.partition("/")
        objects = self._by_namespace.setdefault((kind, namespace), {})
        changed = self._put(objects, name, _selection(obj))
        if not objects:
            del self._by_namespace[kind, namespace]
        return changed

    def _put(self, objects: dict[str, Any], name: str, value: object) -> bool:
        if objects.get(name) == value:
            return False
        if value is None:
            del objects[name]
        else:
            objects[name] = value
        self._memo.clear()
        return True

    def _siblings(self, pod: PodRecord) -> Selector:
        selector = EVERYTHING
        for service in self._by_namespace.get(("Service", pod.namespace), {}).values():
            if service.matches(pod.labels):
                selector = selector.both(service)
        if pod.owner and (pod.owner.api_version, pod.owner.kind) in _CONTROLLERS:
            controllers = self._by_namespace.get((pod.owner.kind, pod.namespace), {})
            own = controllers.get(pod.owner.name, EVERYTHING)
            if pod.owner.kind == "ReplicationController":
                # Its value for a key replaces a Service's.
                keys = {each.key for each in own.requirements}
                selector = Selector.of(each for each in selector.requirements if each.key not in keys)
            selector = selector.both(own)
        return selector


def _selection(obj: Object | None) -> Selector | None:
    match obj:
        case Service() | ReplicationController() if obj.spec.selector:
            return Selector.equal_to(obj.spec.selector)
        case ReplicaSet() | StatefulSet() if obj.spec.selector:
            return compile_selector(obj.spec.selector)
    return None
