"""The page's files, and its data."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping
from importlib import resources
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from scheduler.server.page.access import local_only, only_with
from scheduler.server.page.node_map import MapChoice
from scheduler.server.page.panels.budget import budget_panel
from scheduler.server.page.panels.node import node_panel
from scheduler.server.page.panels.pod import pod_panel
from scheduler.server.page.source import Source
from scheduler.server.page.summary import summary

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_CONTENT_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}

_Query = Mapping[str, str]


def page_app(source: Source, secret: str) -> web.Application:
    async def cluster(query: _Query) -> Any:
        choice = MapChoice(*(query.get(name, "") for name in MapChoice._fields))
        return await summary(source, choice, query.get("find", ""))

    async def node(query: _Query) -> Any:
        return node_panel(source.cluster, query.get("name", ""), query.get("resource", ""))

    async def pod(query: _Query) -> Any:
        return await pod_panel(source, query.get("name", ""))

    async def budget(query: _Query) -> Any:
        return await budget_panel(source, query.get("name", ""))

    data = web.Application(middlewares=[only_with(secret)])
    for build in (cluster, node, pod, budget):
        data.router.add_get(f"/{build.__name__}", _data(source, build))
    app = web.Application(middlewares=[local_only])
    app.on_response_prepare.append(_add_headers)
    app.add_subapp("/api/", data)
    for file in (resources.files(__package__) / "static").iterdir():
        if content_type := _CONTENT_TYPES.get(file.name.rpartition(".")[2]):
            path = "/" if file.name == "index.html" else f"/{file.name}"
            app.router.add_get(path, _file(file.read_bytes(), content_type))
    return app


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _file(body: bytes, content_type: str) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8")

    return handle


def _data(source: Source, build: Callable[[_Query], Awaitable[Any]]) -> Handler:
    """The page polls, and is told when there is nothing new to draw. An object that is gone is `null`."""

    async def handle(request: web.Request) -> web.Response:
        body = msgspec.json.encode(await build(request.query))
        tag = f'"{hashlib.blake2b(body, digest_size=12).hexdigest()}"'
        headers = {"ETag": tag, "Figures-Age": f"{source.age:.1f}"}
        if request.headers.get("If-None-Match") == tag:
            return web.Response(status=304, headers=headers)
        return web.Response(body=body, content_type="application/json", headers=headers)

    return handle
