"""Who may have the page's data: a browser on this machine that knows the link's secret."""

import hmac
import re

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from scheduler.kube.loopback import is_loopback

_HOST_HEADER = re.compile(r"(?:\[([^\]]+)\]|([^:\[\]]+))(?::[0-9]{1,5})?")


@web.middleware
async def local_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    # Any port will do, so that an SSH tunnel works.
    host = _HOST_HEADER.fullmatch(request.headers.get("Host", ""))
    if not (host and is_loopback(host[1] or host[2])):
        raise web.HTTPForbidden(text="This page answers only to localhost or a loopback address.\n")
    # Another site may link to the page, but may not set it to work.
    if request.path != "/" and request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        raise web.HTTPForbidden(text="This page answers no other site's requests.\n")
    return await handler(request)


def only_with(secret: str) -> Middleware:
    """Not by a cookie, which a browser would also send to other users' servers on other ports."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        offered = request.headers.get("Authorization", "")
        if not (offered.isascii() and hmac.compare_digest(offered, f"Bearer {secret}")):
            raise web.HTTPUnauthorized(text="Open the link that `loadline ui` printed in its terminal.\n")
        return await handler(request)

    return check
