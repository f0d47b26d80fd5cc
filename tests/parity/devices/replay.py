"""Puts a recording's pods to Loadline's engine, which then follows kube-scheduler."""

from typing import NamedTuple

from tests.parity.devices.comparison import differences
from tests.parity.devices.known_differences import explain
from tests.parity.devices.random_demand import IMPLICIT
from tests.parity.devices.random_supply import PADDING
from tests.parity.devices.recording import Step
from tests.parity.subject import Subject, key_of


class Decision(NamedTuple):
    seed: int
    step: Step
    differences: list[tuple[str, str]]
    explanation: list[str] | None
    objects: list[dict]
    """The cluster at that moment."""

    @property
    def pod(self):
        return self.step.pod


def replay(recording, only=None):
    """With `only`, the other pods are just followed."""
    subject = Subject(recording.seed)
    for each in recording.objects:
        subject.observe(_with_little_padding(each) if each["kind"] == "ResourceSlice" else each)
    for step in recording.steps:
        key = key_of(step.pod)
        if not recording.is_gated:
            _add_timestamps(step)
        for each in (*step.claims, step.pod):
            subject.observe(each)
        is_wanted = only is None or step.pod["metadata"]["name"] in only
        if is_wanted and _is_about_devices(subject, step):
            found = differences(subject, step)
            explanation = explain(subject, step) if found else None
            yield Decision(recording.seed, step, found, explanation, list(subject.objects.values()))
        for each in step.after:
            # A pod that awaits a binding condition stays assumed, and takes its room like a bound one.
            subject.observe(
                each | {"spec": each["spec"] | {"nodeName": step.node}} if each["kind"] == "Pod" else each
            )
        if not step.stays:
            subject.remove(key)
        for each in step.cleared:
            subject.observe(each)


def _is_about_devices(subject, step):
    classes = (each for (kind, _), each in subject.objects.items() if kind == "DeviceClass")
    supplied = {each["spec"].get("extendedResourceName") for each in classes}
    spec = step.pod["spec"]
    return bool(step.claims) or any(
        amount != "0" and (resource in supplied or resource.startswith(IMPLICIT))
        for container in spec["containers"] + spec.get("initContainers", [])
        for resource, amount in container["resources"].get("requests", {}).items()
    )


def _add_timestamps(step):
    """Loadline has no gates. An API server without the one for binding conditions drops that field."""
    for each in step.after:
        if "allocation" in each["status"]:
            each["status"]["allocation"].setdefault("allocationTimestamp", "2020-01-01T00:00:00Z")


def _with_little_padding(written):
    """One such device is as good as many, and far quicker."""
    devices = written["spec"]["devices"]
    last = sum(each["name"].startswith(PADDING) for each in devices or ()) - 1
    return written | {"spec": written["spec"] | {"devices": devices[last:]}} if last > 0 else written
