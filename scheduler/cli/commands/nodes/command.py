"""`loadline nodes`: how full is each node?"""

from typing import Any

import click

from scheduler.cli import options


@click.command("nodes")
@click.argument("names", nargs=-1, metavar="[NODE]...", shell_complete=options.names_of("Node"))
@click.option("--at-risk", is_flag=True, help="Show only the nodes whose memory limits exceed allocatable.")
@options.files
@options.from_cluster
@options.deciding
@options.namespace
@options.cluster
@options.output_format
def command(**flags: Any) -> None:
    """Show requests and limits against allocatable, for every resource.

    The nodes and pods come from the live cluster or, with -f, from files. Under a policy, it also lists
    the pods that the policy would refuse today.
    """
    # Imported late, so that `loadline --help` is quick.
    from scheduler.cli.commands.nodes.report import report

    report(**flags)
