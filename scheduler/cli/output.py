"""Everything that commands print. Results go to standard output; notes and progress to standard error.

Text from a cluster or a file may hold anything, so it passes through `clean` on its way to a terminal.
"""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click
import yaml

from scheduler.model import quantity
from scheduler.model.not_counted import NotCounted

_MOST_LISTED = 20


def clean(text: str) -> str:
    """One line that cannot steer a terminal: control and direction characters are written as escapes."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def line(text: str = "", *, colour: str | None = None, bold: bool = False, err: bool = False) -> None:
    """Colour is dropped in a pipe and under NO_COLOR."""
    text = clean(text)
    if (colour or bold) and not os.environ.get("NO_COLOR"):
        text = click.style(text, fg=colour, bold=bold or None)
    click.echo(text, err=err)


def warn(text: str) -> None:
    line(f"Warning: {text}", colour="yellow", err=True)


def note(text: str) -> None:
    line(text, err=True)


def caveats(texts: Iterable[str]) -> None:
    """They are part of the result, and so go to standard output."""
    for text in texts:
        line(text, colour="yellow")


def not_counted(left_out: Sequence[NotCounted]) -> None:
    if left_out:
        line("Not counted, though it could change the answer:", colour="yellow")
    caveats(f"  {each}" for each in left_out[:_MOST_LISTED])
    if len(left_out) > _MOST_LISTED:
        line(f"  and {len(left_out) - _MOST_LISTED:,} more, which -o json lists", colour="yellow")


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], *, indent: str = "") -> None:
    """Columns as kubectl prints them: never wrapped or cut, so that grep and awk work."""
    cells = [list(headers), *([clean(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    heading, *body = (indent + "   ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    line(heading, bold=True)
    if body:
        click.echo("\n".join(body))


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def data(value: Any, output_format: str) -> None:
    """Plain dicts and lists as `-o json` or `-o yaml`. Both escape everything outside printable ASCII."""
    if output_format == "json":
        click.echo(json.dumps(value, indent=2))
    else:
        click.echo(yaml.dump(value, Dumper=_Dumper, sort_keys=False), nl=False)


def amounts(resources: dict[str, int]) -> str:
    """Exact, as in a manifest, such as `cpu 500m, memory 1Gi`."""
    listed = (f"{name} {quantity.to_quantity(name, value)}" for name, value in resources.items())
    return ", ".join(listed) or "none"


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes the number of steps just done. Shows nothing unless on a terminal."""
    if not sys.stderr.isatty():
        yield lambda steps: None
        return
    # Imported here because it costs a pipe 50 ms for nothing.
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    counter = [] if total is None else [MofNCompleteColumn()]
    columns = [TextColumn("{task.description}", markup=False), BarColumn(), *counter, TimeElapsedColumn()]
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(clean(description), total=total)
        yield lambda steps: bar.advance(task, steps)
