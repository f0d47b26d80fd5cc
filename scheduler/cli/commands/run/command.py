"""`loadline run`."""

from collections.abc import Callable
from typing import Any

import click

from scheduler.cli import options
from scheduler.cli.flag_types import Duration, HostAndPort, ObjectName

_Command = Callable[..., Any]


def _duration(flag: str, default: str, help: str) -> Callable[[_Command], _Command]:
    return click.option(flag, type=Duration(), default=default, show_default=True, help=help)


def _file(flag: str, help: str) -> Callable[[_Command], _Command]:
    return click.option(flag, type=click.Path(readable=False), metavar="FILE", help=help)


@click.command("run")
@options.cluster
@options.deciding
@click.option(
    "--listen",
    type=HostAndPort(),
    default="127.0.0.1:8888",
    show_default=True,
    help="Where to serve probes, metrics and the extender.",
)
@click.option(
    "--admission-listen",
    type=HostAndPort(),
    help="Where to serve the guard, which ends the race with other schedulers. Default: off.",
)
@click.option("--leader-elect", is_flag=True, help="Schedule only while holding a Lease.")
@click.option(
    "--leader-elect-namespace",
    type=ObjectName(),
    metavar="NAME",
    help="The Lease's namespace. Default: the context's.",
)
@click.option(
    "--leader-elect-resource-name",
    type=ObjectName(),
    metavar="NAME",
    help="The Lease's name. Default: the scheduler's.",
)
@_duration("--leader-elect-lease-duration", "15s", "How long a standby waits for a renewal.")
@_duration("--leader-elect-renew-deadline", "10s", "How long a leader goes on without a renewal.")
@_duration("--leader-elect-retry-period", "2s", "The time between calls to the Lease.")
@click.option(
    "--advertise-address",
    type=HostAndPort(),
    help="Where standbys reach this replica when it leads. Default: --listen.",
)
@click.option("--extender-bind", is_flag=True, help="Serve /bind, and so bind kube-scheduler's pods too.")
@click.option(
    "--extender-allow-anonymous", is_flag=True, help="Let anyone who can reach --listen call the extender."
)
@_file("--tls-cert-file", "Serve HTTPS with this certificate chain. It is read again when it changes.")
@_file("--tls-private-key-file", "The key of --tls-cert-file.")
@_file("--client-ca-file", "Take extender calls only with a client certificate from these authorities.")
@click.option("--client-name", metavar="CN", help="The common name that the client certificate must have.")
@click.option(
    "--kube-api-qps",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="The most API calls a second, the Lease's aside. Default: no limit.",
)
@_duration("--watch-timeout", "30s", "How long a watch may stay silent before it is made anew.")
@_duration("--audit-period", "30m", "How often the cache is checked against a fresh list.")
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option(
    "--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info", show_default=True
)
def command(**flags: Any) -> None:
    """Schedule the pods that name this scheduler, and serve kube-scheduler as an extender."""
    # Imported late, so that `loadline --help` is quick.
    from scheduler.cli.commands.run.running import RunFlags, run

    run(RunFlags(**flags))
