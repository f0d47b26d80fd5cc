"""The API server's limit: a client that binds waiting pods to nodes in turn.

It decides nothing, watches nothing and writes no events. Run as: round_robin.py URL CA_FILE, with TOKEN set.
"""

import asyncio
import gc
import itertools
import os
import signal
import ssl
import sys

import aiohttp
import msgspec
import uvloop

CALLS_AT_ONCE = 64
METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}


async def _list(session, path):
    async with session.get(path, headers=METADATA_ONLY) as response:
        return [item["metadata"] for item in msgspec.json.decode(await response.read())["items"]]


def _binding(pod, node):
    body = {"metadata": {"name": pod["name"], "uid": pod["uid"]}, "target": {"name": node["name"]}}
    return f"/api/v1/namespaces/{pod['namespace']}/pods/{pod['name']}/binding", msgspec.json.encode(body)


async def _send(session, bindings):
    for path, body in bindings:
        async with session.post(path, data=body) as response:
            await response.read()


async def main(url, ca_file):
    async with aiohttp.ClientSession(
        url,
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=ca_file)),
        headers={"Authorization": f"Bearer {os.environ['TOKEN']}", "Content-Type": "application/json"},
        skip_auto_headers=["Accept-Encoding"],
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        raise_for_status=True,
    ) as session:
        nodes = await _list(session, "/api/v1/nodes")
        pods = await _list(session, "/api/v1/pods?fieldSelector=spec.nodeName%3D")
        bindings = iter(list(map(_binding, pods, itertools.cycle(nodes))))
        # The handshakes are done before the clock starts.
        await asyncio.gather(*(_list(session, "/api/v1/namespaces") for _ in range(CALLS_AT_ONCE)))
        await asyncio.gather(*(_send(session, bindings) for _ in range(CALLS_AT_ONCE)))


if __name__ == "__main__":
    gc.disable()
    uvloop.run(main(*sys.argv[1:]))
    # It stays, like a scheduler, so that its memory can be read.
    signal.pause()
