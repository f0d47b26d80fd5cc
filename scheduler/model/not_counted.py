"""Something that could change an answer, and that the answer leaves out."""

from typing import NamedTuple


class NotCounted(NamedTuple):
    kind: str
    namespace: str
    name: str
    """Empty for all the objects of the kind."""
    why: str

    def __str__(self) -> str:
        key = f"{self.namespace}/{self.name}" if self.namespace else self.name
        return f"{self.kind} {key}: {self.why}" if key else f"Every {self.kind}: {self.why}"
