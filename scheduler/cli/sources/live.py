"""Reads a live cluster, once. Nothing here writes."""

import asyncio
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from scheduler.cli import output
from scheduler.files.manifests import tidied
from scheduler.kube.client import ApiClient, NoReply, Refused
from scheduler.kube.connection.credentials import load_credentials
from scheduler.kube.connection.target import Target
from scheduler.kube.decoding import Stub, decode, key_of, stub_of
from scheduler.kube.listing import Collection, list_all
from scheduler.kube.resources import BY_KIND
from scheduler.model.errors import UserError
from scheduler.model.meta import Body, Meta
from scheduler.model.not_counted import NotCounted
from scheduler.model.record import PodRecord, unreadable_record

_INDISPENSABLE = ("Node", "Pod")
_PATIENCE = 30.0
_PATIENCE_AT_A_PROMPT = 3.0

_Decoded = TypeVar("_Decoded")


class _PodOutline(msgspec.Struct):
    metadata: Meta
    spec: Body = {}


class _Names(msgspec.Struct):
    items: list[Stub] = []


class LiveCluster:
    def __init__(self, target: Target) -> None:
        self._credentials = load_credentials(target)
        self.namespace = self._credentials.namespace
        # The kinds that this user was not allowed to read.
        self.forbidden: set[str] = set()
        self.not_counted: list[NotCounted] = []
        # Stand-ins for the pods that `list_all` could not decode, which still take up room.
        self.unreadable_pods: list[PodRecord] = []

    def get(self, kind: str, namespace: str, name: str) -> Body | None:
        body = asyncio.run(self._get(kind, BY_KIND[kind].path(namespace, name), Body, _PATIENCE))
        return None if body is None else tidied(body)

    def names(self, kind: str, namespace: str) -> list[str]:
        """For shell completion, so it gives up soon."""
        listed = asyncio.run(self._get(kind, BY_KIND[kind].path(namespace), _Names, _PATIENCE_AT_A_PROMPT))
        return [each.metadata.name for each in listed.items] if listed else []

    def serves(self, kind: str) -> bool:
        """For a kind of a named group. Any user may ask this."""
        resource = BY_KIND[kind]
        found = asyncio.run(self._get(kind, f"/apis/{resource.api_version}", Body, _PATIENCE)) or {}
        return any(each.get("name") == resource.plural for each in found.get("resources", ()))

    def list_all(self, types: Mapping[str, Any], quiet: Container[str] = ()) -> dict[str, list[Any]]:
        """Every object of each kind, decoded as the given type. Reports forbidden kinds, unless `quiet`."""
        with output.progress("Reading the cluster", len(types)) as advance:
            listed = asyncio.run(self._list(types, advance))
        self.report_forbidden(kind for kind in self.forbidden & types.keys() if kind not in quiet)
        return listed

    def report_forbidden(self, kinds: Iterable[str]) -> None:
        kinds = list(kinds)
        self.not_counted += (
            NotCounted(kind, "", "", "there is no permission to list them") for kind in kinds
        )
        if denied := sorted(BY_KIND[kind].plural for kind in kinds):
            output.warn(
                f"no permission to list {', '.join(denied)}. The answer takes the cluster to have none, "
                "so it may differ from the scheduler's"
            )

    async def _get(self, kind: str, path: str, decoded_as: type[_Decoded], timeout: float) -> _Decoded | None:
        async with ApiClient(self._credentials) as api:
            try:
                body = await api.find(path, timeout)
            except (NoReply, Refused) as error:
                raise Collection(api, BY_KIND[kind]).explain("get", error) from error
        try:
            return None if body is None else decode(msgspec.json.Decoder(decoded_as), body)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{self._credentials.server} did not answer with a {kind}: {error}") from error

    async def _list(self, types: Mapping[str, Any], advance: Callable[[int], None]) -> dict[str, Any]:
        async def one(kind: str) -> Any:
            try:
                return await self._list_kind(api, kind, types[kind])
            finally:
                advance(1)

        async with ApiClient(self._credentials) as api:
            results = await asyncio.gather(*map(one, types), return_exceptions=True)
        # In the order asked for, so that one fault always gives one message.
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return dict(zip(types, results, strict=True))

    async def _list_kind(self, api: ApiClient, kind: str, decoded_as: Any) -> Any:
        def unreadable(raw: bytes, error: str) -> None:
            key = key_of(stub_of(msgspec.Raw(raw)))
            output.warn(f"cannot read {kind} {key}: {error}")
            self.not_counted.append(
                NotCounted(kind, *key.rpartition("/")[::2], f"it cannot be read: {error}")
            )
            if kind == "Pod":
                pod = decode(msgspec.json.Decoder(_PodOutline), raw)
                self.unreadable_pods.append(
                    unreadable_record(pod.metadata, pod.spec.get("nodeName", ""), "", error)
                )

        optional = kind not in _INDISPENSABLE
        try:
            return await list_all(api, BY_KIND[kind], decoded_as, optional=optional, unreadable=unreadable)
        except UserError as error:
            if not (optional and isinstance(error.__cause__, Refused) and error.__cause__.status == 403):
                raise
            self.forbidden.add(kind)
            return []
