"""The flags of `plan`, checked against the cluster and made into a question."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

from scheduler.analysis.plan.disruptions import drain_warnings
from scheduler.analysis.plan.growth.node_types import NodeType
from scheduler.analysis.plan.questions import Question
from scheduler.analysis.plan.rollouts import Update
from scheduler.analysis.plan.snapshot import Snapshot, would_move
from scheduler.cli import output
from scheduler.cli.sources.devices import note_slices
from scheduler.cli.sources.inputs import Inputs, known, read_objects
from scheduler.cli.sources.loading import Loaded, pods_by_workload
from scheduler.cli.sources.objects import warn_of_no_slots
from scheduler.files.manifests import Manifest, decoded, read_manifests, stored_manifest
from scheduler.files.nodes import PRICE, price_of, read_node
from scheduler.model import figures
from scheduler.model.devices.slices import ResourceSlice
from scheduler.model.errors import UserError
from scheduler.model.node import ZONE_LABEL, Node

MAX_NODE_TYPES = 1000
MAX_PRICE_RATIO = 1_000_000
_ROLLING = ("Deployment", "Rollout", "DaemonSet")


class Flags(NamedTuple):
    pending: bool
    drain: Sequence[str]
    lose_zone: Sequence[str]
    lose_any: Literal["node", "zone"] | None
    add_nodes_like: Sequence[str]
    node_types: str | None
    rollout: bool


class Asked(NamedTuple):
    question: Question
    offered: list[NodeType]
    """With those that cannot be added, since their zone is lost."""
    is_priced: bool
    warnings: list[str]


def ask(flags: Flags, inputs: Inputs, loaded: Loaded) -> Asked:
    snapshot = loaded.snapshot
    nodes = {node.metadata.name: node for node in snapshot.nodes}
    _note_placed(inputs, nodes)
    zones = {node.zone for node in snapshot.nodes} - {""}
    drained = frozenset(known("node", name, nodes) for name in flags.drain)
    offered, is_priced = _node_types(flags, inputs, snapshot)
    if flags.add_nodes_like or flags.node_types:
        note_slices(inputs, snapshot, offered)
    zones |= {each.like.zone for each in offered} - {""}
    lost_zones = {known("zone", zone, zones) for zone in flags.lose_zone}
    lost = frozenset(name for name, node in nodes.items() if node.zone in lost_zones)
    if flags.lose_any == "zone" and not zones:
        raise UserError(f"--lose-any zone needs nodes with the label {ZONE_LABEL}")

    warnings = [
        *drain_warnings(snapshot, drained),
        *_bare_pods(snapshot, frozenset(nodes) if flags.lose_any else drained | lost),
    ]
    closed = [each for each in offered if each.like.zone in lost_zones]
    warnings += (
        f"no node like {each.name} can be added, since the zone {each.like.zone} is lost" for each in closed
    )
    question = Question(
        flags.pending,
        drained if nodes else _former_nodes(inputs, snapshot),
        lost,
        flags.lose_any,
        [each for each in offered if each not in closed],
        packs=flags.node_types is not None,
        updates=list(_updates(inputs, loaded)) if flags.rollout else None,
    )
    return Asked(question, offered, is_priced, warnings)


def _note_placed(inputs: Inputs, nodes: Collection[str]) -> None:
    placed = [each for each in inputs.of_kind("Pod") if each.body["spec"].get("nodeName") and not each.stored]
    for each in placed:
        if (name := each.body["spec"]["nodeName"]) not in nodes:
            raise UserError(f"{each}: spec.nodeName: there is no node {name!r}")
    if placed:
        output.note(f"Taking {figures.count(len(placed), 'pod')} with a nodeName to be running there already")


def _former_nodes(inputs: Inputs, snapshot: Snapshot) -> frozenset[str]:
    """From no nodes at all, the pods that were saved without theirs need a place too."""
    bound = [pod for pod in snapshot.existing if pod.bound_to and not pod.finished]
    for key in sorted({pod.daemon_set for pod in bound if pod.daemon_set}):
        namespace, _, name = key.partition("/")
        inputs.leave_out(("DaemonSet", namespace, name), "only its pods are known, so new nodes get none")
    return frozenset(pod.bound_to for pod in bound)


def _bare_pods(snapshot: Snapshot, gone: frozenset[str]) -> Iterator[str]:
    if bare := [
        pod.key for pod in snapshot.existing if pod.bound_to in gone and would_move(pod) and not pod.owner
    ]:
        yield f"no controller would create {figures.first_of(bare)} again"


def _node_types(flags: Flags, inputs: Inputs, snapshot: Snapshot) -> tuple[list[NodeType], bool]:
    """With whether they have prices. Without, each node costs 1."""
    present, written = (
        {node.metadata.name: node for node in snapshot.nodes},
        {each.name: each for each in inputs.of_kind("Node")},
    )
    likes: dict[str, tuple[Node, Decimal | None]] = {}
    for name in dict.fromkeys(
        known("node", name.removeprefix("node/"), present) for name in flags.add_nodes_like
    ):
        body = None if name in written or not inputs.cluster else _live_node(inputs, name)
        likes[name] = present[name], price_of(written[name]) if name in written else body and price_of(body)
    types, slices = _read_types(flags.node_types, inputs.namespace) if flags.node_types else ([], [])
    # A type's own slices take the place of those of a present node of its name.
    described = {each.spec.node_name for each in slices}
    others = (
        obj
        for obj in snapshot.objects
        if not (isinstance(obj, ResourceSlice) and obj.spec.node_name in described)
    )
    snapshot = dataclasses.replace(snapshot, objects=[*others, *slices])
    for manifest in types:
        likes[manifest.name] = read_node(manifest), price_of(manifest)
        warn_of_no_slots([likes[manifest.name][0]])
    unpriced = [name for name, (_, price) in likes.items() if price is None]
    if 0 < len(unpriced) < len(likes):
        raise UserError(
            f"the node {unpriced[0]} has no annotation {PRICE}, but others do. Give a price to all or none"
        )
    prices = [price for _, price in likes.values() if price]
    if prices and max(prices) > MAX_PRICE_RATIO * min(prices):
        raise UserError(f"the highest price is more than the limit of {MAX_PRICE_RATIO:,} times the lowest")
    return [NodeType.of(node, price or Decimal(1), snapshot) for node, price in likes.values()], not unpriced


def _live_node(inputs: Inputs, name: str) -> Manifest | None:
    try:
        body = inputs.cluster and inputs.cluster.get("Node", "", name)
    except UserError:
        # It is asked for only for its price, and many who may list nodes may not get one.
        return None
    return stored_manifest("Node", body) if body else None


def _read_types(path: str, namespace: str) -> tuple[list[Manifest], list[ResourceSlice]]:
    found = read_manifests(read_objects(path), namespace)
    for warning in found.warnings:
        output.warn(warning)
    others = [each.kind for each in found.objects if each.kind not in ("Node", "ResourceSlice")]
    if others := [*others, *found.skipped, *(each.kind for each, _ in found.unknown)]:
        raise UserError(
            f"--node-types takes only Nodes and their slices, and {path} holds a {others[0]}. "
            "Pass that with -f"
        )
    nodes = {each.name: each for each in found.objects if each.kind == "Node"}
    if len(nodes) > MAX_NODE_TYPES:
        raise UserError(f"{path} holds more than the limit of {MAX_NODE_TYPES:,} node types")
    slices = [each for each in found.objects if each.kind == "ResourceSlice"]
    for each in slices:
        if each.body["spec"].get("nodeName") not in nodes:
            raise UserError(f"{each}: spec.nodeName: must name one of the node types")
    return list(nodes.values()), [decoded(each.body, ResourceSlice, each) for each in slices]


def _updates(inputs: Inputs, loaded: Loaded) -> Iterator[Update]:
    """Those of the files' workloads or, if they hold none, of the cluster's."""
    workloads, snapshot = [each for each in loaded.workloads if each.manifest.kind != "Pod"], loaded.snapshot
    pods = pods_by_workload([*snapshot.existing, *snapshot.replaced], loaded.lineage)
    if not workloads:
        running_now = {key: each for kind in _ROLLING for key, each in inputs.running(kind).items()}
        workloads = inputs.workloads(running_now.values())
        without_pods = {
            each.manifest.identity for each in workloads if each.count and each.part.kind != "DaemonSet"
        } - pods.keys()
        for identity in sorted(without_pods):
            inputs.leave_out(identity, "none of its pods is known, so its update is not tried")
        for identity in sorted(key for key in pods.keys() - running_now.keys() if key[0] in _ROLLING):
            inputs.leave_out(identity, "only its pods are known, so its update is not tried")
        workloads = [each for each in workloads if each.manifest.identity not in without_pods]
    for each in workloads:
        manifest = each.manifest
        if pace := each.pace():
            running = frozenset(pod.key for pod in pods[manifest.identity])
            is_daemon = each.part.kind == "DaemonSet"
            yield Update(
                manifest.namespace, each.title, pace["maxSurge"], pace["maxUnavailable"], running, is_daemon
            )
        match manifest.kind, manifest.body["spec"].get("rolloutStrategy"):
            case "LeaderWorkerSet", {"rollingUpdateConfiguration": {"maxUnavailable": 0 | "0%"}}:
                inputs.leave_out(
                    manifest.identity, "its pods are counted, but not the surge of its rolling update"
                )
