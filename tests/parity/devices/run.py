"""The part of `make parity` that is about devices."""

import itertools
from contextlib import closing

import click
from msgspec.structs import replace

from scheduler.sandbox.control_plane import ControlPlane
from tests.parity.devices import planted
from tests.parity.devices.findings import DeviceFindings
from tests.parity.devices.recording import DECISIONS_PER_CLUSTER, record
from tests.parity.devices.replay import replay
from tests.support.cluster import Cluster
from tests.support.devices import APISERVER_FLAGS
from tests.support.wipe import Wiper


def recordings_from(first_seed):
    with ControlPlane(apiserver_flags=APISERVER_FLAGS) as plane, closing(Cluster(plane)) as api:
        wiper = Wiper(plane)
        for seed in itertools.count(first_seed):
            wiper.wipe()
            yield record(api, seed, DECISIONS_PER_CLUSTER)


def compare(recordings, count, on_unexplained):
    """Returns the findings, and each recording with the names of the pods that were agreed on."""
    findings, judged = DeviceFindings(), []
    for recording in recordings:
        judged.append((recording, agreed := set()))
        for decision in replay(recording):
            if not findings.add(decision):
                on_unexplained(decision)
            elif not decision.differences:
                agreed.add(decision.pod["metadata"]["name"])
        unexplained = len(findings.unexplained)
        click.echo(
            f"seed {recording.seed}, devices: {findings.decisions} decisions, {unexplained} unexplained"
        )
        if findings.decisions >= count:
            break
    return findings, judged


def plant_faults(judged):
    """For each fault that is caught, a short recording that shows it."""
    witnesses = {}
    for fault in planted.FAULTS:
        if found := planted.first_to_catch(fault, judged):
            witnesses[fault] = _shortened(fault, *found)
        click.echo(f"{'caught' if found else 'MISSED'}: {fault}")
    return witnesses


def _shortened(fault, recording, step):
    """To that one decision, unless the fault lies in what is remembered from earlier ones."""
    objects = next(replay(recording, {step.pod["metadata"]["name"]})).objects
    needed = [each for each in objects if each["kind"] != "ResourceClaim" or "allocation" in each["status"]]
    alone = replace(recording, objects=needed, steps=[step])
    if planted.first_to_catch(fault, [(alone, None)]):
        return alone
    return replace(recording, steps=recording.steps[: recording.steps.index(step) + 1])
