"""A part is some pods that share a template. A built-in workload is one part, and a custom one many."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from scheduler.model.meta import Body

# The most that Kubernetes supports in one cluster.
MAX_PODS = 150_000


class Part(NamedTuple):
    kind: str
    """The built-in kind whose controller would make the same pods."""
    name: str
    settings: Body
    """That kind's spec."""
    pods: int
    bounds: Mapping[str, int | None] = {}
    """The `min` and `max` pods of a part that scales itself. None where there is no bound."""


def like(kind: str, name: str, pods: int, template: Body, labels: dict[str, str], **settings: Any) -> Part:
    """`labels` are those that its own controller adds."""
    metadata = template.get("metadata", {})
    template = template | {"metadata": metadata | {"labels": metadata.get("labels", {}) | labels}}
    return Part(kind, name, {"template": template, "selector": {"matchLabels": labels}} | settings, pods)


def bare_pods(name: str, pods: int, template: Body, labels: dict[str, str]) -> Part:
    return like("Job", name, pods, template, labels, manualSelector=True)


def at_once(job: Body, succeeded: int = 0) -> int:
    """How many pods of a Job run at one time."""
    parallelism = job.get("parallelism", 1)
    return max(0, int(min(parallelism, job.get("completions", parallelism + succeeded) - succeeded)))


def has_ended(status: object) -> bool:
    """Of a Job, or of a custom kind of job."""
    match status:
        case {"conditions": list(conditions)} if any(map(_ends_job, conditions)):
            return True
        case {"state": {"phase": "Completed" | "Failed" | "Terminated" | "Aborted"}}:
            return True
    return False


def _ends_job(condition: object) -> bool:
    match condition:
        case {"type": "Complete" | "Completed" | "Succeeded" | "Failed", "status": "True"}:
            return True
    return False
