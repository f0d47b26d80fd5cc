"""Which proxy a server is reached through, by Go's rules, and connections by way of it."""

import asyncio
import base64
import ipaddress
import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import aiohttp
import python_socks
from aiohttp.client_proto import ResponseHandler
from python_socks.async_.asyncio import Proxy as SocksClient
from yarl import URL

from scheduler.kube.connection.problems import Unusable
from scheduler.kube.loopback import is_loopback

_SOCKS_SCHEMES = ("socks5", "socks5h")
_SOCKS_PORT = 1080


@dataclass(frozen=True)
class Proxy:
    address: URL
    """Without the user and password, since libraries quote it in their errors."""
    user: str | None = field(repr=False)
    password: str | None = field(repr=False)

    @classmethod
    def parse(cls, setting: str, text: str) -> Self:
        with suppress(ValueError):
            url = URL(text)
            # A password with a bare / or # leaves its first half where the port belongs.
            whole = "@" not in url.path_qs + url.fragment
            if url.scheme in ("http", "https", *_SOCKS_SCHEMES) and url.host and url.port != 0 and whole:
                return cls(url.origin(), url.user, url.password)
        raise Unusable(f"{setting} must be an http://, https:// or socks5:// address")

    @property
    def http_address(self) -> URL | None:
        return None if self.address.scheme in _SOCKS_SCHEMES else self.address

    @property
    def headers(self) -> dict[str, str]:
        if not (self.http_address and (self.user or self.password)):
            return {}
        secret = f"{self.user or ''}:{self.password or ''}".encode()
        return {"Proxy-Authorization": f"Basic {base64.b64encode(secret).decode()}"}


def proxy_for(server: URL, proxy_url: str) -> Proxy | None:
    if proxy_url:
        return Proxy.parse("proxy-url", proxy_url)
    variable = f"{server.scheme.upper()}_PROXY"
    text, exempt = _variable(variable), _variable("NO_PROXY").lower().split(",")
    if not text or is_loopback(server.host or "") or any(_exempts(each.strip(), server) for each in exempt):
        return None
    return Proxy.parse(variable, text if "://" in text else f"http://{text}")


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _exempts(entry: str, server: URL) -> bool:
    """`*`, a range, or an address or domain with an optional port. A leading dot means subdomains only."""
    host = server.raw_host or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    name, colon, port = entry.rpartition(":")
    if colon and port != str(server.port):
        return False
    name = (name if colon else entry).strip("[]")
    with suppress(ValueError):
        return name == str(ipaddress.ip_address(host)) or entry == "*"
    if name.startswith((".", "*.")):
        return host.endswith(name.removeprefix("*"))
    return entry == "*" or (bool(name) and f".{host}".endswith(f".{name}"))


def connector_for(proxy: Proxy | None, **options: Any) -> aiohttp.TCPConnector:
    """aiohttp itself speaks to an HTTP proxy, if each request names it."""
    if proxy is None or proxy.http_address:
        return aiohttp.TCPConnector(**options)
    return _SocksConnector(proxy, **options)


class _SocksConnector(aiohttp.TCPConnector):
    """That of aiohttp-socks would ignore `tls-server-name`."""

    def __init__(self, proxy: Proxy, **options: Any) -> None:
        super().__init__(**options)
        self._proxy = proxy

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: object, timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        proxy, host = self._proxy, req.url.raw_host or ""
        client = SocksClient(
            python_socks.ProxyType.SOCKS5,
            proxy.address.raw_host or "",
            proxy.address.port or _SOCKS_PORT,
            proxy.user,
            proxy.password,
            rdns=True,
        )
        try:
            tunnel = await client.connect(host, req.port or 0)
        except (python_socks.ProxyError, OSError, EOFError) as error:
            raise aiohttp.ClientConnectionError(f"the proxy {proxy.address} failed: {error}") from error
        tls = self._get_ssl_context(req)
        _, protocol = await asyncio.get_running_loop().create_connection(
            self._factory,
            sock=tunnel,
            ssl=tls,
            server_hostname=(req.server_hostname or host) if tls else None,
        )
        return protocol
