"""The engine behind the page: it follows the cluster, and is never asked to decide."""

import random
import time

from scheduler.controller.feed import Feed
from scheduler.engine.engine import Engine
from scheduler.kube.client import ApiClient
from scheduler.model.policy import Policy


class Source:
    def __init__(self, api: ApiClient, server: str, scheduler_name: str, policy: Policy | None) -> None:
        self.server = server
        # It takes every scheduler's pods, so that its queue holds all that wait.
        self.engine = Engine(scheduler_name, clock=time.monotonic, rng=random.Random(0), takes=lambda _: True)
        self.cluster = self.engine.cluster
        if policy is not None:
            self.engine.set_policy(policy)
        self.feed = Feed(api, self.engine, follow_policy=policy is None)
