"""The `loadline` command: finds a subcommand and turns a `UserError` into exit status 2."""

import importlib
import os
import signal
import sys
from typing import Any

import click

from scheduler.cli.output import clean
from scheduler.model.errors import UserError

COMMANDS = ("run", "demo", "explain", "plan", "nodes", "inspect", "ui", "completion")


class _Misuse(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    """Imports a command only when it is asked for, so that none pays for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"scheduler.cli.commands.{cmd_name}.command").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise _Misuse("\n".join(map(clean, str(error).split("\n")))) from error
        except BrokenPipeError:
            # Python flushes standard output once more on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(128 + signal.SIGPIPE)
        except KeyboardInterrupt:
            # click would exit with 1, which here means that a pod does not fit.
            ctx.exit(128 + signal.SIGINT)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kube-loadline")
def main() -> None:
    """Loadline, a resource-aware Kubernetes scheduler."""


def kubectl_plugin() -> None:
    main(prog_name="kubectl loadline")
