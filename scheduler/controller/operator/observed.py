"""What the operator remembers of a custom resource, and what it may want to write to one."""

from typing import NamedTuple, Protocol

from scheduler.model.meta import Body


class Observed(NamedTuple):
    namespace: str
    name: str
    version: str
    status: Body
    # When this version was seen. It stands for "now" in a status, so equal causes give equal statuses.
    seen_at: str

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class StatusPatch(NamedTuple):
    target: Observed
    status: Body
    # Figures that follow every binding are written less often than a verdict.
    only_figures: bool


class Statuses(Protocol):
    """Knows what the status of one kind should be."""

    def observe(self, target: Observed, body: Body) -> bool:
        """Returns whether the object is one to keep."""

    def forget(self, key: str) -> None: ...

    def change(self, target: Observed) -> StatusPatch | None: ...
