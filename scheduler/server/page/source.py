"""The engine behind the page: it follows the cluster, and is never asked to decide."""

import asyncio
import random
import time
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

from cachetools import LRUCache

from scheduler.analysis import caveats
from scheduler.controller.feed import Feed
from scheduler.controller.policy_store import POLICY_KIND
from scheduler.engine.engine import Engine
from scheduler.engine.kinds import KINDS
from scheduler.kube.client import ApiClient, Lane, NoReply
from scheduler.kube.resources import NODES, PODS, SCHEDULING_POLICIES
from scheduler.model.policy import Policy

_PULSE_SECONDS = 2.0
_PULSE_PATIENCE = 10.0


class Source:
    def __init__(
        self, api: ApiClient, server: str, scheduler_name: str, policy: Policy | None, namespace: str | None
    ) -> None:
        self.server = server
        # If set, only its pods and gangs are listed.
        self.namespace, self.prefix = namespace, f"{namespace}/" if namespace else ""
        self._api, self._current_at = api, time.monotonic()
        # It takes every scheduler's pods, so that its queue holds all that wait.
        self.engine = Engine(scheduler_name, clock=time.monotonic, rng=random.Random(0), takes=lambda _: True)
        self.cluster = self.engine.cluster
        self.explained: LRUCache[Hashable, dict[str, Any]] = LRUCache(8)
        self._has_own_policy = policy is not None
        if policy is not None:
            self.engine.set_policy(policy)
        # As in the other commands that only read.
        dispensable = {*KINDS, POLICY_KIND} - {NODES.kind, PODS.kind}
        self.feed = Feed(api, self.engine, follow_policy=policy is None, dispensable=dispensable)

    @property
    def age(self) -> float:
        """The seconds since the cache was last known to be current."""
        return time.monotonic() - self._current_at

    async def take_pulse(self) -> None:
        """A quiet watch looks like a frozen server for half a minute. This tells them apart in seconds."""
        self._current_at = time.monotonic()
        while True:
            with suppress(NoReply):
                reply = await self._api.send("GET", "/version", lane=Lane.READ, timeout=_PULSE_PATIENCE)
                if self.feed.live and reply.status < 500:
                    self._current_at = time.monotonic()
            await asyncio.sleep(_PULSE_SECONDS)

    def follow_nominations(self) -> None:
        """An engine reads a nomination only when it first sees the pod, as it makes later ones itself."""
        for waiting in self.engine.queue.entries:
            self.engine.follow_nomination(waiting)

    @property
    def caveats(self) -> list[str]:
        if self._has_own_policy:
            return [caveats.GIVEN_POLICY]
        if SCHEDULING_POLICIES.plural in self.feed.missed:
            return [caveats.HIDDEN_POLICY]
        return caveats.on_cluster_policy(self.feed.policy.resource, self.engine.scheduler_name)

    @property
    def warning(self) -> str:
        if not (missed := self.feed.missed):
            return ""
        return (
            f"no permission to list {', '.join(missed)}. The page takes the cluster to have none, so it "
            "may differ from the scheduler"
        )
