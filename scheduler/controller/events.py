"""Events, as kube-scheduler writes them."""

import socket
import time
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from scheduler.kube.resources import PODS, SCHEDULING_POLICIES
from scheduler.model.meta import Meta
from scheduler.model.record import PodRecord

_MAX_NOTE_BYTES = 1024
_HOSTNAME = socket.gethostname()


class Event(NamedTuple):
    regarding: PodRecord | Meta
    """A pod, or the SchedulingPolicy."""
    type: str
    reason: str
    action: str
    note: str
    nanoseconds: int
    related: PodRecord | None = None

    @property
    def namespace(self) -> str:
        return self.regarding.namespace or "default"

    def encode(self, reporter: str) -> bytes:
        """Always the same name, so that a repeat after a lost reply is a conflict and not a second event."""
        when = datetime.fromtimestamp(self.nanoseconds / 1e9, UTC)
        return msgspec.json.encode(
            {
                "apiVersion": "events.k8s.io/v1",
                "kind": "Event",
                "metadata": {"name": f"{self.regarding.name[:230].rstrip('.-')}.{self.nanoseconds:x}"},
                "eventTime": when.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
                "reportingController": reporter,
                "reportingInstance": f"{reporter}-{_HOSTNAME}"[:128],
                "type": self.type,
                "reason": self.reason,
                "action": self.action,
                "note": self.note.encode()[:_MAX_NOTE_BYTES].decode(errors="ignore"),
                "regarding": _reference(self.regarding),
                "related": _reference(self.related) if self.related else None,
            }
        )


def scheduled(pod: PodRecord, node: str) -> Event:
    return Event(
        pod, "Normal", "Scheduled", "Binding", f"Successfully assigned {pod.key} to {node}", time.time_ns()
    )


def failed_scheduling(pod: PodRecord, message: str) -> Event:
    return Event(pod, "Warning", "FailedScheduling", "Scheduling", message, time.time_ns())


def preempted(victim: PodRecord, preemptor: PodRecord, node: str) -> Event:
    note = f"Preempted by pod {preemptor.uid} on node {node}"
    return Event(victim, "Normal", "Preempted", "Preempting", note, time.time_ns(), preemptor)


def policy_rejected(policy: Meta, message: str) -> Event:
    return Event(policy, "Warning", "PolicyRejected", "Validating", message, time.time_ns())


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _reference(obj: PodRecord | Meta) -> dict[str, str]:
    resource = PODS if isinstance(obj, PodRecord) else SCHEDULING_POLICIES
    reference = {"apiVersion": resource.api_version, "kind": resource.kind, "name": obj.name, "uid": obj.uid}
    return reference | {"namespace": obj.namespace} if obj.namespace else reference
