"""The options that several commands share. Each is a decorator, and names its parameter as it is named."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import click

from scheduler.cli.flag_types import ObjectName
from scheduler.files.unrendered import Kustomization
from scheduler.kube.connection.target import Target
from scheduler.model.errors import UserError
from scheduler.model.policy import Policy

_Command = TypeVar("_Command", bound=Callable[..., Any])


def _read_policy(ctx: click.Context, param: click.Parameter, path: str | None) -> Policy | None:
    if path is None or ctx.resilient_parsing:
        return None
    from scheduler.cli.sources.policy_file import read_policy

    return read_policy(path)


def names_of(kind: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """A `shell_complete` that offers the cluster's objects, or nothing if it cannot be reached."""

    def complete(ctx: click.Context, param: click.Parameter, unfinished: str) -> list[str]:
        from scheduler.cli.sources.live import LiveCluster

        try:
            live = LiveCluster(
                Target(**{name: ctx.params[name] for name in Target._fields if ctx.params.get(name)})
            )
            names = live.names(kind, ctx.params.get("namespace") or live.namespace)
        except UserError:
            return []
        return [name for name in names if name.startswith(unfinished)]

    return complete


pod = click.argument("pod", required=False, shell_complete=names_of("Pod"))
_TARGET = (
    click.option(
        "--kubeconfig",
        type=click.Path(readable=False),
        metavar="FILE",
        help="The kubeconfig to use. Default: $KUBECONFIG, ~/.kube/config, or the pod's service account.",
    ),
    click.option("--context", metavar="NAME", help="The kubeconfig context to use."),
    click.option("--as", "as_user", metavar="USER", help="The user to impersonate."),
    click.option(
        "--as-group",
        "as_groups",
        multiple=True,
        metavar="GROUP",
        help="A group to impersonate. May be repeated.",
    ),
    click.option("--as-uid", metavar="UID", help="The UID to impersonate."),
)
namespace = click.option(
    "-n",
    "--namespace",
    metavar="NAME",
    shell_complete=names_of("Namespace"),
    help="The namespace of POD, and of objects that name none. Default: the context's, or `default`.",
)
policy = click.option(
    "--policy",
    type=click.Path(readable=False),
    metavar="FILE",
    callback=_read_policy,
    help="A SchedulingPolicy to use in place of the cluster's.",
)
scheduler_name = click.option(
    "--scheduler-name",
    type=ObjectName(),
    default="loadline",
    show_default=True,
    metavar="NAME",
    help="The scheduler's name, which is also the name of its SchedulingPolicy.",
)
_FILES = click.option(
    "-f",
    "--filename",
    "files",
    multiple=True,
    type=click.Path(allow_dash=True, readable=False),
    metavar="FILE",
    help="A YAML or JSON file, a folder of them, or - for standard input. May be repeated.",
)
_KUSTOMIZATIONS = click.option(
    "-k",
    "--kustomize",
    "kustomizations",
    multiple=True,
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    help="A kustomization, which kubectl or kustomize renders. May be repeated.",
)
from_cluster = click.option(
    "--from-cluster", is_flag=True, help="Start from the live cluster's nodes, pods and policy."
)
output_format = click.option(
    "-o", "--output", "output_format", type=click.Choice(["json", "yaml"]), help="Print data, not text."
)


def files(command: Callable[..., Any]) -> Callable[..., Any]:
    """-f and -k, which arrive as one `files`."""

    @functools.wraps(command)
    def with_sources(files: tuple[str, ...], kustomizations: tuple[str, ...], **flags: Any) -> Any:
        return command(files=(*files, *map(Kustomization, kustomizations)), **flags)

    return _FILES(_KUSTOMIZATIONS(with_sources))


def cluster(command: Callable[..., Any]) -> Callable[..., Any]:
    """--kubeconfig, --context and the three --as flags, which arrive as one `target`."""

    @functools.wraps(command)
    def with_target(**flags: Any) -> Any:
        target = Target(*map(flags.pop, Target._fields))
        return command(target=target, **flags)

    return functools.reduce(lambda inner, option: option(inner), reversed(_TARGET), with_target)


def deciding(command: _Command) -> _Command:
    """--policy, which arrives as a `Policy` or None, and --scheduler-name."""
    return policy(scheduler_name(command))
