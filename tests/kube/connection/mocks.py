"""A server that records who calls it, proxies that lead only to loopback, and kubeconfigs for them."""

import asyncio
import base64
import ipaddress
import json
import ssl
import sys

from aiohttp import web
from cryptography import x509

from scheduler.server.key_pair import KeyPair

VERSION = "client.authentication.k8s.io/v1"
# Only a proxy of these tests can reach it.
FAR_HOST = "api.cluster.test"


def config(name="a", *, user=None, cluster=None, **top):
    document = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": f"ns-{name}"}}],
        "clusters": [{"name": name, "cluster": {"server": "https://127.0.0.1:1", **(cluster or {})}}],
        "users": [{"name": name, "user": {"token": "t"} if user is None else user}],
    }
    return json.dumps(document | top)


def plugin(script, **fields):
    settings = {"command": sys.executable, "args": ["-S", "-c", script], "interactiveMode": "Never"}
    return {"exec": {"apiVersion": VERSION, **settings, **fields}}


def credential(**status):
    return json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status})


class Recorder:
    """Answers every call with an empty list. `pair` is its certificate, and also its clients'."""

    def __init__(self):
        self.calls = []
        self.pair = KeyPair.make(x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName(FAR_HOST))

    async def start(self):
        tls = self.pair.serving()
        tls.verify_mode = ssl.CERT_OPTIONAL
        tls.load_verify_locations(cadata=self.pair.certificate.decode())
        self.runner = web.ServerRunner(web.Server(self._answer))
        await self.runner.setup()
        for context in (tls, None):
            await web.TCPSite(self.runner, "127.0.0.1", 0, ssl_context=context).start()
        self.port, self.plain_port = (port for _, port in self.runner.addresses)

    async def _answer(self, request):
        told = ("authorization", "proxy-authorization", "impersonate-", "accept-encoding")
        headers = [(name.lower(), value) for name, value in request.headers.items()]
        certificate = request.get_extra_info("peercert")
        self.calls.append(
            sorted(each for each in headers if each[0].startswith(told)) + ["certificate"] * bool(certificate)
        )
        response = web.json_response({"kind": "List", "metadata": {"resourceVersion": "1"}, "items": []})
        response.enable_compression()
        return response


class Tunnel:
    """An HTTP and SOCKS5 proxy, to which every host is this machine. It refuses `wrong-secret`."""

    def __init__(self):
        self.asked = []

    async def start(self):
        self.server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self.server.sockets[0].getsockname()[1]}"

    async def _serve(self, reader, writer):
        first = await reader.readexactly(1)
        port = await (self._socks(reader, writer) if first == b"\5" else self._http(first, reader, writer))
        if port:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer), return_exceptions=True)
        writer.close()

    async def _http(self, first, reader, writer):
        start, *lines = (first + await reader.readuntil(b"\r\n\r\n")).decode().splitlines()
        logins = [base64.b64decode(each.split()[-1]) for each in lines if each.startswith("Proxy-Auth")]
        method, where, _ = start.split()
        self.asked.append((method, where, *logins))
        if any(b"wrong-secret" in each for each in logins):
            return writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
        if method != "CONNECT":
            body = b'{"metadata": {"resourceVersion": "1"}}'
            self.asked += [each for each in lines if each.startswith("Authorization")]
            return writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return int(where.rpartition(":")[2])

    async def _socks(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        login = []
        with_password = 2 in await counted()
        writer.write(b"\5\2" if with_password else b"\5\0")
        if with_password:
            await reader.readexactly(1)
            login = [await counted(), await counted()]
            if b"wrong-secret" in login:
                return writer.write(b"\1\1")
            writer.write(b"\1\0")
        by_name = (await reader.readexactly(4))[3] == 3
        host = (
            (await counted()).decode() if by_name else str(ipaddress.ip_address(await reader.readexactly(4)))
        )
        port = int.from_bytes(await reader.readexactly(2))
        self.asked.append(("SOCKS", host, port, *login))
        writer.write(b"\5\0\0\1" + bytes(6))
        return port


async def _pipe(reader, writer):
    while data := await reader.read(1 << 16):
        writer.write(data)
    writer.close()
