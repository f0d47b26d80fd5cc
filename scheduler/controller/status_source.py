"""What the operator reports, read from the engine."""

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

    def gang_counts(self) -> dict[str, GangCounts]:
        gangs, counts = self._engine.cluster.gangs, {}
        for key, group in gangs.groups.items():
            gang, minimum = gangs.by_key.get(key), group.spec.min_member
            if gang is None or type(minimum) is not int:
                continue
            if any(map(self._engine.takes, (*gang.waiting, *gang.placed, *gang.finished))):
                bound = sum(bool(pod.bound_to) for pod in gang.placed)
                succeeded, failed = gang.outcomes(minimum)
                counts[key] = GangCounts(
                    min_member=minimum,
                    waiting=len(gang.waiting) + len(gang.placed) - bound,
                    bound=bound,
                    running=sum(pod.phase == "Running" for pod in gang.placed),
                    succeeded=succeeded,
                    failed=failed,
                )
        return counts
