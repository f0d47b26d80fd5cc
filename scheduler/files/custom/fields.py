"""A place in a custom resource. Only what is read is checked, since its other fields are its project's."""

from typing import Any

from scheduler.files.checkers import (
    Checker,
    FieldError,
    Findings,
    Path,
    flag,
    integer,
    mapping,
    nearest,
    text,
)
from scheduler.files.checkers import list_of as _list_of
from scheduler.files.pod_schema import POD_TEMPLATE
from scheduler.model.meta import Body

# `replica` is a slip for `replicas`, and `minReplicas` is none.
_LIKENESS_OF_A_SLIP = 0.86
_COUNT = integer(0)
_ITEMS = _list_of(lambda item, path, findings: Field(item, path, findings))


class Field:
    def __init__(self, value: Any, path: Path, findings: Findings) -> None:
        self.value, self.path, self.findings = value, path, findings

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, name: str) -> "Field":
        fields = self.read(mapping, {})
        if name not in fields and (slip := nearest(name, fields, _LIKENESS_OF_A_SLIP)):
            raise FieldError((self.path, slip), f"unknown field. Did you mean {name}?")
        self.findings.unread.discard((self.path, name))
        return Field(fields.get(name), (self.path, name), self.findings)

    def read(self, checker: Checker, default: Any = None) -> Any:
        return default if self.value is None else checker(self.value, self.path, self.findings)

    def needed(self) -> "Field":
        if not self.value:
            raise FieldError(self.path, "is missing or empty. If it is there, check its indentation")
        return self

    def each(self) -> list["Field"]:
        return list(self.read(_ITEMS, ()))

    def count(self, default: int) -> int:
        return int(self.read(_COUNT, default))

    def text(self, default: str = "") -> str:
        return self.read(text) or default

    def is_true(self) -> bool:
        return bool(self.read(flag))

    def template(self) -> Body:
        template: Body = self.needed().read(POD_TEMPLATE)
        return template
