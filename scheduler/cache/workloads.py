"""Namespaces, and the objects that select pods: Services and controllers."""

from scheduler.cache.memo import Memo
from scheduler.cache.selector_index import SelectorIndex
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
        self._selectors: dict[tuple[str, str], Selector] = {}
        """By kind and key."""
        self._services: SelectorIndex[str] = SelectorIndex()
        self._selected_namespaces, self._sibling_selectors = Memo(), Memo()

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
        return term.namespaces | self._selected_namespaces.get(
            selector,
            lambda: frozenset(name for name, labels in self.namespaces.items() if selector.matches(labels)),
        )

    def sibling_selector(self, pod: PodRecord) -> Selector:
        """What the pod's Services and controller select, for the default spread."""
        if not (pod.labels or pod.owner):
            return EVERYTHING
        key = (pod.namespace, pod.owner, *pod.labels.items())
        return self._sibling_selectors.get(key, lambda: self._siblings(pod))

    def put_namespace(self, name: str, labels: Labels | None) -> bool:
        if self.namespaces.get(name) == labels:
            return False
        if labels is None:
            del self.namespaces[name]
        else:
            self.namespaces[name] = labels
        self._selected_namespaces.clear()
        return True

    def put_selecting(self, kind: str, key: str, obj: Object | None) -> bool:
        old, new = self._selectors.pop((kind, key), None), _selection(obj)
        if new is not None:
            self._selectors[kind, key] = new
        if old == new:
            return False
        namespace = key.partition("/")[0]
        if kind == "Service" and old is not None:
            self._services.remove(old, [namespace], key)
        if kind == "Service" and new is not None:
            self._services.add(new, [namespace], key)
        self._sibling_selectors.clear()
        return True

    def _siblings(self, pod: PodRecord) -> Selector:
        selector = EVERYTHING
        for key in self._services.candidates(pod.namespace, pod.labels):
            if (service := self._selectors["Service", key]).matches(pod.labels):
                selector = selector.both(service)
        if pod.owner and (pod.owner.api_version, pod.owner.kind) in _CONTROLLERS:
            own = self._selectors.get((pod.owner.kind, f"{pod.namespace}/{pod.owner.name}"), EVERYTHING)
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
