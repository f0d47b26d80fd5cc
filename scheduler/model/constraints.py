"""Affinity and topology spread: how they are written, and the form in which they are matched."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from scheduler.model.meta import FrozenWire, Wire
from scheduler.model.node import NodeSelector, NodeSelectorTerm
from scheduler.model.pod import PodSpec
from scheduler.model.selectors import (
    LABEL_OPERATORS,
    NODE_OPERATORS,
    Labels,
    LabelSelector,
    Selector,
    compile_selector,
)

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_CHOICES = {
    "whenUnsatisfiable": ("DoNotSchedule", "ScheduleAnyway"),
    "nodeAffinityPolicy": ("Honor", "Ignore"),
    "nodeTaintsPolicy": ("Honor", "Ignore"),
}


class NodePreference(FrozenWire, frozen=True):
    weight: int = 0
    preference: NodeSelectorTerm = NodeSelectorTerm()


class _NodeAffinity(Wire):
    required: NodeSelector | None = msgspec.field(default=None, name=_REQUIRED)
    preferred: tuple[NodePreference, ...] = msgspec.field(default=(), name=_PREFERRED)


class _PodTerm(Wire):
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    topology_key: str = ""
    # The API server has already merged these two into the selector.
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class _PodPreference(Wire):
    weight: int = 0
    pod_affinity_term: _PodTerm = msgspec.field(default_factory=_PodTerm)


class _PodAffinity(Wire):
    required: tuple[_PodTerm, ...] = msgspec.field(default=(), name=_REQUIRED)
    preferred: tuple[_PodPreference, ...] = msgspec.field(default=(), name=_PREFERRED)


class _Affinity(Wire):
    node_affinity: _NodeAffinity = msgspec.field(default_factory=_NodeAffinity)
    pod_affinity: _PodAffinity = msgspec.field(default_factory=_PodAffinity)
    pod_anti_affinity: _PodAffinity = msgspec.field(default_factory=_PodAffinity)


class _Spread(Wire):
    max_skew: int = 1
    topology_key: str = ""
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class PodTerm(NamedTuple):
    """Pods that match the selector, in the namespaces listed or selected, grouped by a node label."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None
    topology_key: str

    @property
    def confined_to(self) -> frozenset[str] | None:
        """The only namespaces whose pods it can match, whatever their labels. None if it may match in any."""
        return self.namespaces if self.namespace_selector is None else None

    def matches(self, namespace: str, namespace_labels: Labels, labels: Labels) -> bool:
        selected = self.namespace_selector is not None and self.namespace_selector.matches(namespace_labels)
        return (selected or namespace in self.namespaces) and self.selector.matches(labels)


class Spread(NamedTuple):
    topology_key: str
    max_skew: int
    selector: Selector
    match_label_keys: tuple[str, ...] = ()
    min_domains: int = 1
    honours_affinity: bool = True
    honours_taints: bool = False


class Constraints(NamedTuple):
    required_nodes: NodeSelector | None = None
    preferred_nodes: tuple[NodePreference, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    preferred_pods: tuple[tuple[PodTerm, int], ...] = ()
    """With a negative weight for anti-affinity."""
    hard_spread: tuple[Spread, ...] = ()
    soft_spread: tuple[Spread, ...] = ()
    unknown: tuple[str, ...] = ()
    """Parts of hard constraints that come from a newer Kubernetes."""


UNCONSTRAINED = Constraints()


def read_constraints(spec: PodSpec, namespace: str) -> Constraints:
    if not spec.affinity and not spec.topology_spread_constraints:
        return UNCONSTRAINED
    affinity = msgspec.convert(spec.affinity, _Affinity)
    spreads = msgspec.convert(spec.topology_spread_constraints, tuple[_Spread, ...])
    unknown = list(_unknown_parts(spec.affinity, msgspec.to_builtins(affinity), "spec.affinity"))
    hard, soft = [], []
    for index, (written, spread) in enumerate(zip(spec.topology_spread_constraints, spreads, strict=True)):
        if spread.when_unsatisfiable == "ScheduleAnyway":
            soft.append(_spread(spread))
        else:
            hard.append(_spread(spread))
            path = f"spec.topologySpreadConstraints[{index}]"
            unknown += _unknown_parts(written, msgspec.to_builtins(spread), path)
    return Constraints(
        required_nodes=affinity.node_affinity.required,
        preferred_nodes=affinity.node_affinity.preferred,
        affinity=tuple(_term(each, namespace) for each in affinity.pod_affinity.required),
        anti_affinity=tuple(_term(each, namespace) for each in affinity.pod_anti_affinity.required),
        preferred_pods=tuple(
            (_term(each.pod_affinity_term, namespace), sign * each.weight)
            for sign, side in ((1, affinity.pod_affinity), (-1, affinity.pod_anti_affinity))
            for each in side.preferred
        ),
        hard_spread=tuple(hard),
        soft_spread=tuple(soft),
        unknown=tuple(unknown),
    )


def _term(written: _PodTerm, namespace: str) -> PodTerm:
    selector = compile_selector(written.label_selector)
    if written.namespace_selector is None:
        return PodTerm(selector, frozenset(written.namespaces or [namespace]), None, written.topology_key)
    selected = compile_selector(written.namespace_selector)
    return PodTerm(selector, frozenset(written.namespaces), selected, written.topology_key)


def _spread(written: _Spread) -> Spread:
    return Spread(
        topology_key=written.topology_key,
        max_skew=written.max_skew,
        selector=compile_selector(written.label_selector),
        match_label_keys=written.match_label_keys,
        min_domains=written.min_domains,
        honours_affinity=written.node_affinity_policy == "Honor",
        honours_taints=written.node_taints_policy == "Honor",
    )


def _unknown_parts(written: Any, understood: Any, path: str) -> Iterator[str]:
    """What decoding dropped, or kept without knowing its meaning. A preference may safely be misread."""
    if isinstance(written, list | tuple):
        for index, (item, kept) in enumerate(zip(written, understood, strict=True)):
            yield from _unknown_parts(item, kept, f"{path}[{index}]")
    elif isinstance(written, dict) and not path.endswith(".matchLabels"):
        choices = _CHOICES | {"operator": NODE_OPERATORS if ".nodeAffinity." in path else LABEL_OPERATORS}
        for key, value in written.items():
            if key not in understood:
                yield f"{path}.{key}"
            elif key in choices and value not in choices[key]:
                yield f"{path}.{key}: {value}"
            elif key != _PREFERRED:
                yield from _unknown_parts(value, understood[key], f"{path}.{key}")
