"""The string functions in which the library differs from Kubernetes."""

import re

from scheduler.model.cel.errors import SelectorError, lacking


def numeral(text: str) -> str:
    """The library would read past spaces."""
    if text != text.strip():
        raise SelectorError("type conversion error from 'string' to a number")
    return text


def substring(text: str, start: int, end: int) -> str:
    if not 0 <= start <= end <= len(text):
        raise SelectorError(f"invalid substring range. start: {start}, end: {end}")
    return text[start:end]


def index_from(text: str, part: str, offset: int, backwards: bool) -> int:
    if offset < 0:
        raise SelectorError(f"index out of range: {offset}")
    if not part:
        return offset
    if offset >= len(text):
        return -1
    return text.rfind(part, 0, offset + len(part)) if backwards else text.find(part, offset)


def formatted(template: str, values: list[object]) -> str:
    remaining = iter(values)

    def fill(clause: re.Match[str]) -> str:
        if clause[0] == "%%":
            return "%"
        value = next(remaining, None)
        if (clause[0], type(value)) not in (("%s", str), ("%s", int), ("%s", bool), ("%d", int)):
            raise lacking("format() beyond %s and %d of strings, integers and booleans")
        return str(value).lower() if isinstance(value, bool) else str(value)

    return re.sub("%.?", fill, template)
