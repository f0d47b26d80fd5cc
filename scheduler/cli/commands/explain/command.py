"""`loadline explain`: why is this pod pending, or where would it go?"""

import click
import msgspec

from scheduler.cli import options, output
from scheduler.cli.sources.inputs import Inputs
from scheduler.files.documents import Source
from scheduler.kube.connection.target import Target
from scheduler.model.policy import Policy


@click.command("explain")
@options.pod
@options.files
@click.option(
    "--from-cluster", is_flag=True, help="Use the live cluster even though the files hold nodes of their own."
)
@click.option("--all-nodes", is_flag=True, help="List every node, and not only groups and leaders.")
@options.deciding
@options.namespace
@options.cluster
@options.output_format
def command(
    pod: str | None,
    files: tuple[Source, ...],
    from_cluster: bool,
    all_nodes: bool,
    policy: Policy | None,
    scheduler_name: str,
    namespace: str | None,
    target: Target,
    output_format: str | None,
) -> None:
    """Say why a pod is pending, and what would make it fit.

    POD is NAME or NAMESPACE/NAME, of any scheduler, or a workload such as deploy/web. For a pod that fits,
    the leading nodes' scores are shown.

    With -f, it explains the first pod of each workload in the files, or of the one that POD names. The nodes
    are those in the files or, if they hold none, the cluster's.

    Nothing is changed. The exit status is 1 if a pod would have to wait.
    """
    if not (pod or files):
        raise click.UsageError("name a pod, or pass -f FILE")
    # Imported here so that --help and completion do not wait for NumPy.
    from scheduler.analysis.explain.explanation import Outcome, explain
    from scheduler.cli.commands.explain import subjects, text
    from scheduler.cli.sources.loading import load

    inputs = Inputs(files, from_cluster=from_cluster or None, target=target, namespace=namespace)
    if pod and not subjects.names_a_workload(pod):
        inputs.leave_running()
    loaded = load(inputs, policy, scheduler_name)
    engine, wanted = loaded.queued()
    waits = False
    for position, subject in enumerate(
        subjects.chosen(inputs, loaded, engine.cluster.pods, wanted, pod, only_one=bool(output_format))
    ):
        with output.progress("Trying the nodes"):
            told = explain(engine, subject.pod, [*subject.caveats, *loaded.caveats])
        told.notes += subject.notes
        waits |= told.outcome in (Outcome.WAITS, Outcome.GATED)
        if output_format:
            output.data(
                msgspec.to_builtins(told) | {"notCounted": [each._asdict() for each in inputs.not_counted]},
                output_format,
            )
        else:
            if position:
                click.echo("\n---\n")
            text.show(told, all_nodes=all_nodes)
    if not output_format:
        output.not_counted(inputs.not_counted)
    if waits:
        raise click.exceptions.Exit(1)
