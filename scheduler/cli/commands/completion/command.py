"""`loadline completion`: shell completion for `loadline`, and the hook that completes `kubectl loadline`."""

import sys

import click
from click import shell_completion

from scheduler.cli import output
from scheduler.cli.main import main

_VARIABLE = "_LOADLINE_COMPLETE"
_SHELLS = {
    "bash": shell_completion.BashComplete,
    "zsh": shell_completion.ZshComplete,
    "fish": shell_completion.FishComplete,
}
# The last line of an answer to kubectl says whether the shell should offer file names too.
_OFFER_FILES = ":0"
_OFFER_NO_FILES = ":4"


@click.command("completion")
@click.argument("shell", type=click.Choice(list(_SHELLS)))
def command(shell: str) -> None:
    """Print a shell's completion script.

    Load it with, for example: source <(loadline completion bash)
    """
    click.echo(_SHELLS[shell](main, {}, "loadline", _VARIABLE).source())


def complete_for_kubectl() -> None:
    """The program `kubectl_complete-loadline`. kubectl passes the words so far, the unfinished one last."""
    *words, unfinished = sys.argv[1:] or [""]
    items = shell_completion.ShellComplete(main, {}, "loadline", _VARIABLE).get_completions(words, unfinished)
    if any(item.type != "plain" for item in items):
        click.echo(_OFFER_FILES)
        return
    for item in items:
        click.echo("\t".join(output.clean(part) for part in (item.value, item.help) if part))
    click.echo(_OFFER_NO_FILES)
