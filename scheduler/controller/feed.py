"""Follows the cluster, and passes every change to the engine."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

import msgspec

from scheduler.cache.daemon_sets import DEFAULTING_KINDS
from scheduler.cache.devices.store import Devices
from scheduler.controller.nudge import nudge
from scheduler.controller.policy_store import POLICY_KIND, Document, PolicyStore
from scheduler.engine.engine import Engine
from scheduler.engine.kinds import KINDS
from scheduler.kube.client import ApiClient
from scheduler.kube.decoding import decode, key_of, stub_of
from scheduler.kube.reflector import Reflector
from scheduler.kube.resources import BY_KIND, PODS
from scheduler.model.meta import Meta, Wire
from scheduler.model.record import unreadable_record

log = logging.getLogger(__name__)

_CUSTOM_KINDS = (POLICY_KIND, "PodGroup")


class _Placement(Wire):
    node_name: str = ""
    scheduler_name: str = ""


class _BarePod(Wire):
    metadata: Meta
    spec: _Placement


class _Store:
    def __init__(self, kind: str, engine: Engine, on_change: Callable[[str], None]) -> None:
        self._kind, self._engine, self._on_change = kind, engine, on_change
        self._versions: dict[str, str] = {}

    def upsert(self, obj: Any) -> None:
        self._engine.observe(obj)
        self._versions[obj.metadata.key] = obj.metadata.resource_version
        self._on_change(self._kind)

    def remove(self, key: str) -> None:
        self._engine.remove(self._kind, key)
        self._versions.pop(key, None)
        self._on_change(self._kind)

    def version(self, key: str) -> str | None:
        return self._versions.get(key)

    def keys(self) -> Iterable[str]:
        return self._versions

    def unreadable(self, raw: bytes, error: str) -> None:
        key = key_of(stub_of(msgspec.Raw(raw)))
        log.warning("Leaving out %s %s, which cannot be read: %s", self._kind, key, error)
        self.remove(key)


class _PodStore(_Store):
    """Answers from the cache itself, so that an audit checks what decisions are made on."""

    def upsert(self, obj: Any) -> None:
        known = None if obj.spec.node_name else self._engine.cluster.pods.get(obj.metadata.key)
        if known and known.bound_to:
            # If etcd was restored from a backup, the UID is the same, and it would stay assumed for good.
            self._engine.remove(self._kind, known.key)
        self._engine.observe(obj)
        self._on_change(self._kind)

    def version(self, key: str) -> str | None:
        pod = self._engine.cluster.pods.get(key)
        return pod.version if pod else None

    def keys(self) -> Iterable[str]:
        return self._engine.cluster.pods

    def unreadable(self, raw: bytes, error: str) -> None:
        pod = decode(msgspec.json.Decoder(_BarePod), raw)
        log.warning("Cannot read pod %s: %s", pod.metadata.key, error)
        self._engine.observe_pod(
            unreadable_record(pod.metadata, pod.spec.node_name, pod.spec.scheduler_name, error)
        )
        self._on_change(self._kind)


class _NodeStore(_Store):
    def version(self, key: str) -> str | None:
        nodes = self._engine.cluster.nodes
        slot = nodes.slot_of(key)
        return None if slot is None else nodes.records[slot].version


class Feed:
    """`on_change` is called with the kind after each object, and when a watch fails or recovers.

    It does without those of the `dispensable` kinds that it may not read.
    """

    def __init__(
        self,
        api: ApiClient,
        engine: Engine,
        *,
        follow_policy: bool,
        dispensable: Collection[str] = (*DEFAULTING_KINDS, *Devices.kinds),
        watch_timeout: float = 30.0,
        audit_period: float = 1800.0,
        on_change: Callable[[str], None] = lambda kind: None,
    ) -> None:
        self.live = False
        """Whether the engine knows all that the API server does."""
        self._api, self._engine, self._on_change = api, engine, on_change
        stores = {"Pod": _PodStore, "Node": _NodeStore}
        kinds: dict[str, Any] = KINDS | ({POLICY_KIND: Document} if follow_policy else {})
        own_policy = f"metadata.name={engine.scheduler_name}"
        self.policy = PolicyStore(engine, on_change)
        self._reflectors: list[Reflector[Any]] = [
            Reflector(
                api,
                BY_KIND[kind],
                struct,
                self.policy if kind == POLICY_KIND else stores.get(kind, _Store)(kind, engine, on_change),
                field_selector=own_policy if kind == POLICY_KIND else None,
                optional=kind in _CUSTOM_KINDS or kind in Devices.kinds,
                dispensable=kind in dispensable,
                watch_timeout=watch_timeout,
                audit_period=audit_period,
                on_state=self._state_changed,
            )
            for kind, struct in kinds.items()
        ]

    @property
    def stalled_for(self) -> float:
        """For how many seconds the watch that is furthest behind has got nowhere. 0 while it is live."""
        return max(each.stalled_for for each in self._reflectors)

    @property
    def missed(self) -> list[str]:
        """The resources that it may not read, and that could change a decision under the present policy."""
        cluster = self._engine.cluster
        idle = [
            *(() if cluster.policy.reserve_for_daemon_sets else DEFAULTING_KINDS),
            *(() if cluster.devices.naming else Devices.kinds),
        ]
        return self.forbidden(set(BY_KIND).difference(idle))

    def forbidden(self, kinds: Collection[str]) -> list[str]:
        """Of these kinds, the resources that it may not read."""
        refused = (each.resource for each in self._reflectors if each.forbidden)
        return sorted(each.plural for each in refused if each.kind in kinds)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for reflector in self._reflectors:
                tasks.create_task(reflector.run())

    async def synced(self) -> None:
        """Raises `UserError` if something cannot be listed or watched at all."""
        for reflector in self._reflectors:
            await reflector.synced()

    async def catch_up(self, permit: Callable[[], bool]) -> None:
        """For a new leader. It may write to a waiting pod, while `permit` holds."""
        nudges = {PODS: partial(nudge, self._api, self._engine, permit)}
        await asyncio.gather(*(each.catch_up(nudges.get(each.resource)) for each in self._reflectors))

    def _state_changed(self, _: bool) -> None:
        self.live = all(reflector.live for reflector in self._reflectors)
        cluster = self._engine.cluster
        cluster.note_devices(cluster.devices.set_unavailable(self._why_no_devices()))
        self._on_change("")

    def _why_no_devices(self) -> str:
        if forbidden := self.forbidden(Devices.needed_kinds):
            return f"Loadline has no permission to list and watch {' and '.join(forbidden)}"
        absent = (each.resource for each in self._reflectors if not each.served)
        version = next((each.api_version for each in absent if each.kind in Devices.needed_kinds), "")
        return version and f"the API server does not serve {version}"
