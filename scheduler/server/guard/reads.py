"""What the guard asks the API server, where its cache may be behind."""

import asyncio

import msgspec

from scheduler.cache.cluster import Cluster
from scheduler.cache.nodes import NodeRecord
from scheduler.guard.verdicts import NodeNow
from scheduler.kube.client import ApiClient, NoReply, Refused
from scheduler.kube.decoding import decode
from scheduler.kube.resources import NODES, PODS, RESOURCE_CLAIMS
from scheduler.model.devices.claims import Claim, ResourceClaim
from scheduler.model.meta import Object, Wire
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.record import PodRecord, record_of

# Anyone can send a review, and must not be able to flood the API server by that.
_READS_AT_ONCE = 16
_READ_SECONDS = 5.0


class _Nodes(Wire):
    items: list[Node]


class _Pods(Wire):
    items: list[Object]


_POD, _NODES, _PODS = msgspec.json.Decoder(Pod), msgspec.json.Decoder(_Nodes), msgspec.json.Decoder(_Pods)
_CLAIM = msgspec.json.Decoder(ResourceClaim)


class Unknown(Exception):
    """The API server gave no usable answer."""


class Reads:
    def __init__(self, api: ApiClient, cluster: Cluster) -> None:
        self._api, self._cluster = api, cluster
        self._turns = asyncio.Semaphore(_READS_AT_ONCE)

    async def pod(self, namespace: str, name: str) -> PodRecord | None:
        body = await self._get(PODS.path(namespace, name))
        try:
            return record_of(decode(_POD, body)) if body else None
        except ValueError as error:
            raise Unknown(f"the pod cannot be read: {error}") from error

    async def claim(self, namespace: str, name: str) -> Claim | None:
        body = await self._get(RESOURCE_CLAIMS.path(namespace, name))
        try:
            return Claim.of(decode(_CLAIM, body)) if body else None
        except ValueError as error:
            raise Unknown(f"the claim cannot be read: {error}") from error

    async def node(self, name: str) -> NodeNow:
        slot = self._cluster.slots.index.get(name)
        bound = [each for each in self._cluster.pods_on[slot] if each.bound_to] if slot is not None else []
        # Both come from the server's watch cache, as the other scheduler's knowledge did.
        version = max((int(each.version) for each in bound if each.version.isdecimal()), default=0)
        running = f"spec.nodeName={name},status.phase!=Succeeded,status.phase!=Failed"
        nodes = await self._get(NODES.path(), fieldSelector=f"metadata.name={name}", resourceVersion=0)
        pods = await self._get(
            PODS.path(), fieldSelector=running, resourceVersion=version, resourceVersionMatch="NotOlderThan"
        )
        try:
            record = next(map(NodeRecord.of, decode(_NODES, nodes).items), None)
            present = {each.metadata.uid for each in decode(_PODS, pods).items}
        except ValueError as error:
            raise Unknown(f"the node cannot be read: {error}") from error
        return NodeNow(record, [each for each in bound if each.uid not in present])

    async def _get(self, path: str, **params: str | int) -> bytes:
        """Empty if there is no such object."""
        try:
            async with self._turns:
                return await self._api.find(path, _READ_SECONDS, **params) or b""
        except (NoReply, Refused) as error:
            raise Unknown(str(error)) from error
