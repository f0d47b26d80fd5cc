"""kube-scheduler's pods that are about to be bound: those that /filter has passed, and preemptors.

kube-scheduler may ask about the next pod before it sends the last one's /bind. If the extender is
`ignorable`, it also binds a pod itself when /bind refuses. So a cap holds under a burst only if /filter
leaves room for every such pod, on every node that the pod could go to.

While a preemptor's victims leave, kube-scheduler keeps its room by requests alone. A lesser pod could take
its room under the policy, and the victims would have gone for nothing.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import CEILING, Mask, Vector
from scheduler.cache.holds import comes_before
from scheduler.engine.eviction.leaving import leaving_for
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.model.record import PodRecord
from scheduler.rules.profile import Profile
from scheduler.rules.rule import Check, Scope

# A /bind follows within milliseconds, unless kube-scheduler must first have volumes or devices made ready.
PROMPT_SECONDS = 3.0
SLOW_SECONDS = 60.0
_SLOW_AWAITED_SECONDS = 0.1
# Once its victims are gone, a preemptor that has not come by then is held by something else.
EVICTED_SECONDS = 30.0


class _Promise(NamedTuple):
    stand_in: PodRecord
    slots: Vector
    awaited_until: float
    expires: float


class Promises:
    def __init__(self, cluster: Cluster, profile: Profile, clock: Callable[[], float]) -> None:
        # kube-scheduler counts the pods that it has placed under its own rules.
        self._policy_rules = profile.policy_rules
        self._cluster, self._clock = cluster, clock
        self._by_pod: dict[str, _Promise] = {}
        self._preemptors: dict[str, float] = {}
        """When each loses its room."""

    def make(self, pod: PodRecord, slots: Vector) -> None:
        slow = self._cluster.needs(pod) or pod.shape.spec.resource_claims
        awaited, kept = (_SLOW_AWAITED_SECONDS, SLOW_SECONDS) if slow else (PROMPT_SECONDS, PROMPT_SECONDS)
        now = self._clock()
        self._by_pod[pod.key] = _Promise(_stand_in(pod), slots, now + awaited, now + kept)

    def make_for_preemptor(self, key: str) -> None:
        """It holds on the node that kube-scheduler nominates."""
        self._preemptors[key] = self._clock() + EVICTED_SECONDS

    def withdraw(self, key: str) -> None:
        self._by_pod.pop(key, None)

    def prune(self) -> None:
        """Drops those whose pod now counts on its node, and those that have run out."""
        now, pods = self._clock(), self._cluster.pods
        for key, promise in list(self._by_pod.items()):
            pod = pods.get(key)
            if now >= promise.expires or (pod and pod.placed and pod.uid == promise.stand_in.uid):
                del self._by_pod[key]
        for key, expires in list(self._preemptors.items()):
            pod = pods.get(key)
            if pod and (pod.placed or pod.terminating):
                del self._preemptors[key]
            elif pod and leaving_for(self._cluster, pod, pod.nominated_to):
                self.make_for_preemptor(key)
            elif now >= expires:
                del self._preemptors[key]

    def any_due(self) -> bool:
        """Whether a /bind is about to come, and so is worth waiting for."""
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
        others += self._preemptors_ahead_of(pod)
        if not others:
            return []
        with cluster.trial():
            # Counted on one node, a pod takes its part of the shared counters once.
            for other, slots in others:
                cluster.place(other, int(slots[0]), allocate=False)
            checks = Evaluation(cluster, pod, self._policy_rules).checks
            return [
                Check(_refused(check, others) if rule.scope is Scope.POLICY else check.refused, check.reason)
                for rule, check in checks
            ]

    def _preemptors_ahead_of(self, pod: PodRecord) -> Iterator[tuple[PodRecord, Vector]]:
        # Two preemptors of one priority must not wait for each other.
        is_preemptor = bool(pod.nominated_to)
        for key in self._preemptors.keys() - self._by_pod.keys() - {pod.key}:
            other = self._cluster.pods.get(key)
            if other and comes_before(other, pod) and not (is_preemptor and comes_before(pod, other)):
                slot = self._cluster.nodes.slot_of(other.nominated_to)
                if slot is not None:
                    yield _stand_in(other), np.array([slot])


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
