"""`loadline ui`: a live, read-only page."""

from typing import Any

import click

from scheduler.cli import options
from scheduler.cli.flag_types import HostAndPort


@click.command("ui")
@click.option(
    "--listen",
    type=HostAndPort(),
    default="127.0.0.1:8889",
    show_default=True,
    help="Where to serve the page: a loopback address and a port.",
)
@click.option(
    "-n",
    "--namespace",
    metavar="NAME",
    shell_complete=options.names_of("Namespace"),
    help="List only this namespace's pods and gangs. Default: every namespace's.",
)
@click.option("--browser/--no-browser", default=True, help="Whether to open the page in your browser.")
@options.deciding
@options.cluster
def command(**flags: Any) -> None:
    """Serve a live map of the nodes, and the reasons that pods wait, to a browser on this machine.

    It prints a link that holds a secret, and shows nothing without it. It only reads from the cluster, and
    runs until it is interrupted.
    """
    # Imported late, so that `loadline --help` is quick.
    from scheduler.cli.commands.ui.serving import serve

    serve(**flags)
