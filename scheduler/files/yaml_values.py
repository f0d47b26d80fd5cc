"""Builds JSON's kinds of value from libyaml's events, within limits.

PyYAML's own composer recurses in C, so deep nesting would crash the process, and it lets a repeated
key overwrite the first in silence. Working from events avoids both, and is several times as fast.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from scheduler.files import scalars

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"

_TAG = "tag:yaml.org,2002:"
_TYPED = {
    _TAG + "null": (type(None),),
    _TAG + "bool": (bool,),
    _TAG + "int": (int,),
    _TAG + "float": (float, int),
}
_MERGE = "<<"
_RENDER_IT = "Is this a {{ template }} yet to be rendered? For a chart, pipe `helm template` to -f -"


class Unreadable(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line, self.problem = line, problem


class Repeat(NamedTuple):
    """A key whose earlier value was overwritten."""

    mapping: dict[str, Any]
    key: str
    line: int
    differs: bool
    merged: bool
    """By a `<<`."""


def read_yaml(content: bytes) -> Iterator[tuple[int, Any, list[Repeat]]]:
    """The first line, value and repeats of each document. No error quotes a value, which may be a secret."""
    try:
        yield from _Builder(content).documents()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
        problem = " ".join(filter(None, [error.problem, error.context]))
        is_template = any(b"{{" in each for each in content.split(b"\n", line)[max(0, line - 2) : line])
        advice = _RENDER_IT if is_template else "Check the indentation, tabs and quotes"
        raise Unreadable(line, f"not valid YAML at column {column}: {problem}. {advice}") from error
    except yaml.reader.ReaderError as error:
        raise Unreadable(
            content.count(b"\n", 0, error.position) + 1,
            f"not UTF-8 text, nor UTF-16 with a byte-order mark: {error.reason}",
        ) from error


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Builder:
    def __init__(self, content: bytes) -> None:
        self._loader: Any = yaml.CSafeLoader(content)
        self._next = self._loader.get_event
        self._repeats: list[Repeat] = []
        # For each anchor: its value, how many values that holds, and how many levels.
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._count = self._aliased = self._deepest = 0

    def documents(self) -> Iterator[tuple[int, Any, list[Repeat]]]:
        while (event := self._next()) is not None:
            if isinstance(event, yaml.NodeEvent):
                self._anchors, self._repeats = {}, []
                yield _line(event), self._value(event, 0), self._repeats

    def _value(self, event: Any, depth: int) -> Any:
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.anchor is None:
            return self._build(event, depth)
        count, deepest, self._deepest = self._count, self._deepest, depth
        value = self._build(event, depth)
        self._anchors[event.anchor] = (value, self._count - count, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise Unreadable(
                _line(event), "an alias has no finished anchor before it. Quote text that starts with *"
            )
        value, count, levels = self._anchors[event.anchor]
        self._count += count
        self._aliased += count
        if self._aliased > MAX_ALIASED_VALUES:
            raise Unreadable(
                _line(event), f"aliases stand for more than the limit of {MAX_ALIASED_VALUES:,} values"
            )
        self._reach(event, depth + levels)
        return value

    def _reach(self, event: Any, depth: int) -> None:
        if depth > self._deepest:
            if depth > MAX_DEPTH:
                raise Unreadable(_line(event), TOO_DEEP)
            self._deepest = depth

    def _build(self, event: Any, depth: int) -> Any:
        self._count += 1
        if type(event) is yaml.ScalarEvent:
            return self._scalar(event)
        self._reach(event, depth + 1)
        if type(event) is yaml.MappingStartEvent:
            return self._mapping(depth + 1)
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, depth + 1))
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        only_merged: set[str] = set()
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key, value = self._key(event, depth), self._value(self._next(), depth)
            if key == _MERGE:
                self._merge(mapping, only_merged, value, _line(event))
                continue
            if key in only_merged:
                only_merged.remove(key)
            elif key in mapping:
                self._repeats.append(Repeat(mapping, key, _line(event), mapping[key] != value, merged=False))
            mapping[key] = value
        return mapping

    def _merge(self, mapping: dict[str, Any], only_merged: set[str], sources: Any, line: int) -> None:
        """As in kubectl, and against YAML's rule, it overwrites the keys that come before it."""
        merged: dict[str, Any] = {}
        for source in sources if isinstance(sources, list) else [sources]:
            if not isinstance(source, dict):
                raise Unreadable(line, "<< merges only mappings")
            merged = source | merged
        for key, value in merged.items():
            if mapping.get(key, value) != value:
                self._repeats.append(Repeat(mapping, key, line, differs=True, merged=True))
        only_merged.update(merged)
        mapping.update(merged)

    def _key(self, event: Any, depth: int) -> str:
        key = (
            self._scalar(event)
            if type(event) is yaml.ScalarEvent and not event.anchor
            else self._value(event, depth)
        )
        if type(key) is str:
            return key
        if key is None or isinstance(key, dict | list):
            raise Unreadable(
                _line(event), f"a key must be text. {'Put it in quotes' if key is None else _RENDER_IT}"
            )
        return scalars.as_key(key)

    def _scalar(self, event: Any) -> Any:
        if event.tag is None:
            return scalars.plain(event.value) if event.implicit[0] else event.value
        if event.tag not in _TYPED:
            return event.value
        if type(value := scalars.plain(event.value)) not in _TYPED[event.tag]:
            raise Unreadable(_line(event), f"cannot read a value as {event.tag.removeprefix(_TAG)}")
        return value
