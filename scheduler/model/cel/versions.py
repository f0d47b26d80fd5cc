"""CEL's semantic versions, carried as bytes: a tag, then the version without its build metadata."""

import re
from functools import lru_cache

from scheduler.model.cel.errors import SelectorError, no_overload

TAG = b"v"

Precedence = tuple[int, int, int, bool, tuple[tuple[bool, int, str], ...]]

_NUMBER = "(?:0|[1-9][0-9]*)"
_LABELS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_VERSION = re.compile(rf"({_NUMBER}\.{_NUMBER}\.{_NUMBER})(?:-({_LABELS}))?(?:\+{_LABELS})?")
_LONGEST = 128


@lru_cache(4096)
def from_text(text: str, normalize: bool = False) -> bytes:
    if not is_version(text, normalize):
        raise SelectorError(f"{text!r} is not a semantic version")
    return TAG + (_normalized(text) if normalize else text).partition("+")[0].encode()


def is_version(text: str, normalize: bool = False) -> bool:
    if len(text) > _LONGEST:
        raise SelectorError(f"Loadline cannot read a version of more than {_LONGEST} characters")
    match = _VERSION.fullmatch(_normalized(text) if normalize else text)
    if match is None:
        return False
    numbers = filter(str.isdigit, f"{match[1]}.{match[2] or ''}".split("."))
    return all(str(int(number)) == number and int(number) < 2**64 for number in numbers)


@lru_cache(4096)
def precedence(version: bytes) -> Precedence:
    if version[:1] != TAG:
        raise no_overload()
    release, _, prerelease = version[1:].decode().partition("-")
    major, minor, patch = map(int, release.split("."))
    labels = ((False, int(each), "") if each.isdigit() else (True, 0, each) for each in prerelease.split("."))
    return major, minor, patch, not prerelease, tuple(labels)


def part(index: int, version: bytes) -> int:
    """Major, minor or patch, wrapped around as a 64-bit integer."""
    return (precedence(version)[:3][index] + 2**63) % 2**64 - 2**63


def _normalized(text: str) -> str:
    """Without a leading v or leading zeros, and with all three numbers."""
    parts = [re.sub("^0+(?=[0-9])", "", each) for each in text.removeprefix("v").split(".", 2)]
    parts = ["0" + each if len(each) > 1 and not each[0].isdigit() else each for each in parts]
    if len(parts) < 3 and re.search("[+-]", parts[-1]):
        return ""
    return ".".join([*parts, "0", "0"][:3])
