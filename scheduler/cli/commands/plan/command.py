"""`loadline plan`: will these pods fit, and where?"""

import gc

import click

from scheduler.cli import options, output
from scheduler.kube.connection.target import Target
from scheduler.model.errors import UserError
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
    target: Target,
    output_format: str | None,
) -> None:
    """Place the pods of manifest files, without changing anything.

    The nodes come from the files or, with --from-cluster, from the live cluster too. A workload that
    already runs is replaced. The exit status is 1 if a pod does not fit.
    """
    if not (files or from_cluster):
        raise click.UsageError("pass -f FILE, --from-cluster, or both")
    # Imported here, so that help and completion do not wait for NumPy.
    from scheduler.cli.commands.plan import report
    from scheduler.cli.commands.plan.questions import Question, answer
    from scheduler.cli.sources.inputs import Inputs
    from scheduler.cli.sources.loading import load_snapshot

    # Nearly all that is read lives to the end, so looking for cycles in it only costs time.
    gc.disable()
    try:
        inputs = Inputs(files, from_cluster=from_cluster, target=target, namespace=namespace)
        if not (from_cluster or inputs.of_kind("Node")):
            raise UserError("the files hold no Node. Add some, or pass --from-cluster")
        if drain or lose_zone or add_nodes_like:
            inputs.leave_running()
        snapshot = load_snapshot(inputs, policy, scheduler_name, adds_nodes=add_nodes_like is not None)
        gc.freeze()
    finally:
        gc.enable()
    question = Question(pending or not (files or drain or lose_zone), drain, lose_zone, add_nodes_like)
    placements, added = answer(question, inputs, snapshot)

    if output_format:
        output.data(report.as_data(placements, added, snapshot.caveats), output_format)
    else:
        report.show(placements, added, snapshot.caveats, each_pod=show_pods or len(placements) <= _FEW_PODS)
    if any(each.node is None for each in placements):
        raise click.exceptions.Exit(1)
