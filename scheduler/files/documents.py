"""Reads a file, a folder, a kustomization or standard input into plain values."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from scheduler.files.unrendered import Kustomization, refuse_unrendered
from scheduler.files.yaml_values import MAX_DEPTH, TOO_DEEP, Repeat, Unreadable, read_yaml
from scheduler.model.errors import UserError

MAX_BYTES = 128 * 2**20
STANDARD_INPUT = "-"
_SUFFIXES = (".json", ".yaml", ".yml")
_SPACE = re.compile(r"\s*")

Source = str | Path | Kustomization


class Document(NamedTuple):
    file: str
    line: int
    value: Any
    repeats: Sequence[Repeat] = ()

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"


def read_documents(path: Source) -> list[Document]:
    """Every document that is not empty, in order. A folder gives its YAML and JSON files, at any depth."""
    try:
        if isinstance(path, Kustomization):
            return _parse(name_of(path), path.render())
        if str(path) == STANDARD_INPUT:
            return _parse(name_of(path), sys.stdin.buffer.read(MAX_BYTES + 1))
        documents = []
        for file in _files(Path(path)):
            with file.open("rb") as stream:
                documents += _parse(str(file), stream.read(MAX_BYTES + 1))
    except OSError as error:
        raise UserError(f"cannot read {error.filename or path}: {error.strerror}") from error
    return documents


def name_of(source: Source) -> str:
    return "standard input" if source == STANDARD_INPUT else str(source)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        refuse_unrendered(path)
        return [path]
    files = sorted(_files_under(path))
    if not files:
        raise UserError(f"the folder {path} holds no .yaml, .yml or .json file")
    return files


def _files_under(folder: Path) -> Iterator[Path]:
    # A folder's own files come first, so that an overlay is named before its base.
    for entry in sorted(folder.iterdir(), key=lambda each: (each.is_dir(), each)):
        refuse_unrendered(entry)
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            if not entry.is_symlink():
                yield from _files_under(entry)
        elif entry.suffix.lower() in _SUFFIXES:
            yield entry


def _parse(file: str, content: bytes) -> list[Document]:
    if len(content) > MAX_BYTES:
        raise UserError(f"{file} is larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        values = _values(content, named_json=file.lower().endswith(".json"))
    except Unreadable as error:
        raise UserError(f"{file}:{error.line}: {error.problem}") from error
    return [Document(file, line, value, repeats) for line, value, repeats in values if value is not None]


def _values(content: bytes, *, named_json: bool) -> list[tuple[int, Any, list[Repeat]]]:
    """JSON is YAML too, but its own parser is twenty times as fast."""
    try:
        return [(line, _within_depth(line, value), []) for line, value in _read_json(content)]
    except RecursionError:
        raise Unreadable(1, TOO_DEEP) from None
    except json.JSONDecodeError as error:
        if named_json and error.doc.lstrip().startswith(("{", "[", "/")):
            raise Unreadable(error.lineno, f"not valid JSON at column {error.colno}: {error.msg}") from error
    except ValueError:
        pass  # A repeated key or bytes that are not text: the YAML parser says on which line.
    return list(read_yaml(content))


def _read_json(content: bytes) -> list[tuple[int, Any]]:
    try:
        return [(1, json.loads(content, object_pairs_hook=_without_repeats))]
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        return list(_json_stream(error.doc))


def _json_stream(text: str) -> Iterator[tuple[int, Any]]:
    """One value after another, as jq prints them."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    line, start, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line += text.count("\n", start, space.end())
        start = space.end()
        value, end = decoder.raw_decode(text, start)
        yield line, value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("a key is repeated")
    return mapping


def _within_depth(line: int, value: Any) -> Any:
    level: list[Any] = [[value]]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return value
    raise Unreadable(line, TOO_DEEP)
