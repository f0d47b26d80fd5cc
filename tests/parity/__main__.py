"""`make parity`: many random decisions, compared with the real kube-scheduler's."""

import itertools
import json
from contextlib import closing
from pathlib import Path

import click

from scheduler.sandbox.control_plane import ControlPlane
from tests.parity.findings import Findings, describe
from tests.parity.trial import Laboratory
from tests.support.cluster import Cluster

_DECISIONS_PER_CLUSTER = 125


@click.command(context_settings={"show_default": True})
@click.option("--count", type=click.IntRange(min=1), default=10_000, help="Decisions to compare.")
@click.option(
    "--seed", default=0, help=f"Of the first cluster. Each takes {_DECISIONS_PER_CLUSTER} decisions."
)
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder in which to write the cluster of each disagreement.",
)
def main(count, seed, save):
    """Exits with status 1 if a disagreement is not one of the known differences."""
    findings = Findings()
    with ControlPlane() as plane, closing(Cluster(plane)) as api:
        laboratory = Laboratory(api)
        for each, done in zip(itertools.count(seed), range(0, count, _DECISIONS_PER_CLUSTER)):
            for decision in laboratory.decisions(each, min(_DECISIONS_PER_CLUSTER, count - done)):
                if not findings.add(decision):
                    click.echo(describe(decision))
                    if save:
                        _save(decision, save)
            click.echo(
                f"seed {each}: {findings.decisions} decisions, {len(findings.unexplained)} unexplained"
            )
    click.echo(findings.report())
    raise SystemExit(bool(findings.unexplained))


def _save(decision, folder):
    folder.mkdir(parents=True, exist_ok=True)
    document = {"apiVersion": "v1", "kind": "List", "items": decision.objects}
    (folder / f"{decision.seed}-{decision.pod['metadata']['name']}.json").write_text(json.dumps(document))


main()
