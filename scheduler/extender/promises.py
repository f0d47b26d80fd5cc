"""kube-scheduler's pods that /filter has passed, and that are about to be bound.

kube-scheduler may ask about the next pod before it binds the last. So a cap holds under a burst only if
/filter leaves room for every such pod, on every node that the pod could go to.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scheduler.cache.columns import CEILING, Mask, Vector
from scheduler.engine.engine import Engine
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.model.devices.classes import class_counted
from scheduler.model.record import PodRecord
from scheduler.rules.policy.shared_limits import counters_of, joint_share
from scheduler.rules.profile import Profile
from scheduler.rules.rule import Check, Scope

# A binding follows within milliseconds, unless kube-scheduler must first have volumes or devices made ready.
PROMPT_SECONDS = 3.0
SLOW_SECONDS = 60.0
_SLOW_AWAITED_SECONDS = 0.1


class _Promise(NamedTuple):
    stand_in: PodRecord
    slots: Vector
    awaited_until: float
    expires: float


class Promises:
    def __init__(self, engine: Engine, profile: Profile, clock: Callable[[], float]) -> None:
        # kube-scheduler counts the pods that it has placed under its own rules.
        self._policy_rules = profile.policy_rules
        self._cluster, self._counts, self._clock = engine.cluster, engine.counts, clock
        self._by_pod: dict[str, _Promise] = {}

    def make(self, pod: PodRecord, slots: Vector) -> None:
        slow = self._cluster.needs(pod)
        awaited, kept = (_SLOW_AWAITED_SECONDS, SLOW_SECONDS) if slow else (PROMPT_SECONDS, PROMPT_SECONDS)
        now = self._clock()
        self._by_pod[pod.key] = _Promise(_stand_in(pod), slots, now + awaited, now + kept)

    def withdraw(self, key: str) -> None:
        self._by_pod.pop(key, None)

    def prune(self) -> None:
        """Drops those whose pod now counts on its node, and those that have run out."""
        now = self._clock()
        for key, promise in list(self._by_pod.items()):
            pod = self._cluster.as_cached(promise.stand_in)
            if now >= promise.expires or pod.placed or self._counts.stand_ins(pod.uid):
                del self._by_pod[key]

    def any_due(self) -> bool:
        """Whether a binding is about to come, and so is worth waiting for."""
        self.prune()
        now = self._clock()
        return any(now < each.awaited_until for each in self._by_pod.values())

    def contested(self, pod: PodRecord) -> list[Check]:
        """The policy's checks on the pod, if each promised pod were on all of its nodes at once."""
        cluster = self._cluster
        self.prune()
        others = [
            (each.stand_in, slots)
            for key, each in self._by_pod.items()
            if key != pod.key and len(slots := each.slots[cluster.nodes.present[each.slots]])
        ]
        if not others:
            return []
        # A placed pod takes no devices, so theirs come off the limits.
        promised = [other for other, _ in others]
        limits = {
            (each.budget.name if each.budget else None, each.resource): each.limit
            - joint_share(cluster, each, promised)
            for each in counters_of(cluster, pod.namespace)
            if class_counted(each.resource)
        }
        rules = dataclasses.replace(self._policy_rules, raised=limits) if limits else self._policy_rules
        with cluster.trial():
            # Counted on one node, a pod takes its part of the shared counters once.
            for other, slots in others:
                cluster.place(other, int(slots[0]), allocate=False)
                if holder := cluster.pods.get(other.key):
                    cluster.release_hold(holder)
            checks = Evaluation(cluster, pod, rules).checks
            return [
                Check(_refused(check, others) if rule.scope is Scope.POLICY else check.refused, check.reason)
                for rule, check in checks
            ]


def _stand_in(pod: PodRecord) -> PodRecord:
    # The policy reads no labels, and without them it joins no gang.
    return dataclasses.replace(pod, labels={}, slot=-1)


def _refused(check: Check, others: list[tuple[PodRecord, Vector]]) -> Mask:
    room = check.room
    if room is None:
        return check.refused
    spare = room.spare.copy()
    for other, slots in others:
        # Under the policy's rules, a pod takes the same from whichever node it is on.
        share, rest = min(room.share(other, int(slots[0])), CEILING), slots[1:]
        spare[rest] = np.maximum(spare[rest] - share, -CEILING)
    return room.lacking(spare)
