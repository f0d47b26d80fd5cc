"""Consistent lists, read in pages."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import NamedTuple, TypeVar

import msgspec

from scheduler.kube.client import ApiClient, Lane, NoReply, NotSent, OutcomeUnknown, Refused
from scheduler.kube.decoding import decode, key_of, stub_of
from scheduler.kube.resources import Resource
from scheduler.model.errors import UserError

log = logging.getLogger(__name__)

T = TypeVar("T")

# etcd counts all the remaining keys for each page, so small pages make a long list quadratic.
# Later pages are sized in bytes, from the objects seen so far.
_FIRST_PAGE = 500
_LARGEST_PAGE = 5000
_PAGE_BYTES = 6 << 20
# The objects handled between two turns of the event loop.
_BATCH = 200
_ATTEMPTS = 5


class _PageMetadata(msgspec.Struct, rename="camel"):
    resource_version: str
    next_page: str = msgspec.field(name="continue", default="")


class _Page(msgspec.Struct):
    metadata: _PageMetadata
    items: list[msgspec.Raw] | None = None


_PAGE = msgspec.json.Decoder(_Page)


class Batch(NamedTuple):
    version: str
    items: list[msgspec.Raw]


class Collection(NamedTuple):
    """The objects of one resource, in every namespace, that match a selector."""

    api: ApiClient
    resource: Resource
    field_selector: str | None = None
    page_timeout: float = 60.0

    @property
    def params(self) -> dict[str, str | int]:
        return {"fieldSelector": self.field_selector} if self.field_selector else {}

    async def batches(self) -> AsyncGenerator[Batch]:
        """At least one batch, all of one version. A `continue` token that expired raises `Refused` (410)."""
        fetch = asyncio.create_task(self._page(self.params | {"limit": _FIRST_PAGE}))
        try:
            while True:
                page, size = await fetch
                items = page.items or []
                if token := page.metadata.next_page:
                    limit = min(_PAGE_BYTES * len(items) // size or _FIRST_PAGE, _LARGEST_PAGE)
                    fetch = asyncio.create_task(self._page(self.params | {"limit": limit, "continue": token}))
                for start in range(0, len(items) or 1, _BATCH):
                    await asyncio.sleep(0)
                    yield Batch(page.metadata.resource_version, items[start : start + _BATCH])
                if not token:
                    return
        finally:
            if not fetch.cancel() and not fetch.cancelled():
                fetch.exception()  # Nobody needs it, and asyncio logs one that nobody took.

    async def newest_version(self) -> str:
        page, _ = await self._page({"limit": 1})
        return page.metadata.resource_version

    async def cached_version(self) -> str:
        """How far the server's watch cache has got. Asking for one name spares it a walk."""
        page, _ = await self._page({"resourceVersion": 0, "fieldSelector": "metadata.name=-"}, "default")
        return page.metadata.resource_version

    async def _page(self, params: dict[str, str | int], namespace: str | None = None) -> tuple[_Page, int]:
        path = self.resource.path(namespace)
        reply = await self.api.send(
            "GET", path, params=params, lane=Lane.READ, timeout=self.page_timeout, compressed=True
        )
        if not reply.ok:
            raise Refused(reply)
        try:
            return decode(_PAGE, reply.body), len(reply.body)
        except (ValueError, RecursionError) as error:
            raise OutcomeUnknown(f"the reply is not a Kubernetes list ({error})") from error

    def explain(self, verb: str, error: NoReply | Refused) -> UserError:
        action, server = f"{verb} {self.resource.plural}", self.api.credentials.server
        if isinstance(error, NoReply):
            return UserError(f"cannot reach the API server at {server} to {action}: {error}")
        if error.status == 401:
            return UserError(
                f"cannot {action}: the API server at {server} rejected the credentials ({error})"
            )
        if error.status == 403:
            return UserError(f"no permission to {action}: {error}")
        return UserError(f"cannot {action} at {server}: {error}")


def is_lasting(error: NoReply | Refused) -> bool:
    """Whether a first call that fails so points to the set-up, rather than to a passing fault."""
    if isinstance(error, Refused):
        return error.status < 500 and error.status not in (408, 410, 429)
    return isinstance(error, NotSent)


def _warn_unreadable(raw: bytes, error: str) -> None:
    log.warning("Skipping %s, which cannot be read: %s", key_of(stub_of(msgspec.Raw(raw))), error)


async def list_all(
    api: ApiClient,
    resource: Resource,
    kind: type[T],
    field_selector: str | None = None,
    *,
    optional: bool = False,
    unreadable: Callable[[bytes, str], None] = _warn_unreadable,
) -> list[T]:
    """Raises `UserError` if the list cannot be had. An `optional` resource that is not served is empty."""
    collection = Collection(api, resource, field_selector)
    attempt = 1
    while True:
        try:
            objects, failures = await _read(collection, msgspec.json.Decoder(kind))
            break
        except (NoReply, Refused) as error:
            if optional and isinstance(error, Refused) and error.status == 404:
                return []
            if is_lasting(error) or attempt == _ATTEMPTS or isinstance(error.__cause__, TimeoutError):
                raise collection.explain("list", error) from error
        await asyncio.sleep(0.1 * attempt)
        attempt += 1
    for raw, reason in failures:
        unreadable(raw, reason)
    return objects


async def _read(
    collection: Collection, decoder: msgspec.json.Decoder[T]
) -> tuple[list[T], list[tuple[bytes, str]]]:
    objects, failures = [], []
    async with aclosing(collection.batches()) as batches:
        async for batch in batches:
            for raw in batch.items:
                try:
                    objects.append(decode(decoder, raw))
                except (ValueError, RecursionError) as error:
                    failures.append((bytes(raw), str(error)))
    return objects, failures
