"""Gathers what `loadline nodes` reports."""

from collections.abc import Sequence

import msgspec

from scheduler.analysis.caveats import no_policy
from scheduler.analysis.overview import loads
from scheduler.analysis.overview.objections import RefusedPod, refused_pods
from scheduler.cache.cluster import Cluster
from scheduler.cli import output
from scheduler.cli.commands.nodes import text
from scheduler.cli.sources.inputs import Inputs, known
from scheduler.cli.sources.loading import load
from scheduler.engine.engine import Engine
from scheduler.files.documents import Source
from scheduler.files.manifests import Manifest, decoded
from scheduler.files.workloads import WORKLOAD_KINDS
from scheduler.kube.connection.target import Target
from scheduler.model import figures
from scheduler.model.policy import Policy
from scheduler.model.workloads import DaemonSet


class _AsTheyStand(Inputs):
    """A workload in the files neither makes pods nor replaces them, as it would in a plan."""

    def makers(self) -> list[Manifest]:
        return self.of_kind("Pod")


def report(
    *,
    names: Sequence[str],
    at_risk: bool,
    files: Sequence[Source],
    from_cluster: bool,
    policy: Policy | None,
    scheduler_name: str,
    namespace: str | None,
    target: Target,
    output_format: str | None,
) -> None:
    inputs = _AsTheyStand(
        files,
        from_cluster=from_cluster or not files,
        target=target,
        namespace=namespace,
    )
    engine, caveats = _load(inputs, policy, scheduler_name)
    cluster = engine.cluster
    slots = _chosen(cluster, names)
    nodes = [each for each in loads.node_views(cluster, slots) if each.memory_at_risk or not at_risk]
    # In a cluster with no policy there are only figures, and no verdict to doubt.
    caveats = [each for each in caveats if each != no_policy(scheduler_name)]
    refused = None
    if policy is not None or cluster.policy != Policy():
        refused = _refused(engine, {each.name for each in nodes} if names or at_risk else None)
    total, shared = loads.added_up(nodes), loads.shared_limits(cluster)
    if output_format:
        data = {
            "nodes": nodes,
            "total": total,
            "sharedLimits": shared,
            "refusedPods": refused or [],
            "caveats": caveats,
        }
        output.data(msgspec.to_builtins(data), output_format)
    elif nodes:
        text.show(nodes, total, shared, refused)
        output.caveats(caveats)
    else:
        output.note("No node is at risk of running out of memory" if slots else "The cluster has no nodes")


def _load(inputs: Inputs, policy: Policy | None, scheduler_name: str) -> tuple[Engine, list[str]]:
    inputs.require_nodes()
    loaded = load(inputs, policy, scheduler_name)
    engine = loaded.queued()[0]
    for manifest in inputs.of_kind("DaemonSet"):
        engine.observe(decoded(manifest.body, DaemonSet, manifest))
    cluster = engine.cluster
    if workloads := sum(len(inputs.of_kind(kind)) for kind in WORKLOAD_KINDS if kind != "Pod"):
        output.note(f"Making no pods for {figures.count(workloads, 'workload')}: `loadline plan` does that")
    for slot, pods in cluster.pods_on.items():
        if slot not in cluster.nodes.records:
            node = cluster.slots.names[slot]
            output.warn(
                f"leaving out {figures.count(len(pods), 'pod')} on {node!r}, which is not a node here"
            )
    return engine, loaded.caveats


def _chosen(cluster: Cluster, names: Sequence[str]) -> list[int]:
    slots = {cluster.slots.names[slot]: slot for slot in loads.slots_by_name(cluster)}
    wanted = dict.fromkeys(known("node", name.removeprefix("node/"), slots) for name in names)
    return [slots[name] for name in wanted or slots]


def _refused(engine: Engine, on_nodes: set[str] | None) -> list[RefusedPod]:
    """Every pod is judged whichever nodes are shown, since budgets span nodes."""
    with output.progress("Trying the policy", len(engine.cluster.pods)) as advance:
        refused = refused_pods(engine, advance)
    return [each for each in refused if on_nodes is None or each.node in on_nodes]
