"""Keys that are set twice. As for kubectl the later value wins, unless the slip could change the answer."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from scheduler.files.checkers import Findings, Path, spell, steps
from scheduler.files.documents import Document
from scheduler.files.yaml_values import Repeat
from scheduler.model.errors import UserError

_SELECTED_BY_LABELS = ("Pod", "Node", "Namespace", "PersistentVolume")
_ANNOTATIONS_READ = ("kubernetes.io/", "loadline.dev/", "helm.sh/hook", "exclusive-topology")


class Repeats:
    """Those of one document."""

    def __init__(self, document: Document) -> None:
        self._file = document.file
        self._by_mapping: dict[int, list[Repeat]] = {}
        for each in document.repeats:
            self._by_mapping.setdefault(id(each.mapping), []).append(each)

    def refuse(self, value: Any, matters: Callable[[Path], bool]) -> None:
        for path, repeat in self._within(value, None):
            if repeat.differs and not repeat.merged and matters(path):
                raise UserError(
                    f"{self._file}:{repeat.line}: the key {repeat.key[:100]!r} is repeated with another "
                    "value. Was indentation lost, or the --- between two objects?"
                )

    def warnings(self, value: Any) -> Iterator[str]:
        for path, repeat in self._within(value, None):
            what = "is replaced by the << after it" if repeat.merged else "is repeated, and the last one wins"
            yield f"{self._file}:{repeat.line}: {spell(path)}: {what}, as for kubectl"

    def _within(self, value: Any, path: Path) -> Iterator[tuple[Path, Repeat]]:
        if self._by_mapping and isinstance(value, dict | list):
            yield from (((path, each.key), each) for each in self._by_mapping.get(id(value), ()))
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self._within(item, (path, key))


def hides_an_object(path: Path) -> bool:
    return steps(path) in (["kind"], ["apiVersion"], ["items"])


def is_read(kind: str, findings: Findings, path: Path) -> bool:
    """Whether an answer may depend on this field of an object that was checked."""
    names: Sequence[str | int] = steps(path)
    if "annotations" in names[-2:-1]:
        return any(part in str(names[-1]) for part in _ANNOTATIONS_READ)
    if names[:2] == ["metadata", "labels"]:
        return kind in _SELECTED_BY_LABELS
    if "env" in names or names[-1] == "image":
        return False
    while path is not None and path not in findings.unread:
        path = path[0]
    return path is None
