"""A proxy in front of a sandbox's API server that injects faults into chosen calls.

    with proxy.lose_reply(BINDINGS) as fault:
        ...
        fault.wait()

A fault lasts until its `with` block ends, `end()` is called or it has hit `times` calls.
"""

import asyncio
import json
import random
import re
import ssl
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
import pytest
import uvloop
from aiohttp import web

from tests.support.waiting import wait_until


class LoopThread:
    """An event loop that synchronous tests can hand coroutines to."""

    def __init__(self):
        self.loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()

    def start(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def run(self, coroutine, timeout=60):
        return self.start(coroutine).result(timeout)

    def cancel_tasks(self):
        async def cancel():
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        self.run(cancel())

    def close(self):
        self.cancel_tasks()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()


@dataclass(eq=False)
class Call:
    method: str
    path: str
    query: dict
    token: str
    body: bytes
    time: float
    # The status from the API server or from a fault, once there is one.
    status: int | None = None


@dataclass(frozen=True)
class Calls:
    """Chooses calls. `method` and `path` are regular expressions, and `query` is a parameter's name."""

    method: str = ""
    path: str = ""
    watch: bool | None = None
    query: str = ""
    token: str = ""

    def __contains__(self, call):
        return bool(
            re.match(self.method, call.method)
            and re.search(self.path, call.path)
            and self.watch in (None, "watch" in call.query)
            and (not self.query or self.query in call.query)
            and self.token in ("", call.token)
        )


EVERYTHING = Calls()
WRITES = Calls("POST|PUT|PATCH|DELETE")
BINDINGS = Calls("POST", "/binding$")
POD_STATUS = Calls("PATCH", "/pods/[^/]+/status$")
LEASE = Calls(path="/leases")
WATCHES = Calls(watch=True)
POD_WATCH = Calls("GET", "/pods$", watch=True)
POD_LIST = Calls("GET", "/pods$", watch=False)
POD_READS = Calls("GET", "/pods$")
LATER_PAGES = Calls("GET", query="continue")


class Fault:
    def __init__(self, kind, calls, detail=None, *, times=float("inf"), chance=1.0):
        self.kind, self.calls, self.detail = kind, calls, detail
        self.hits = []
        self.ended = False
        self._times, self._chance = times, chance
        self._random = random.Random(0)

    def takes(self, call):
        if self.ended or len(self.hits) >= self._times or call not in self.calls:
            return False
        if taken := self._random.random() < self._chance:
            self.hits.append(call)
        return taken

    def wait(self, hits=1):
        wait_until(
            lambda: len(self.hits) >= hits, f"{hits} calls to meet the fault {self.kind!r}", interval=0.01
        )
        return self.hits

    def end(self):
        self.ended = True

    async def over(self):
        while not self.ended:
            await asyncio.sleep(0.01)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end()


def _status(code, message):
    return {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message}


class Proxy:
    """`kubeconfig` leads here. `page_size`, when set, overrides the `limit` of every list."""

    def __init__(self, plane):
        self._plane = plane
        self._faults = []
        self._open = {}
        self._calls = deque(maxlen=50_000)
        self.page_size = None
        self._thread = LoopThread()
        port = plane.workspace.reserve_port()
        self.url = f"https://127.0.0.1:{port}"
        self.kubeconfig = plane.write_kubeconfig(server=self.url)
        self._thread.run(self._listen(port))

    def calls(self, chosen=EVERYTHING):
        return [call for call in list(self._calls) if call in chosen]

    def fail(self, calls, status, *, retry_after=None, **limits):
        """Answers with this status. The API server never sees the call."""
        return self._add("fail", calls, (status, retry_after), **limits)

    def drop(self, calls, **limits):
        """Cuts the connection. The API server never sees the call."""
        return self._add("drop", calls, **limits)

    def lose_reply(self, calls, status=None, **limits):
        """Lets the call take effect, and then cuts the connection or answers with `status`."""
        return self._add("lose reply", calls, status, **limits)

    def delay(self, calls, seconds, **limits):
        return self._add("delay", calls, seconds, **limits)

    def hold(self, calls, *, cut=False, **limits):
        """Passes the call on when the fault ends, even if the caller has gone or, with `cut`, was cut off."""
        return self._add("hold", calls, cut, **limits)

    def silence(self, calls):
        """Keeps connections open, those of running watches too, and passes no reply on until the end."""
        return self._add("silence", calls)

    def expire(self, watches, **limits):
        """Answers a watch as the API server does when its version is too old: 200, then a 410 event."""
        return self._add("expire", watches, **limits)

    def swallow(self, watches, text):
        """Leaves out the events that contain `text`."""
        return self._add("swallow", watches, text.encode())

    def cut(self, calls=EVERYTHING):
        """Cuts the calls that are under way now."""

        async def cut():
            for call, request in list(self._open.items()):
                if call in calls:
                    _abort(request)

        self._thread.run(cut())

    def close(self):
        self.cut()
        self._thread.run(self._stop())
        self._thread.close()

    def _add(self, *arguments, **limits):
        fault = Fault(*arguments, **limits)
        self._faults = [*(other for other in self._faults if not other.ended), fault]
        return fault

    def _meeting(self, call, *kinds):
        return next((fault for fault in self._faults if fault.kind in kinds and fault.takes(call)), None)

    async def _listen(self, port):
        trust = ssl.create_default_context(cafile=self._plane.ca_file)
        self._upstream = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=trust),
            timeout=aiohttp.ClientTimeout(),
            skip_auto_headers=["Accept-Encoding"],
        )
        identity = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        identity.load_cert_chain(self._plane.ca_file, self._plane.key_file)
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port, ssl_context=identity).start()

    async def _stop(self):
        await self._upstream.close()
        await self._runner.cleanup()

    async def _handle(self, request):
        call = None
        try:
            token = request.headers.get("Authorization", "").partition(" ")[2]
            body = await request.content.read()
            call = Call(request.method, request.path, dict(request.query), token, body, time.monotonic())
            self._calls.append(call)
            self._open[call] = request
            return await self._answer(request, call)
        except (aiohttp.ClientError, OSError):
            return _abort(request)
        finally:
            self._open.pop(call, None)

    async def _answer(self, request, call):
        if fault := self._meeting(call, "delay"):
            await asyncio.sleep(fault.detail)
        fault = self._meeting(call, "fail", "drop", "lose reply", "hold", "expire")
        match fault and fault.kind:
            case "fail":
                return _refusal(call, *fault.detail)
            case "drop":
                return _abort(request)
            case "expire":
                event = {"type": "ERROR", "object": _status(410, "too old resource version")}
                return web.Response(text=json.dumps(event) + "\n", content_type="application/json")
            case "hold":
                if fault.detail:
                    _abort(request)
                await fault.over()
        query = call.query | ({"limit": self.page_size} if self.page_size and "limit" in call.query else {})
        headers = {
            name: request.headers[name]
            for name in ("Authorization", "Content-Type", "Accept")
            if name in request.headers
        }
        url = self._plane.url + request.rel_url.raw_path
        async with self._upstream.request(
            call.method, url, params=query, data=call.body or None, headers=headers
        ) as reply:
            call.status = reply.status
            if fault and fault.kind == "lose reply":
                await reply.read()
                return (
                    web.json_response(_status(fault.detail, "injected fault"), status=fault.detail)
                    if fault.detail
                    else _abort(request)
                )
            return await self._relay(request, call, reply)

    async def _relay(self, request, call, reply):
        headers = {
            name: reply.headers[name] for name in ("Content-Type", "Retry-After") if name in reply.headers
        }
        await self._wait_out_silence(call)
        if "watch" not in call.query:
            return web.Response(status=reply.status, headers=headers, body=await reply.read())
        response = web.StreamResponse(status=reply.status, headers=headers)
        await response.prepare(request)
        partial = b""
        async for chunk in reply.content.iter_any():
            await self._wait_out_silence(call)
            *lines, partial = (partial + chunk).split(b"\n")
            if fault := self._meeting(call, "swallow"):
                lines = [line for line in lines if fault.detail not in line]
            await response.write(b"".join(line + b"\n" for line in lines))
        await self._wait_out_silence(call)
        return response

    async def _wait_out_silence(self, call):
        while fault := self._meeting(call, "silence"):
            await fault.over()


def _refusal(call, status, retry_after):
    call.status = status
    headers = {"Retry-After": str(retry_after)} if retry_after else None
    return web.json_response(_status(status, "injected fault"), status=status, headers=headers)


def _abort(request):
    with suppress(AttributeError):
        request.transport.abort()
    return web.Response()


@pytest.fixture
def proxy(cluster_under_test):
    """Import this into a conftest.py. It fronts the cluster that the test also names."""
    started = Proxy(cluster_under_test.plane)
    yield started
    started.close()
