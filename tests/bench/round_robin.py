"""The API server's limit: a client that binds waiting pods to nodes in turn.

It decides nothing, watches nothing and writes no events.
Run as: round_robin.py URL CA_FILE LABEL VICTIMS, with TOKEN set. Pods with that label are left waiting.
With VICTIMS above 0 it first makes a preemption's calls, for that many of the node's pods.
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
_PATCH = {"Content-Type": "application/strategic-merge-patch+json"}


async def _list(session, path):
    async with session.get(path, headers=METADATA_ONLY) as response:
        return [item["metadata"] for item in msgspec.json.decode(await response.read())["items"]]


def _call(method, pod, suffix, body, headers=None):
    path = f"/api/v1/namespaces/{pod['namespace']}/pods/{pod['name']}{suffix}"
    return method, path, msgspec.json.encode(body), headers


def _binding(pod, node):
    body = {"metadata": {"name": pod["name"], "uid": pod["uid"]}, "target": {"name": node["name"]}}
    return _call("POST", pod, "/binding", body)


def _preemption(pod, node, victims):
    """What both schedulers write: the nomination, and a mark and a deletion for each victim."""
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    marked = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    nomination = {"nominatedNodeName": node["name"], "conditions": [refused]}
    yield _call("PATCH", pod, "/status", {"status": nomination}, _PATCH)
    for victim in victims:
        yield _call("PATCH", victim, "/status", {"status": {"conditions": [marked]}}, _PATCH)
        yield _call("DELETE", victim, "", {})


async def _calls_for(session, pod, node, victims):
    if not victims:
        return [_binding(pod, node)]
    placed = await _list(
        session, f"/api/v1/pods?fieldSelector=spec.nodeName%3D{node['name']}&resourceVersion=0"
    )
    return [*_preemption(pod, node, placed[:victims]), _binding(pod, node)]


async def _send(session, jobs):
    for method, path, body, headers in itertools.chain.from_iterable(jobs):
        async with session.request(method, path, data=body, headers=headers) as response:
            await response.read()


async def main(url, ca_file, label, victims):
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
        pods = await _list(session, f"/api/v1/pods?fieldSelector=spec.nodeName%3D&labelSelector=!{label}")
        pairs = zip(pods, itertools.cycle(nodes))
        jobs = iter([await _calls_for(session, pod, node, int(victims)) for pod, node in pairs])
        # The handshakes are done before the clock starts.
        await asyncio.gather(*(_list(session, "/api/v1/namespaces?limit=1") for _ in range(CALLS_AT_ONCE)))
        await asyncio.gather(*(_send(session, jobs) for _ in range(CALLS_AT_ONCE)))


if __name__ == "__main__":
    gc.disable()
    uvloop.run(main(*sys.argv[1:]))
    # It stays, like a scheduler, so that its memory can be read.
    signal.pause()
