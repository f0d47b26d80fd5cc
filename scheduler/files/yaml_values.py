"""Builds JSON's kinds of value from libyaml's events, within limits.

PyYAML's own composer recurses in C, so deep nesting would crash the process, and it lets a repeated
key overwrite the first. Working from events avoids both, and is several times as fast.
"""

from collections.abc import Iterator
from typing import Any

import yaml
from cachetools import LRUCache

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"

_TAG = "tag:yaml.org,2002:"
# Dates stay text, as they do for kubectl.
_TYPED = {_TAG + name for name in ("null", "bool", "int", "float")}
_MAY_BE_TYPED = frozenset(yaml.CSafeLoader.yaml_implicit_resolvers)
_MERGE = "<<"


class Unreadable(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line, self.problem = line, problem


def read_yaml(content: bytes, *, last_key_wins: bool = False) -> Iterator[tuple[int, Any]]:
    """The first line and the value of each document. No error quotes a value, which may be a secret."""
    try:
        yield from _Builder(content, last_key_wins).documents()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
        problem = " ".join(filter(None, [error.problem, error.context]))
        raise Unreadable(
            line, f"not valid YAML at column {column}: {problem}. Check the indentation, tabs and quotes"
        ) from error
    except yaml.reader.ReaderError as error:
        raise Unreadable(
            content.count(b"\n", 0, error.position) + 1,
            f"not UTF-8 text, nor UTF-16 with a byte-order mark: {error.reason}",
        ) from error


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Builder:
    def __init__(self, content: bytes, last_key_wins: bool) -> None:
        self._last_key_wins = last_key_wins
        self._loader: Any = yaml.CSafeLoader(content)
        self._next = self._loader.get_event
        self._scalars: LRUCache[str, Any] = LRUCache(4096)
        # For each anchor: its value, how many values that holds, and how many levels.
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._count = self._aliased = self._deepest = 0

    def documents(self) -> Iterator[tuple[int, Any]]:
        while (event := self._next()) is not None:
            if isinstance(event, yaml.NodeEvent):
                yield _line(event), self._value(event, 0)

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
        merged: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._key(event, depth)
            if key in mapping and not self._last_key_wins:
                raise Unreadable(
                    _line(event),
                    f"the key {key!r} is repeated. Was indentation lost, or the --- between two objects?",
                )
            value = self._value(self._next(), depth)
            if key != _MERGE:
                mapping[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise Unreadable(_line(event), "<< merges only mappings")
                merged = source | merged
        return merged | mapping if merged else mapping

    def _key(self, event: Any, depth: int) -> str:
        if type(event) is yaml.ScalarEvent and event.anchor is None:
            return str(event.value)
        key = self._value(event, depth)
        if isinstance(key, dict | list):
            raise Unreadable(_line(event), "a key must be text. Is this a {{ template }} yet to be rendered?")
        return str(key)

    def _scalar(self, event: Any) -> Any:
        text = event.value
        if event.tag is not None:
            return self._typed(event, event.tag)
        if not event.implicit[0] or text[:1] not in _MAY_BE_TYPED:
            return text
        if text not in self._scalars:
            # To kubectl 1:30 is text, not a number in base 60.
            tag = "" if ":" in text else self._loader.resolve(yaml.ScalarNode, text, event.implicit)
            self._scalars[text] = self._typed(event, tag)
        return self._scalars[text]

    def _typed(self, event: Any, tag: str) -> Any:
        if tag not in _TYPED:
            return event.value
        try:
            return self._loader.yaml_constructors[tag](self._loader, yaml.ScalarNode(tag, event.value))
        except (ValueError, LookupError) as error:
            problem = f"cannot read a value as {tag.removeprefix(_TAG)}"
            raise Unreadable(_line(event), problem) from error
