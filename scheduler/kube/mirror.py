"""Applies listed and watched objects to a store."""

import logging
from collections.abc import Iterable
from itertools import chain
from typing import Generic, Protocol, TypeVar

import msgspec

from scheduler.kube.decoding import Object, decode, key_of, stub_of
from scheduler.kube.resources import Resource
from scheduler.telemetry import api_metrics

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Object)
T_contra = TypeVar("T_contra", bound=Object, contravariant=True)


class Store(Protocol[T_contra]):
    """A key is `namespace/name`, or the name alone."""

    def upsert(self, obj: T_contra, /) -> None:
        """After a gap, this may be a new object under a known key, with another UID."""

    def remove(self, key: str, /) -> None:
        """The key may be one that the store never kept."""

    def version(self, key: str, /) -> str | None: ...

    def keys(self) -> Iterable[str]: ...

    def unreadable(self, raw: bytes, error: str, /) -> None: ...


class Mirror(Generic[T]):
    def __init__(self, resource: Resource, kind: type[T], store: Store[T]) -> None:
        self._store = store
        self._decoder = msgspec.json.Decoder(kind, dec_hook=lambda custom, value: custom(value))
        self._unreadable = api_metrics.UNREADABLE.labels(resource.plural)
        # Versions that the store was offered and does not report: unreadable, or of no interest to it.
        self._passed_over: dict[str, str] = {}
        # While an audit runs, the keys that changed since it began.
        self.touched: set[str] | None = None

    def keys(self) -> Iterable[str]:
        return chain(self._store.keys(), self._passed_over)

    def version(self, key: str) -> str | None:
        return self._passed_over.get(key) or self._store.version(key)

    def put(self, raw: msgspec.Raw) -> tuple[str, str]:
        """Returns the object's key and version."""
        try:
            obj = decode(self._decoder, raw)
        except (ValueError, RecursionError) as error:
            return self._put_unreadable(raw, str(error))
        key, version = key_of(obj), obj.metadata.resource_version or ""
        if self.version(key) != version:
            try:
                self._store.upsert(obj)
            except Exception as error:
                log.exception("Cannot take in %s", key)
                return self._put_unreadable(raw, str(error))
            self._offered(key, version)
        return key, version

    def _put_unreadable(self, raw: msgspec.Raw, error: str) -> tuple[str, str]:
        stub = stub_of(raw)
        key, version = key_of(stub), stub.metadata.resource_version
        if self._passed_over.get(key) != version:
            self._unreadable.inc()
            self._store.unreadable(bytes(raw), error)
            self._offered(key, version)
        return key, version

    def _offered(self, key: str, version: str) -> None:
        if self._store.version(key) == version:
            self._passed_over.pop(key, None)
        else:
            self._passed_over[key] = version
        if self.touched is not None:
            self.touched.add(key)

    def remove(self, key: str) -> None:
        self._passed_over.pop(key, None)
        self._store.remove(key)
        if self.touched is not None:
            self.touched.add(key)
