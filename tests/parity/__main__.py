"""`make parity`: many random decisions, compared with the real kube-scheduler's."""

import itertools
import json
from contextlib import closing
from pathlib import Path

import click

from scheduler.sandbox.control_plane import ControlPlane
from tests.parity.devices import recording as recordings
from tests.parity.devices import run
from tests.parity.devices.planted import FAULTS
from tests.parity.findings import Findings, describe
from tests.parity.trial import Laboratory
from tests.support.cluster import Cluster

_DECISIONS_PER_CLUSTER = 125


@click.command(context_settings={"show_default": True})
@click.option("--count", type=click.IntRange(min=0), default=10_000, help="Decisions to compare.")
@click.option(
    "--seed", default=0, help=f"Of the first cluster. Each takes {_DECISIONS_PER_CLUSTER} decisions."
)
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder in which to write the cluster of each disagreement.",
)
@click.option(
    "--devices",
    type=click.IntRange(min=0),
    default=3000,
    help="Further decisions, about pods with claims or class-supplied resources.",
)
@click.option(
    "--recording",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file of kube-scheduler's decisions about devices: replayed if it exists, and else written.",
)
@click.option(
    "--plant", is_flag=True, help="Then plant each fault in the rules for devices, to see it caught."
)
@click.option(
    "--renew-sample", is_flag=True, help="The same, and keep the decisions that catch them for the tests."
)
def main(count, seed, save, devices, recording, plant, renew_sample):
    """Exits with status 1 if a disagreement is not one of the known differences, or a fault is missed."""

    def show(decision):
        click.echo(describe(decision))
        if save:
            _save(decision, save)

    all_findings, missed = [_compare(count, seed, show)] if count else [], False
    if devices:
        findings, judged = _compare_devices(devices, seed, recording, show)
        all_findings.append(findings)
        if plant or renew_sample:
            witnesses = run.plant_faults(judged)
            missed = witnesses.keys() != FAULTS.keys()
            if renew_sample:
                recordings.save(witnesses, recordings.SAMPLE)
    for findings in all_findings:
        click.echo(findings.report())
    raise SystemExit(missed or any(each.unexplained for each in all_findings))


def _compare(count, seed, show):
    findings = Findings()
    with ControlPlane() as plane, closing(Cluster(plane)) as api:
        laboratory = Laboratory(api)
        for each, done in zip(itertools.count(seed), range(0, count, _DECISIONS_PER_CLUSTER)):
            for decision in laboratory.decisions(each, min(_DECISIONS_PER_CLUSTER, count - done)):
                if not findings.add(decision):
                    show(decision)
            click.echo(
                f"seed {each}: {findings.decisions} decisions, {len(findings.unexplained)} unexplained"
            )
    return findings


def _compare_devices(count, seed, path, show):
    if path and path.exists():
        return run.compare(recordings.load(path), count, show)
    with closing(run.recordings_from(seed)) as fresh:
        findings, judged = run.compare(fresh, count, show)
    if path:
        recordings.save([each for each, _ in judged], path)
    return findings, judged


def _save(decision, folder):
    folder.mkdir(parents=True, exist_ok=True)
    document = {"apiVersion": "v1", "kind": "List", "items": decision.objects}
    (folder / f"{decision.seed}-{decision.pod['metadata']['name']}.json").write_text(json.dumps(document))


main()
