"""Decides a gang in one step."""

from scheduler.cache.gangs import Gang
from scheduler.engine.decisions import INVALID_GANG, Decision
from scheduler.engine.placer import Placer
from scheduler.engine.refusal import Refusal
from scheduler.model.record import PodRecord


class GangPlacer:
    def __init__(self, placer: Placer) -> None:
        self._placer = placer

    def decide(self, gang: Gang, pod: PodRecord) -> list[Decision]:
        return [self._placer.park(pod, Refusal(INVALID_GANG, "Loadline cannot schedule gangs yet", 0))]
