"""What the operator reports, read from the engine."""

from itertools import chain
from typing import NamedTuple

from scheduler.analysis.overview.usage import policy_usage
from scheduler.engine.engine import Engine
from scheduler.model.policy import PolicyUsage


class GangCounts(NamedTuple):
    min_member: int
    waiting: int
    bound: int
    running: int
    succeeded: int
    failed: int


class EngineStatus:
    def __init__(self, engine: Engine, *, follows_policy: bool) -> None:
        self._engine, self._follows_policy = engine, follows_policy

    def policy_usage(self) -> PolicyUsage | None:
        return policy_usage(self._engine.cluster) if self._follows_policy else None

    def gang_counts(self, key: str) -> GangCounts | None:
        gangs = self._engine.cluster.gangs
        gang, group = gangs.by_key.get(key), gangs.groups.get(key)
        if gang is None or group is None or type(minimum := group.spec.min_member) is not int:
            return None
        if not any(map(self._engine.takes, chain(gang.waiting, gang.placed, gang.finished))):
            return None
        bound = sum(bool(pod.bound_to) for pod in gang.placed)
        succeeded, failed = gang.outcomes(minimum)
        return GangCounts(
            min_member=minimum,
            waiting=len(gang.waiting) + len(gang.placed) - bound,
            bound=bound,
            running=sum(pod.phase == "Running" for pod in gang.placed),
            succeeded=succeeded,
            failed=failed,
        )
