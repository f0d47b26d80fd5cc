"""What the API server does to a new pod's spec, in its order: defaulting, admission, then validation.

Specs may be shared, by replicas or by YAML anchors, so nothing here changes one in place.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import msgspec

from scheduler.model import quantity
from scheduler.model.defaulting import default_requests
from scheduler.model.demand import pod_limits, pod_requests
from scheduler.model.meta import Body
from scheduler.model.pod import PodSpec

_CONTAINER_LISTS = ("containers", "initContainers")
_BUILT_IN_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_DEFAULT_TOLERATIONS = [
    {
        "key": f"node.kubernetes.io/{state}",
        "operator": "Exists",
        "effect": "NoExecute",
        "tolerationSeconds": 300,
    }
    for state in ("not-ready", "unreachable")
]
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Rejected(Exception):
    """The API server would not create the pod."""


class UnknownClass(Rejected):
    def __init__(self, field: str, kind: str, name: str) -> None:
        super().__init__(f"{field}: no {kind} named {name!r} was found")
        self.field, self.kind = field, kind


class Admission:
    def __init__(self, objects: Mapping[str, Iterable[Body]]) -> None:
        """`objects` has the LimitRanges, PriorityClasses and RuntimeClasses, by kind."""
        self._limits: dict[str, list[tuple[str, Body]]] = defaultdict(list)
        for limit_range in objects.get("LimitRange", ()):
            metadata = limit_range["metadata"]
            for item in limit_range["spec"].get("limits") or ():
                self._limits[metadata["namespace"]].append((metadata["name"], item))
        self._runtimes = {each["metadata"]["name"]: each for each in objects.get("RuntimeClass", ())}
        self._priorities: dict[str, Body] = {
            name: {"value": value} for name, value in _BUILT_IN_PRIORITIES.items()
        }
        self._priorities |= {each["metadata"]["name"]: each for each in objects.get("PriorityClass", ())}
        defaults = [name for name, each in self._priorities.items() if each.get("globalDefault")]
        self._default_priority = min(
            defaults, key=lambda name: self._priorities[name].get("value", 0), default=""
        )

    def admit(self, spec: Body, namespace: str) -> Body:
        spec = self._with_defaults(spec, namespace)
        self._apply_priority(spec)
        self._apply_runtime(spec)
        _check_requests(spec)
        for name, item in self._limits.get(namespace, ()):
            _check_bounds(spec, name, item)
        return spec

    def expected(self, template: Body, namespace: str) -> Body:
        """The size and the nodes of a pod that is yet to be made. Unlike `admit`, it refuses none."""
        spec = self._with_defaults(template, namespace)
        with suppress(Rejected):
            self._apply_runtime(spec)
        return spec

    def _with_defaults(self, written: Body, namespace: str) -> Body:
        spec = _defaulted(written)
        for _, item in self._limits.get(namespace, ()):
            if item["type"] == "Container":
                _apply_limit_defaults(spec, item)
        _add_default_tolerations(spec)
        return spec

    def _apply_priority(self, spec: Body) -> None:
        name = spec.get("priorityClassName") or ("" if "priority" in spec else self._default_priority)
        if name in self._priorities:
            chosen = self._priorities[name]
            spec["priorityClassName"], spec["priority"] = name, chosen.get("value", 0)
            spec.setdefault("preemptionPolicy", chosen.get("preemptionPolicy", "PreemptLowerPriority"))
        elif name and "priority" not in spec:
            raise UnknownClass("priorityClassName", "PriorityClass", name)

    def _apply_runtime(self, spec: Body) -> None:
        if not (name := spec.get("runtimeClassName")):
            return
        if name not in self._runtimes:
            # A pod that was copied from a cluster has what its class gave it.
            if "overhead" in spec:
                return
            raise UnknownClass("runtimeClassName", "RuntimeClass", name)
        if overhead := self._runtimes[name].get("overhead", {}).get("podFixed"):
            spec["overhead"] = overhead
        scheduling = self._runtimes[name].get("scheduling", {})
        for key, value in scheduling.get("nodeSelector", {}).items():
            if spec.get("nodeSelector", {}).get(key, value) != value:
                raise Rejected(f"nodeSelector.{key}: RuntimeClass {name} sets it to {value!r}")
            spec["nodeSelector"] = spec.get("nodeSelector", {}) | {key: value}
        added = [each for each in scheduling.get("tolerations", ()) if each not in spec["tolerations"]]
        spec["tolerations"] = spec["tolerations"] + added


def _containers(spec: Body) -> Iterator[tuple[str, Body]]:
    for field in _CONTAINER_LISTS:
        for index, container in enumerate(spec.get(field, ())):
            yield f"{field}[{index}]", container


def _defaulted(written: Body) -> Body:
    """A copy, whose containers and their resources are its own."""
    spec = dict(written)
    for field in _CONTAINER_LISTS:
        if field in spec:
            spec[field] = [_defaulted_container(each, spec.get("hostNetwork", False)) for each in spec[field]]
    if "resources" in spec and (resources := default_requests(msgspec.convert(spec, PodSpec)).resources):
        spec["resources"] = spec["resources"] | {"requests": resources.requests}
    return spec


def _defaulted_container(written: Body, host_network: bool) -> Body:
    resources = written.get("resources", {})
    limits = resources.get("limits", {})
    container = written | {
        "resources": resources | {"requests": limits | resources.get("requests", {}), "limits": limits}
    }
    if host_network and "ports" in written:
        container["ports"] = [
            port | {"hostPort": port.get("hostPort") or port.get("containerPort", 0)}
            for port in written["ports"]
        ]
    return container


def _apply_limit_defaults(spec: Body, item: Body) -> None:
    limits = item.get("max", {}) | item.get("default", {})
    requests = item.get("min", {}) | limits | item.get("defaultRequest", {})
    for _, container in _containers(spec):
        resources = container["resources"]
        resources["limits"] = limits | resources["limits"]
        resources["requests"] = requests | resources["requests"]


def _add_default_tolerations(spec: Body) -> None:
    written = spec.get("tolerations", [])
    covered = {each.get("key", "") for each in written if each.get("effect", "") in ("", "NoExecute")}
    added = [] if "" in covered else [each for each in _DEFAULT_TOLERATIONS if each["key"] not in covered]
    spec["tolerations"] = written + added


def _check_requests(spec: Body) -> None:
    holders = [(f"{field}.", container) for field, container in _containers(spec)]
    for prefix, holder in [*holders, ("", spec)]:
        resources = holder.get("resources", {})
        for name, request in resources.get("requests", {}).items():
            limit, field = resources.get("limits", {}).get(name), f"{prefix}resources.requests.{name}"
            if request == limit:
                continue
            if limit is not None and quantity.milli(request) > quantity.milli(limit):
                raise Rejected(f"{field}: {request} is above the limit of {limit}")
            if _is_exact(name) and (limit is None or quantity.milli(request) != quantity.milli(limit)):
                raise Rejected(f"{field}: this cannot be overcommitted, so it needs a limit of {request} too")


def _is_exact(resource: str) -> bool:
    is_extended = "/" in resource and "kubernetes.io/" not in resource
    return is_extended or resource.startswith(quantity.HUGE_PAGES_PREFIX)


def _check_bounds(spec: Body, limit_range: str, item: Body) -> None:
    if item["type"] == "Container":
        subjects = [(f"{field}.resources", each["resources"]) for field, each in _containers(spec)]
    elif item["type"] == "Pod":
        subjects = [("the pod's total", _totals(spec))]
    else:
        return
    for subject, resources in subjects:
        if problem := next(_out_of_bounds(resources["requests"], resources["limits"], item), None):
            raise Rejected(f"{subject}: LimitRange {limit_range} {problem}")


def _totals(spec: Body) -> Body:
    decoded = msgspec.convert(spec | {"overhead": {}}, PodSpec)
    return {
        side: {name: quantity.to_quantity(name, value) for name, value in total.items()}
        for side, total in (("requests", pod_requests(decoded)), ("limits", pod_limits(decoded)))
    }


def _out_of_bounds(requests: Body, limits: Body, item: Body) -> Iterator[str]:
    milli = quantity.milli
    for name, least in item.get("min", {}).items():
        if name not in requests or milli(requests[name]) < milli(least):
            yield f"needs a {name} request of at least {least}"
    for name, most in item.get("max", {}).items():
        if name not in limits or max(milli(limits[name]), milli(requests.get(name, 0))) > milli(most):
            yield f"needs a {name} limit of at most {most}"
    for name, ratio in item.get("maxLimitRequestRatio", {}).items():
        request, limit = milli(requests.get(name, 0)), milli(limits.get(name, 0))
        if not request or not limit or limit * 1000 > request * milli(ratio):
            yield f"needs a {name} limit of at most {ratio} times the request"


def with_label_keys(spec: Body, labels: Mapping[str, str]) -> Body:
    """Writes the pod's own values of `matchLabelKeys` and `mismatchLabelKeys` into the selectors."""

    def merged(term: Body) -> Body:
        added = [
            {"key": key, "operator": operator, "values": [labels[key]]}
            for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
            for key in term.get(field, ())
            if key in labels
        ]
        if not added or (selector := term.get("labelSelector")) is None:
            return term
        expressions = selector.get("matchExpressions", []) + added
        return term | {"labelSelector": selector | {"matchExpressions": expressions}}

    if constraints := spec.get("topologySpreadConstraints"):
        spec = spec | {"topologySpreadConstraints": [merged(each) for each in constraints]}
    for kind in ("podAffinity", "podAntiAffinity"):
        if terms := dict(spec.get("affinity", {}).get(kind, {})):
            if _REQUIRED in terms:
                terms[_REQUIRED] = [merged(each) for each in terms[_REQUIRED]]
            if _PREFERRED in terms:
                terms[_PREFERRED] = [
                    each | {"podAffinityTerm": merged(each["podAffinityTerm"])} for each in terms[_PREFERRED]
                ]
            spec = spec | {"affinity": spec["affinity"] | {kind: terms}}
    return spec
