"""`loadline plan`: will these pods fit, and where?"""

import gc
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import click

from scheduler.cli import options, output, plan_report
from scheduler.cli.files.shapes import nearest
from scheduler.cli.files.workloads import WORKLOAD_KINDS
from scheduler.cli.inputs import Inputs
from scheduler.cli.loading import load_snapshot
from scheduler.engine import planning_nodes
from scheduler.engine.planning import Snapshot, Wanted, plan
from scheduler.model.errors import UserError
from scheduler.model.node import ZONE_LABEL
from scheduler.model.policy import Policy

# Up to this many pods, each gets a line.
_FEW_PODS = 30


@click.command("plan")
@options.files
@options.from_cluster
@click.option("--pending", is_flag=True, help="Also place the pods that are waiting in the cluster.")
@click.option(
    "--drain",
    multiple=True,
    metavar="NODE",
    shell_complete=options.names_of("Node"),
    help="Cordon this node and place its pods elsewhere. May be repeated.",
)
@click.option(
    "--lose-zone", multiple=True, metavar="ZONE", help="Place this zone's pods elsewhere. May be repeated."
)
@click.option(
    "--add-nodes-like",
    metavar="NODE",
    shell_complete=options.names_of("Node"),
    help="Add the fewest copies of this node that make the pods fit.",
)
@click.option(
    "--show-pods", is_flag=True, help=f"List each pod, and not each workload, beyond {_FEW_PODS} pods too."
)
@options.deciding
@options.namespace
@options.cluster
@options.output_format
def command(
    files: tuple[str, ...],
    from_cluster: bool,
    pending: bool,
    drain: tuple[str, ...],
    lose_zone: tuple[str, ...],
    add_nodes_like: str | None,
    show_pods: bool,
    policy: Policy | None,
    scheduler_name: str,
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
    output_format: str | None,
) -> None:
    """Place the pods of manifest files, without changing anything.

    The nodes come from the files or, with --from-cluster, from the live cluster too. A workload that
    already runs is replaced. The exit status is 1 if a pod does not fit.
    """
    if not (files or from_cluster):
        raise click.UsageError("pass -f FILE, --from-cluster, or both")
    with _collector_paused():
        inputs = Inputs(
            files, from_cluster=from_cluster, kubeconfig=kubeconfig, context=context, namespace=namespace
        )
        if not (from_cluster or inputs.of_kind("Node")):
            raise UserError("the files hold no Node. Add some, or pass --from-cluster")
        if files and not (pending or drain or lose_zone or any(map(inputs.of_kind, WORKLOAD_KINDS))):
            output.warn("the files hold no pod, and no workload that makes pods")
        whole = snapshot = load_snapshot(inputs, policy, scheduler_name)
    nodes = {node.metadata.name: node for node in whole.nodes}
    _note_placed(inputs, nodes)
    if pending or not (files or drain or lose_zone):
        snapshot = planning_nodes.with_pending(snapshot)
    if drain or lose_zone:
        snapshot = _without(snapshot, drain, lose_zone)

    added = None
    if add_nodes_like:
        like = nodes[_known("node", add_nodes_like, nodes)]
        with output.progress("Trying numbers of nodes") as advance:
            count, placements = planning_nodes.fewest_added(snapshot, like, advance)
        added = plan_report.Added(add_nodes_like, count)
    else:
        # How many pods a DaemonSet has is not known yet.
        total = len(snapshot.wanted) if all(isinstance(each, Wanted) for each in snapshot.wanted) else None
        with _collector_paused(), output.progress("Placing pods", total) as advance:
            placements = plan(snapshot, advance)

    if output_format:
        output.data(plan_report.as_data(placements, added), output_format)
    else:
        plan_report.show(placements, added, each_pod=show_pods or len(placements) <= _FEW_PODS)
    if any(each.node is None for each in placements):
        raise click.exceptions.Exit(1)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Nearly all that is built lives to the end, so looking for cycles in it only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _known(noun: str, name: str, names: Collection[str]) -> str:
    if name not in names:
        match = nearest(name, names)
        raise UserError(f"there is no {noun} {name!r}" + (f". Did you mean {match}?" if match else ""))
    return name


def _note_placed(inputs: Inputs, nodes: Collection[str]) -> None:
    placed = [each for each in inputs.of_kind("Pod") if each.body["spec"].get("nodeName") and not each.stored]
    for each in placed:
        if (name := each.body["spec"]["nodeName"]) not in nodes:
            raise UserError(f"{each}: spec.nodeName: there is no node {name!r}")
    if placed:
        output.note(f"Taking {output.count(len(placed), 'pod')} with a nodeName to be running there already")


def _without(snapshot: Snapshot, drain: Sequence[str], zones: Sequence[str]) -> Snapshot:
    zone_of = {node.metadata.name: node.metadata.labels.get(ZONE_LABEL, "") for node in snapshot.nodes}
    drained = {_known("node", name, zone_of) for name in drain}
    lost_zones = {_known("zone", zone, set(zone_of.values()) - {""}) for zone in zones}
    for budget in planning_nodes.blocking_budgets(snapshot, drained):
        output.warn(f"PodDisruptionBudget {budget} allows no disruption now, so a drain would wait for it")
    after = planning_nodes.without_nodes(
        snapshot, drained, {name for name in zone_of if zone_of[name] in lost_zones}
    )
    bare = [
        each.pod.key
        for each in after.wanted
        if isinstance(each, Wanted) and each.moved_from and not each.pod.owner
    ]
    if bare:
        others = f" and {output.count(len(bare) - 1, 'other')}" if bare[1:] else ""
        output.warn(f"no controller would create {bare[0]}{others} again")
    return after
