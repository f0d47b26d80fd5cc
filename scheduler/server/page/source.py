"""The engine behind the page: it follows the cluster, and is never asked to decide."""

import asyncio
import random
import time
from collections.abc import Hashable
from itertools import compress
from typing import Any

from cachetools import LRUCache

from scheduler.controller.feed import Feed
from scheduler.engine.engine import Engine
from scheduler.kube.client import ApiClient, Lane, NoReply
from scheduler.kube.resources import NODES, PODS, Resource
from scheduler.model.policy import Policy

_PATIENCE = 10.0


class ReadersFeed(Feed):
    """Does without the kinds that its user may not list, as the other commands that only read do."""

    def __init__(self, api: ApiClient, engine: Engine, *, follow_policy: bool) -> None:
        super().__init__(api, engine, follow_policy=follow_policy)
        self.warning = ""
        self._api = api
        self._narrowed = asyncio.Event()

    async def run(self) -> None:
        resources = [each.resource for each in self._reflectors]
        allowed = await asyncio.gather(*map(self._may_follow, resources))
        self._reflectors = list(compress(self._reflectors, allowed))
        self._stores = list(compress(self._stores, allowed))
        if denied := sorted(each.plural for each, may in zip(resources, allowed, strict=True) if not may):
            self.warning = (
                f"no permission to list {', '.join(denied)}. The page takes the cluster to have none, so it "
                "may differ from the scheduler"
            )
        self._narrowed.set()
        await super().run()

    async def synced(self) -> None:
        await self._narrowed.wait()
        await super().synced()

    async def _may_follow(self, resource: Resource) -> bool:
        """True in any doubt, since the feed itself reports every other fault."""
        if resource in (NODES, PODS):
            return True
        try:
            reply = await self._api.send(
                "GET", resource.path(), params={"limit": 1}, lane=Lane.READ, timeout=_PATIENCE
            )
        except NoReply:
            return True
        return reply.status != 403


class Source:
    def __init__(
        self, api: ApiClient, server: str, scheduler_name: str, policy: Policy | None, namespace: str | None
    ) -> None:
        self.server = server
        # If set, only its waiting pods and gangs are listed.
        self.namespace = namespace
        # It takes every scheduler's pods, so that its queue holds all that wait.
        self.engine = Engine(scheduler_name, clock=time.monotonic, rng=random.Random(0), takes=lambda _: True)
        self.cluster = self.engine.cluster
        self.explained: LRUCache[Hashable, dict[str, Any]] = LRUCache(8)
        if policy is not None:
            self.engine.set_policy(policy)
        self.feed = ReadersFeed(api, self.engine, follow_policy=policy is None)
