"""A small synchronous client that sets up and reads a sandbox. Objects are plain dicts.

A kind is named as kubectl names it: `Pod`, `pod` or `pods`.
"""

import builtins
import ssl
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import msgspec
import urllib3

from scheduler.model.meta import Body

Unreachable = urllib3.exceptions.HTTPError

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_PARALLEL_CALLS = 8


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


class _Resource(NamedTuple):
    api_version: str
    plural: str
    namespaced: bool


class Api:
    def __init__(self, url: str, token: str, ca_file: Path) -> None:
        self._authorization = f"Bearer {token}"
        self._pool = urllib3.connection_from_url(
            url,
            ssl_context=ssl.create_default_context(cafile=ca_file),
            maxsize=2 * _PARALLEL_CALLS,
            retries=False,
            timeout=120,
        )
        self._resources: dict[str, _Resource] = {}

    def close(self) -> None:
        self._pool.close()

    def send(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = "application/json",
        accept: str = "application/json",
        stream: bool = False,
        **query: object,
    ) -> urllib3.BaseHTTPResponse:
        response = self._pool.urlopen(
            method,
            f"{path}?{urlencode(query)}" if query else path,
            body=None if body is None else msgspec.json.encode(body),
            headers={"Authorization": self._authorization, "Content-Type": content_type, "Accept": accept},
            preload_content=not stream,
        )
        if response.status >= 400:
            raise ApiError(response.status, f"{method} {path}: {response.data.decode()}")
        return response

    def request(self, method: str, path: str, body: object = None, **options: Any) -> Body:
        return msgspec.json.decode(self.send(method, path, body, **options).data, type=Body)

    def path(self, kind: str, name: str = "", namespace: str | None = "default", version: str = "") -> str:
        """`namespace=None` means every namespace; `version` is an apiVersion other than the preferred."""
        if kind.lower() not in self._resources:
            self._discover()
        if (resource := self._resources.get(kind.lower())) is None:
            raise ApiError(404, f"the server has no kind {kind}")
        version = version or resource.api_version
        root = "/api/v1" if version == "v1" else f"/apis/{version}"
        scope = f"/namespaces/{namespace}" if resource.namespaced and namespace else ""
        return f"{root}{scope}/{resource.plural}/{name}".rstrip("/")

    def _discover(self) -> None:
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, accept=_DISCOVERY)["items"]:
                for version in group["versions"]:
                    api_version = f"{group['metadata'].get('name', '')}/{version['version']}".lstrip("/")
                    for entry in version.get("resources", []):
                        resource = _Resource(api_version, entry["resource"], entry["scope"] == "Namespaced")
                        self._resources.setdefault(resource.plural, resource)
                        self._resources.setdefault(entry["responseKind"]["kind"].lower(), resource)

    def _path_of(self, obj: Body, name: str = "") -> str:
        return self.path(obj["kind"], name, obj["metadata"].get("namespace", "default"), obj["apiVersion"])

    def create(self, obj: Body) -> Body:
        """The server drops the status of most kinds on creation, so a given status is written after."""
        created = self.request("POST", self._path_of(obj), obj, fieldValidation="Strict")
        if obj.get("status") and obj["kind"] != "Node":
            metadata = created["metadata"]
            status = {"status": obj["status"]}
            return self.patch(obj["kind"], f"{metadata['name']}/status", status, metadata.get("namespace"))
        return created

    def create_all(self, objects: Iterable[Body]) -> builtins.list[Body]:
        """Creates in parallel, so in no set order."""
        with ThreadPoolExecutor(_PARALLEL_CALLS) as pool:
            return list(pool.map(self.create, objects))

    def apply(self, obj: Body) -> Body:
        return self.request(
            "PATCH",
            self._path_of(obj, obj["metadata"]["name"]),
            obj,
            content_type="application/apply-patch+yaml",
            fieldManager="sandbox",
            force="true",
        )

    def get(self, kind: str, name: str, namespace: str = "default") -> Body:
        return self.request("GET", self.path(kind, name, namespace))

    def list(self, kind: str, namespace: str | None = None, **query: object) -> builtins.list[Body]:
        items: list[Body] = self.request("GET", self.path(kind, namespace=namespace), **query)["items"]
        return items

    def patch(
        self,
        kind: str,
        name: str,
        change: object,
        namespace: str | None = "default",
        *,
        strategy: str = "merge",
    ) -> Body:
        """`name` may end in a subresource, as in `web/status`. Other strategies: strategic-merge, json."""
        path = self.path(kind, name, namespace)
        return self.request("PATCH", path, change, content_type=f"application/{strategy}-patch+json")

    def delete(self, kind: str, name: str, namespace: str = "default", *, grace: int | None = 0) -> None:
        """Deletes at once. With `grace=None` a pod takes its own grace period, as under kubectl."""
        self.send("DELETE", self.path(kind, name, namespace), {"gracePeriodSeconds": grace})

    def watch(self, kind: str, **query: Any) -> urllib3.BaseHTTPResponse:
        """An open watch for `changes` to read. Another thread can end it with `shutdown()`."""
        # Without a version the server waits for proof that its cache is fresh, which this etcd cannot give.
        query = {"watch": "true", "resourceVersion": "0", **query}
        return self.send("GET", self.path(kind, namespace=None), stream=True, **query)


def changes(watch: urllib3.BaseHTTPResponse) -> Iterator[Body]:
    for line in watch:
        yield msgspec.json.decode(line, type=Body)
