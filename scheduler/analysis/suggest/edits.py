"""The changes, other than of size, that might get a pod past what refuses it on one node."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from dataclasses import replace as replace_node
from typing import Any

from msgspec.structs import replace

from scheduler.analysis.shared_shortfalls import Shortfall
from scheduler.analysis.suggest.rounding import rounded_up
from scheduler.cache.nodes import NodeRecord
from scheduler.model.devices.asks import Ask
from scheduler.model.figures import settable, told_apart
from scheduler.model.node import CORDON, NodeSelector, Taint, Toleration
from scheduler.model.pod import Container, PodSpec
from scheduler.model.record import PodRecord
from scheduler.model.selectors import Labels
from scheduler.model.shape import Shape
from scheduler.rules.kubernetes import host_ports, node_affinity, pod_affinity, spread
from scheduler.rules.matching import blocking
from scheduler.rules.policy.shared_limits import title

RAISE = "SharedLimit"

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# These report a node's condition, such as not-ready, and a pod that tolerated one would not run there.
_CONDITION_PREFIXES = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
_CONTROL_PLANE_PREFIX = "node-role.kubernetes.io/"
# These state facts, such as a zone or an architecture, which labelling a node would not make true.
_FACT_DOMAINS = ("kubernetes.io", "k8s.io")

# What a change costs, where giving up a whole request is 2.
HARMLESS, SLIGHT, MARKED, GRAVE = 0.2, 1.0, 1.5, 2.5
# A label draws other pods too, and makes the node no more what the pod wanted.
_LABELLING = 1.6


@dataclass(frozen=True)
class Edit:
    kind: str
    text: str
    cost: float
    of_spec: Callable[[PodSpec], PodSpec] = field(default=lambda spec: spec, compare=False)
    raises: tuple[tuple[str | None, str], int] | None = None
    """A budget and a resource, with their new limit."""
    node: str = ""
    """The node that it changes, if not the pod."""
    of_node: Callable[[NodeRecord], NodeRecord] = field(default=lambda node: node, compare=False)
    claim: str = ""
    """The device claim that it changes, or the template of those."""
    of_ask: Callable[[Ask], Ask] = field(default=lambda ask: ask, compare=False)


def edits_for(pod: PodRecord, node: NodeRecord, reasons: list[str], *, relabel: bool) -> Iterator[Edit]:
    """With `relabel`, the node gets the labels that it lacks; without, the pod stops asking for them."""
    shape = pod.shape
    selects = bool(shape.spec.node_selector or shape.constraints.required_nodes)
    selects = selects and node_affinity.REASON not in reasons
    if node.cordoned:
        yield Edit("Uncordon", f"uncordon node {node.name}", MARKED, node=node.name, of_node=_uncordoned)
    for taint in blocking(shape, node.taints):
        if not taint.key.startswith(_CONDITION_PREFIXES):
            yield _toleration(taint, asked_for=selects or taint.key in pod.demand.requests)
    # A DaemonSet's pod is of no use on another node than its own.
    if node_affinity.REASON in reasons and not pod.daemon_set:
        yield from _selection(shape, node, relabel)
    if host_ports.REASON in reasons and not shape.spec.host_network:
        yield from map(_without_port, sorted({each.number for each in shape.host_ports}))
    if spread.REASON in reasons or spread.MISSING_LABEL_REASON in reasons:
        yield from (_soft_spread(each.topology_key) for each in shape.constraints.hard_spread)
    if pod_affinity.AFFINITY_REASON in reasons:
        yield _without_required("PodAffinity", "podAffinity")
    if pod_affinity.ANTI_AFFINITY_REASON in reasons:
        yield _without_required("PodAntiAffinity", "podAntiAffinity")


def raised_limits(short: list[Shortfall]) -> Iterator[Edit]:
    """They cost no more together than one does, since they are one edit of the policy."""
    for budget, resource, limit, taken, need in short:
        enough = rounded_up(resource, taken + need)
        change = f"from {told_apart(resource, limit, enough)[0]} to {settable(resource, enough)}"
        text = f"raise {title(budget, resource)} {change}"
        yield Edit(RAISE, text, SLIGHT / len(short), raises=((budget, resource), enough))


def with_containers(spec: PodSpec, edit: Callable[[Container], Container]) -> PodSpec:
    return replace(
        spec,
        containers=tuple(map(edit, spec.containers)),
        init_containers=tuple(map(edit, spec.init_containers)),
    )


def _uncordoned(node: NodeRecord) -> NodeRecord:
    return replace_node(node, cordoned=False, taints=tuple(each for each in node.taints if each != CORDON))


def _toleration(taint: Taint, *, asked_for: bool) -> Edit:
    """A taint keeps out the pods that have not asked for the node."""
    added = Toleration(taint.key, "Equal", taint.value, taint.effect)
    return Edit(
        "Toleration",
        f"tolerate the taint {taint}",
        GRAVE if taint.key.startswith(_CONTROL_PLANE_PREFIX) else HARMLESS if asked_for else SLIGHT,
        lambda spec: replace(spec, tolerations=(*spec.tolerations, added)),
    )


def _selection(shape: Shape, node: NodeRecord, relabel: bool) -> Iterator[Edit]:
    for key, value in shape.spec.node_selector.items():
        if relabel and _may_label(node.labels, key):
            yield _label(node.name, key, value)
        elif node.labels.get(key) != value:
            yield _selector(key, value, node.labels.get(key))
    if required := shape.constraints.required_nodes:
        wanted = _labels_for(required, node.labels) if relabel else None
        if wanted:
            yield from (_label(node.name, key, value) for key, value in wanted.items())
        else:
            yield _without_required("NodeAffinity", "nodeAffinity")


def _may_label(labels: Labels, key: str) -> bool:
    """Changing a label that the node has could mislead the pods that are there because of it."""
    domain = key.rpartition("/")[0]
    return key not in labels and not domain.endswith(_FACT_DOMAINS)


def _labels_for(required: NodeSelector, labels: Labels) -> dict[str, str] | None:
    """The fewest new labels that meet one term."""
    options = []
    for term in required.node_selector_terms or ():
        unmet = [each for each in term.match_expressions if not each.admits(labels.get(each.key))]
        if not term.match_fields and all(
            each.operator in ("In", "Exists") and _may_label(labels, each.key) for each in unmet
        ):
            options.append({each.key: each.values[0] if each.values else "true" for each in unmet})
    return min(options, key=len, default=None)


def _label(name: str, key: str, value: str) -> Edit:
    return Edit(
        "NodeLabel",
        f"label node {name} with {key}={value}",
        _LABELLING,
        node=name,
        of_node=lambda node: replace_node(node, labels={**node.labels, key: value}),
    )


def _selector(key: str, wanted: str, present: str | None) -> Edit:
    def edit(spec: PodSpec) -> PodSpec:
        if spec.node_selector.get(key) != wanted:
            return spec
        others = {name: value for name, value in spec.node_selector.items() if name != key}
        return replace(spec, node_selector=others if present is None else others | {key: present})

    if present is None:
        return Edit("NodeSelector", f"remove {key}={wanted} from the nodeSelector", MARKED, edit)
    return Edit("NodeSelector", f"change the nodeSelector {key} from {wanted} to {present}", SLIGHT, edit)


def _without_port(number: int) -> Edit:
    def edit(container: Container) -> Container:
        return replace(container, ports=tuple(each for each in container.ports if each.host_port != number))

    return Edit("HostPort", f"remove hostPort {number}", MARKED, lambda spec: with_containers(spec, edit))


def _soft_spread(key: str) -> Edit:
    def soften(written: dict[str, Any]) -> dict[str, Any]:
        softened = {name: value for name, value in written.items() if name != "minDomains"}
        matches = written.get("topologyKey") == key
        return softened | {"whenUnsatisfiable": "ScheduleAnyway"} if matches else written

    return Edit(
        "TopologySpread",
        f"set whenUnsatisfiable: ScheduleAnyway on the spread over {key}",
        MARKED,
        lambda spec: replace(
            spec, topology_spread_constraints=tuple(map(soften, spec.topology_spread_constraints))
        ),
    )


def _without_required(kind: str, side: str) -> Edit:
    def edit(spec: PodSpec) -> PodSpec:
        kept = {name: value for name, value in spec.affinity.get(side, {}).items() if name != _REQUIRED}
        return replace(spec, affinity=spec.affinity | {side: kept})

    return Edit(kind, f"make the required {side} a preferred one", GRAVE, edit)
