"""Asks for the volumes promised to an assumed pod, and waits until its claims are bound.

Every write names the version of the object that it was decided on. So a volume that another claim has taken
meanwhile is never overwritten, and a write with no reply can safely be sent again.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from scheduler.cache.cluster import Cluster
from scheduler.cache.storage.store import ClaimAllocation
from scheduler.controller.reporter import is_transient
from scheduler.kube.client import ApiClient, NoReply
from scheduler.kube.resources import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES
from scheduler.model.record import PodRecord
from scheduler.model.storage import BOUND_BY_CONTROLLER, SELECTED_NODE, PersistentVolumeClaim
from scheduler.rules.volumes.migration import reaching

TIMEOUT_SECONDS = 600.0
_RETRY_SECONDS = 1.0
_CONCURRENCY = 16
# Every waiting pod looks again after a change, so the more there are, the more changes go into one look.
_REST_PER_WAITING_POD = 0.0003


class VolumeError(Exception):
    """The pod's volumes will not be ready on its node."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"binding volumes: {problem}")


class _Write(NamedTuple):
    path: str
    version: str
    annotations: dict[str, str]
    spec: dict[str, object]


@dataclass
class _Progress:
    promise: ClaimAllocation
    requested: bool = False
    """Whether the request is known to have been on the object. If it is gone again, it was turned down."""
    outdated: str | None = None
    """A version that the API server has left behind. Until the cache does too, it says nothing."""


class VolumeBinder:
    def __init__(self, api: ApiClient, cluster: Cluster) -> None:
        self._api, self._cluster, self._storage = api, cluster, cluster.storage
        self._slots = asyncio.Semaphore(_CONCURRENCY)
        self._waiters: set[asyncio.Event] = set()
        self._waking = False

    async def provide(self, pod: PodRecord, guard: Callable[[], bool]) -> None:
        """Returns once every claim is bound to a volume that the pod's node can reach."""
        pending = [_Progress(promise) for promise in self._storage.promised.get(pod, ())]
        if not pending:
            return
        node, news = self._cluster.node_of(pod), asyncio.Event()
        self._waiters.add(news)
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                while True:
                    news.clear()
                    pending = [each for each in pending if not self._is_kept(each.promise, node)]
                    if not pending:
                        return
                    # All are checked before any is sent, since a binding cannot be taken back.
                    writes = [(each, write) for each in pending if (write := self._next_write(each))]
                    if writes:
                        await self._send(*writes[0], guard)
                    else:
                        await news.wait()
        except TimeoutError:
            name = pending[0].promise.claim_key.partition("/")[2]
            raise VolumeError(f'PVC "{name}" was not bound within {TIMEOUT_SECONDS:g} s') from None
        finally:
            self._waiters.remove(news)

    def notice(self) -> None:
        """A node or a storage object changed."""
        if self._waiters and not self._waking:
            self._waking = True
            asyncio.get_running_loop().call_later(_REST_PER_WAITING_POD * len(self._waiters), self._wake)

    def _wake(self) -> None:
        self._waking = False
        for news in self._waiters:
            news.set()

    def _is_kept(self, promise: ClaimAllocation, node: str) -> bool:
        slot = self._cluster.nodes.slot_of(node)
        if slot is None:
            raise VolumeError(f'node "{node}" was deleted')
        claim = self._storage.claims.get(promise.claim_key)
        if claim is None or claim.metadata.uid != promise.claim_uid or claim.metadata.deletion_timestamp:
            raise VolumeError(f'PVC "{promise.claim_key.partition("/")[2]}" was deleted')
        volume = self._storage.volumes.get(claim.spec.volume_name) if claim.bound else None
        if volume and not reaching(self._cluster, volume)[slot]:
            raise VolumeError(f'pv "{volume.metadata.name}" node affinity doesn\'t match node "{node}"')
        return volume is not None

    def _next_write(self, progress: _Progress) -> _Write | None:
        claim = self._storage.claims[progress.promise.claim_key]
        if claim.spec.volume_name:
            return None
        return self._binding(progress, claim) if progress.promise.volume else self._selection(progress, claim)

    def _binding(self, progress: _Progress, claim: PersistentVolumeClaim) -> _Write | None:
        name, meta = progress.promise.volume, claim.metadata
        volume = self._storage.volumes.get(name)
        if volume is None:
            raise VolumeError(f'pv "{name}" was deleted')
        if volume.metadata.resource_version == progress.outdated:
            return None
        reference = volume.spec.claim_ref
        if reference and reference.uid == meta.uid:
            progress.requested = True
            return None
        if progress.requested or not (volume.available or volume.is_for(claim)):
            raise VolumeError(f'pv "{name}" is no longer free for PVC "{meta.name}"')
        identity = {"namespace": meta.namespace, "name": meta.name, "uid": meta.uid}
        return _Write(
            PERSISTENT_VOLUMES.path(name=name),
            volume.metadata.resource_version,
            # The volume controller may undo a binding with this mark, and not one that a user made.
            {} if reference else {BOUND_BY_CONTROLLER: "yes"},
            {"claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **identity}},
        )

    def _selection(self, progress: _Progress, claim: PersistentVolumeClaim) -> _Write | None:
        node, meta = progress.promise.node, claim.metadata
        if meta.resource_version == progress.outdated:
            return None
        if claim.selected_node == node:
            progress.requested = True
            return None
        if progress.requested or claim.selected_node is not None:
            raise VolumeError(f'provisioning failed for PVC "{meta.name}"')
        path = PERSISTENT_VOLUME_CLAIMS.path(meta.namespace, meta.name)
        return _Write(path, meta.resource_version, {SELECTED_NODE: node}, {})

    async def _send(self, progress: _Progress, write: _Write, guard: Callable[[], bool]) -> None:
        if not guard():
            raise VolumeError("this replica of Loadline is no longer the leader")
        metadata = {"resourceVersion": write.version, "annotations": write.annotations}
        body = msgspec.json.encode({"metadata": metadata, "spec": write.spec})
        with suppress(NoReply):
            async with self._slots:
                reply = await self._api.send(
                    "PATCH", write.path, body, content_type="application/merge-patch+json", guard=guard
                )
            if reply.ok or reply.status in (404, 409):
                progress.requested, progress.outdated = reply.ok, write.version
                return
            if not is_transient(reply.status):
                raise VolumeError(reply.message)
        await asyncio.sleep(_RETRY_SECONDS)
