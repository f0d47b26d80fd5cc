"""The engine behind the page: it follows the cluster, and is never asked to decide."""

import random
import time
from collections.abc import Hashable
from typing import Any

from cachetools import LRUCache

from scheduler.analysis import caveats
from scheduler.controller.feed import Feed
from scheduler.controller.policy_store import POLICY_KIND
from scheduler.engine.engine import Engine
from scheduler.engine.kinds import KINDS
from scheduler.kube.client import ApiClient
from scheduler.kube.resources import NODES, PODS, SCHEDULING_POLICIES
from scheduler.model.policy import Policy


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
        self._has_own_policy = policy is not None
        if policy is not None:
            self.engine.set_policy(policy)
        # As in the other commands that only read.
        dispensable = {*KINDS, POLICY_KIND} - {NODES.kind, PODS.kind}
        self.feed = Feed(api, self.engine, follow_policy=policy is None, dispensable=dispensable)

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
