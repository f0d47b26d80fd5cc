"""The cluster's SchedulingPolicy: puts each version in force or rejects it, and logs which."""

import logging
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec

from scheduler.engine.engine import Engine
from scheduler.kube.resources import SCHEDULING_POLICIES
from scheduler.model.meta import Meta
from scheduler.model.policy import BrokenPolicy, Policy
from scheduler.model.policy_document import PolicyFollower, rejection_of

log = logging.getLogger(__name__)

POLICY_KIND = SCHEDULING_POLICIES.kind


class Document(dict[str, Any]):
    """A whole custom resource, since a struct would drop a misspelt key."""

    @property
    def metadata(self) -> Meta:
        return msgspec.convert(self["metadata"], Meta)


class Rejection(NamedTuple):
    metadata: Meta
    message: str


class PolicyStore:
    def __init__(self, engine: Engine, on_change: Callable[[str], None]) -> None:
        self.resource: Document | None = None
        self.rejection: Rejection | None = None
        """Of the latest version. It stays the same object while that version does."""
        self._engine, self._on_change = engine, on_change
        self._follower = PolicyFollower()

    def upsert(self, obj: Document) -> None:
        former, self.resource = self.resource, obj
        in_force, now = self._follower.in_force(obj), obj.metadata
        if former is None or (former.metadata.uid, former.metadata.generation) != (now.uid, now.generation):
            message = rejection_of(obj, in_force)
            self.rejection = Rejection(now, message) if message else None
            if message:
                log.warning("%s", message)
            else:
                log.info("Generation %d of the SchedulingPolicy %s is in force", now.generation, now.name)
        self._enforce(in_force)

    def remove(self, key: str) -> None:
        log.info("The SchedulingPolicy %s was deleted, so no policy is in force", key)
        self.resource = self.rejection = None
        self._enforce(Policy())

    def version(self, key: str) -> str | None:
        return self.resource.metadata.resource_version if self.resource else None

    def keys(self) -> Iterable[str]:
        return [self.resource.metadata.key] if self.resource else []

    def unreadable(self, raw: bytes, error: str) -> None:
        log.warning("Cannot read the SchedulingPolicy, so every pod waits: %s", error)
        self._enforce(BrokenPolicy(error))

    def _enforce(self, policy: Policy | BrokenPolicy) -> None:
        self._engine.set_policy(policy)
        self._on_change(POLICY_KIND)
