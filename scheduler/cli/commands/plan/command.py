"""`loadline plan`: will these pods fit, and where?"""

import gc
from typing import Any, Literal

import click

from scheduler.cli import options, output
from scheduler.files.unrendered import Kustomization
from scheduler.kube.connection.target import Target
from scheduler.model.policy import Policy

# Up to this many pods, each gets a line.
_FEW_PODS = 30


class _TakesGlobs(click.Command):
    """Reads `-f a b` as `-f a -f b`, which click has no way to say."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words: list[str] = []
        for word in args:
            if words[-2:-1] in (["-f"], ["--filename"]) and (word == "-" or not word.startswith("-")):
                words.append("-f")
            words.append(word)
        return super().parse_args(ctx, words)


@click.command("plan", cls=_TakesGlobs)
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
    "--lose-any",
    type=click.Choice(["node", "zone"]),
    help="After the plan, try losing each of these in turn.",
)
@click.option(
    "--add-nodes-like",
    multiple=True,
    metavar="NODE",
    shell_complete=options.names_of("Node"),
    help="Add the fewest copies of this node that make the pods fit. May be repeated.",
)
@click.option(
    "--node-types",
    type=click.Path(allow_dash=True, readable=False),
    metavar="FILE",
    help="Add the cheapest mix of these Nodes, which do not exist yet.",
)
@click.option(
    "--autoscale", type=click.Choice(["min", "max"]), help="Count each autoscaled workload at this bound."
)
@click.option("--rollout", is_flag=True, help="Also check that each rolling update can finish.")
@click.option(
    "--strict", is_flag=True, help="Exit with 1 if something that could change the answer is not counted."
)
@click.option(
    "--show-pods", is_flag=True, help=f"List each pod, and not each workload, beyond {_FEW_PODS} pods too."
)
@options.deciding
@options.namespace
@options.cluster
@options.output_format
def command(
    files: tuple[str | Kustomization, ...],
    from_cluster: bool,
    autoscale: Literal["min", "max"] | None,
    strict: bool,
    show_pods: bool,
    policy: Policy | None,
    scheduler_name: str,
    namespace: str | None,
    target: Target,
    output_format: str | None,
    **questions: Any,
) -> None:
    """Place the pods of manifest files, without changing anything.

    The nodes come from the files or, with --from-cluster, from the live cluster too. A workload that
    already runs is replaced. The exit status is 1 if a pod does not fit.
    """
    if not (files or from_cluster):
        raise click.UsageError("pass -f FILE, --from-cluster, or both")
    # Imported here, so that help and completion do not wait for NumPy.
    from scheduler.analysis.plan.questions import answer
    from scheduler.cli.commands.plan import text
    from scheduler.cli.commands.plan.asking import Flags, ask
    from scheduler.cli.commands.plan.result import Result
    from scheduler.cli.sources.inputs import Inputs
    from scheduler.cli.sources.loading import Needs, load

    flags = Flags(**questions)
    moves = bool(flags.drain or flags.lose_zone or flags.lose_any or flags.rollout)
    adds = bool(flags.add_nodes_like or flags.node_types)
    flags = flags._replace(pending=flags.pending or not (files or moves or autoscale))
    # Nearly all that is read lives to the end, so looking for cycles in it only costs time.
    gc.disable()
    try:
        inputs = Inputs(files, from_cluster=from_cluster, target=target, namespace=namespace)
        if not flags.node_types:
            inputs.require_nodes()
        if moves or autoscale or (adds and (from_cluster or inputs.of_kind("Node"))):
            inputs.leave_running()
        saved_pods_wait = bool(moves or autoscale) and not from_cluster
        loaded = load(inputs, policy, scheduler_name, Needs(adds, moves, saved_pods_wait, autoscale))
        gc.freeze()
    finally:
        gc.enable()
    asked = ask(flags, inputs, loaded)
    if not (moves or autoscale or flags.pending or inputs.makers() or inputs.left_running):
        output.warn("the files hold no pod, and no workload that makes pods")
    for warning in asked.warnings:
        output.warn(warning)
    result = Result.of(
        asked, answer(asked.question, loaded.snapshot, output.progress), loaded, inputs.not_counted
    )

    if output_format:
        output.data(result.as_data(), output_format)
    else:
        text.show(result, each_pod=show_pods or len(result.answer.placements) <= _FEW_PODS)
    if not result.answer.is_yes or (strict and result.not_counted):
        raise click.exceptions.Exit(1)
