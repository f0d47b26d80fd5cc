"""`python -m tests.bench`, which `make bench` runs. docs/development.md says how each figure is measured."""

import os
import sys
import time
import traceback

import click

from scheduler.sandbox.binaries import kubernetes_version
from scheduler.sandbox.workspace import Workspace
from tests.bench.contenders import PROGRAMS
from tests.bench.runner import Runner
from tests.bench.scenarios import SCENARIOS
from tests.support.loadline import LOADLINE


@click.command(context_settings={"show_default": True})
@click.argument("scenarios", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--runs", default=3, type=click.IntRange(1), help="Runs behind each median.")
@click.option(
    "--peer-runs",
    default=1,
    type=click.IntRange(1),
    help="Runs of the slow measurements: kube-scheduler (but not in latency), extender and scale.",
)
@click.option("--scale", default=1.0, type=click.FloatRange(0, min_open=True), help="Multiplies every size.")
@click.option(
    "--only", multiple=True, type=click.Choice(PROGRAMS), help="Measure just this contender. Repeatable."
)
@click.option("--profile", type=click.Path(), help="Write a cProfile of Loadline's last run to this file.")
def main(scenarios, runs, peer_runs, scale, only, profile):
    """Measures Loadline beside kube-scheduler, one after the other, each on a fresh sandbox.

    The exit status is 1 if a run failed or bound wrongly. A missed bar is only reported.
    """
    command = (LOADLINE[0], "-m", "cProfile", "-o", profile, *LOADLINE[1:]) if profile else LOADLINE
    print(f"Kubernetes {kubernetes_version()}, {len(os.sched_getaffinity(0))} cores, scale {scale:g}")
    failed = []
    with Workspace() as workspace:
        run = Runner(
            workspace.folder,
            scale=scale,
            runs=runs,
            peer_runs=peer_runs,
            programs=only or PROGRAMS,
            command=command,
        )
        for name in scenarios or SCENARIOS:
            print(f"\n{name}: {SCENARIOS[name].__doc__}", flush=True)
            began = time.monotonic()
            try:
                SCENARIOS[name](run)
            # The scenarios after it are still worth their figures.
            except Exception:
                traceback.print_exc()
                failed.append(name)
            print(f"  took {time.monotonic() - began:.0f} s", flush=True)
    print(f"\nBars missed: {len(run.missed)}", *run.missed, sep="\n  ")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
