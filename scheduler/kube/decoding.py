"""Decoding objects one at a time, so that an odd one is the only one lost."""

import sys
from typing import Protocol, TypeVar

import msgspec

# The API server stores JSON nested this deep, and a pod's managedFields can hold it.
_DEEPEST_JSON = 10_000

_Decoded = TypeVar("_Decoded")


class _Identity(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def namespace(self) -> str | None: ...
    @property
    def resource_version(self) -> str | None: ...


class Object(Protocol):
    @property
    def metadata(self) -> _Identity: ...


class _Metadata(msgspec.Struct, rename="camel", gc=False):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class Stub(msgspec.Struct, gc=False):
    """What every object has, whatever else is wrong with it."""

    metadata: _Metadata


_STUB = msgspec.json.Decoder(Stub)


def decode(decoder: msgspec.json.Decoder[_Decoded], data: bytes | bytearray | msgspec.Raw) -> _Decoded:
    try:
        return decoder.decode(data)
    except RecursionError:
        # Even to skip a field, msgspec recurses.
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _DEEPEST_JSON)
        try:
            return decoder.decode(data)
        finally:
            sys.setrecursionlimit(limit)


def stub_of(raw: msgspec.Raw) -> Stub:
    return decode(_STUB, raw)


def key_of(obj: Object) -> str:
    metadata = obj.metadata
    return f"{metadata.namespace}/{metadata.name}" if metadata.namespace else metadata.name
