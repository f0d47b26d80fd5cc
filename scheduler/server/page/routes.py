"""The page's files and data, for a browser on this machine only."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from scheduler.kube.loopback import is_loopback
from scheduler.server.page import details, summary
from scheduler.server.page.source import Source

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
_HOST_HEADER = re.compile(r"(?:\[([^\]]+)\]|([^:\[\]]+))(?::[0-9]{1,5})?")


def page_app(source: Source) -> web.Application:
    async def cluster(request: web.Request) -> Any:
        query = request.query
        return await summary.summary(
            source, query.get("resource", ""), query.get("group", ""), query.get("find", "")
        )

    async def node(request: web.Request) -> Any:
        return details.node(source, request.query.get("name", ""))

    async def pod(request: web.Request) -> Any:
        return details.pod(source, request.query.get("name", ""))

    app = web.Application(middlewares=[_local_only])
    app.on_response_prepare.append(_add_headers)
    for name, build in {"cluster": cluster, "node": node, "pod": pod}.items():
        app.router.add_get(f"/api/{name}", _data(build))
    for file in (resources.files(__package__) / "static").iterdir():
        if content_type := _CONTENT_TYPES.get(file.name.rpartition(".")[2]):
            path = "/" if file.name == "index.html" else f"/{file.name}"
            app.router.add_get(path, _file(file.read_bytes(), content_type))
    return app


@web.middleware
async def _local_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    # Any port will do, so that an SSH tunnel works.
    host = _HOST_HEADER.fullmatch(request.headers.get("Host", ""))
    if not (host and is_loopback(host[1] or host[2])):
        raise web.HTTPForbidden(text="This page answers only to localhost or a loopback address.\n")
    # Another site may link to the page, but may not set it to work.
    if request.path != "/" and request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        raise web.HTTPForbidden(text="This page answers no other site's requests.\n")
    return await handler(request)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _file(body: bytes, content_type: str) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8")

    return handle


def _data(build: Callable[[web.Request], Awaitable[Any]]) -> Handler:
    """The page polls, and is told when there is nothing new to draw. An object that is gone is `null`."""

    async def handle(request: web.Request) -> web.Response:
        body = msgspec.json.encode(await build(request))
        tag = f'"{hashlib.blake2b(body, digest_size=12).hexdigest()}"'
        if request.headers.get("If-None-Match") == tag:
            return web.Response(status=304, headers={"ETag": tag})
        return web.Response(body=body, content_type="application/json", headers={"ETag": tag})

    return handle
