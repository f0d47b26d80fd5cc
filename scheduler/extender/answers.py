"""Loadline's answers to kube-scheduler: which nodes pass, how they rank, whom to evict, whether to bind."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, repeat
from typing import NamedTuple

import numpy as np
from cachetools import TTLCache

from scheduler.cache.columns import Mask, Vector
from scheduler.engine.decisions import UNSCHEDULABLE, Bind
from scheduler.engine.engine import Engine
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.extender.evictions import Eviction, sufficient
from scheduler.extender.own_way import out_of_its_own_way
from scheduler.extender.profile import as_extender
from scheduler.extender.promises import Promises
from scheduler.extender.set_aside import SetAside
from scheduler.model.policy import Policy
from scheduler.model.record import PodRecord
from scheduler.rules.rule import Check

MAX_SCORE = 10
UNKNOWN_NODE = "node(s) are not known to Loadline"
PROMISED = "counting pods that are about to be bound"

_NO_POLICY = Policy()
# Of the evictions that were not enough, this many are tried again as the cluster changes.
_WATCHED_EVICTIONS = 16
# kube-scheduler may see a pod before Loadline does, so a pod that is not in the cache may yet come.
_UNSEEN_SECONDS = 30.0
# kube-scheduler waits up to ten minutes for a pod's volumes before it binds.
_ASKED_SECONDS = 660.0
_MOST_ASKED = 50_000


class Filtered(NamedTuple):
    passed: list[int]
    """Positions in the list of nodes."""
    failed: dict[str, str]
    """By node, the reason. Evicting pods could help there."""
    unresolvable: dict[str, str]


class BindError(Exception):
    """Says why a pod may not be bound."""


class Extender:
    def __init__(self, engine: Engine, clock: Callable[[], float]) -> None:
        self._engine, self._cluster, self._clock = engine, engine.cluster, clock
        self.profile = as_extender(engine.profile)
        self.promises = Promises(engine, self.profile, clock)
        self.set_aside: dict[str, SetAside] = {}
        self.asked_about: TTLCache[str, None] = TTLCache(_MOST_ASKED, _ASKED_SECONDS, timer=clock)
        """The UIDs of the pods that the guard holds to the policy."""

    def filter(self, pod: PodRecord, names: Sequence[str], *, can_wait: bool = False) -> Filtered | None:
        """With `can_wait`, gives None if the answer depends on a binding that is about to come."""
        slots = self._slots(names)
        with out_of_its_own_way(self._engine, pod):
            evaluation = Evaluation(self._cluster, pod, self.profile)
            contested = self.promises.contested(pod)
        open_nodes = _uncontested(evaluation.feasible, contested)
        passes = _pick(open_nodes, slots)
        if can_wait and (passes != _pick(evaluation.feasible, slots)).any() and self.promises.any_due():
            return None

        answer = Filtered(passes.nonzero()[0].tolist(), {}, {})
        undecided = ~passes
        for refused, reason, resolvable in self._objections(evaluation, contested):
            if not undecided.any():
                break
            nodes = undecided & ~_pick(~refused, slots)
            undecided &= ~nodes
            failures = answer.failed if resolvable else answer.unresolvable
            failures.update(zip(map(names.__getitem__, nodes.nonzero()[0].tolist()), repeat(reason)))
        self._remember(pod, slots[passes], open_nodes, len(names))
        return answer

    def prioritize(self, pod: PodRecord, names: Sequence[str]) -> list[int]:
        """0 for a node that does not pass. The others get 1 to 10, and only the best get 10."""
        slots = self._slots(names)
        scores = np.zeros(len(names), np.int64)
        with out_of_its_own_way(self._engine, pod):
            evaluation = Evaluation(self._cluster, pod, self.profile)
            passes = _pick(evaluation.feasible, slots)
            if passes.any():
                among = np.zeros_like(evaluation.feasible)
                among[slots[passes]] = True
                totals = evaluation.totals(among)[slots[passes]]
                behind = (totals.max() - totals) * (MAX_SCORE - 1)
                scores[passes] = MAX_SCORE - np.ceil(behind / (np.ptp(totals) or 1))
        result: list[int] = scores.tolist()
        return result

    def preempt(self, pod: PodRecord, proposed: dict[str, Eviction]) -> dict[str, Eviction]:
        """Keeps the nodes where the pod passes once the victims are gone, with more victims if need be."""
        # A pod that is only counted causes no eviction.
        with (
            self._cluster.trial(without=self._engine.counts.stand_ins()),
            out_of_its_own_way(self._engine, pod),
        ):
            evaluation = Evaluation(self._cluster, pod, self.profile)
            kept = sufficient(evaluation, proposed)
        if proposed and pod.uid and not kept:
            aside = self.set_aside.get(pod.key)
            if aside is None or aside.uid != pod.uid or aside.woken:
                aside = self._put_aside(pod, evaluation.feasible, 0)
            aside.proposed = dict(islice(proposed.items(), _WATCHED_EVICTIONS))
            aside.revision = -1
        return kept

    def assume(self, key: str, uid: str, node: str) -> Bind:
        """Checks the pod again and counts it on the node, or raises `BindError`."""
        cluster = self._cluster
        pod, slot = cluster.pods.get(key), cluster.nodes.slot_of(node)
        self.asked_about[uid] = None
        if pod is None:
            raise BindError(f"pod {key} was not found")
        if pod.uid != uid:
            raise BindError(f'pod {key} does not have the UID "{uid}"')
        if pod.bound_to or pod.placed:
            state = "bound" if pod.bound_to else "being bound"
            raise BindError(f"pod {key} is already {state} to {pod.bound_to or cluster.node_of(pod)}")
        if pod.terminating or pod.finished:
            raise BindError(f"pod {key} has ended, or is being deleted")
        if pod.gated:
            raise BindError(f"pod {key} has scheduling gates")
        if self._engine.takes(pod):
            raise BindError(f"pod {key} names {pod.scheduler_name} as its scheduler, which binds it itself")
        if slot is None:
            raise BindError(f'node "{node}" is not known to Loadline')
        with out_of_its_own_way(self._engine, pod):
            reasons = Evaluation(cluster, pod, self.profile).reasons(slot)
        if reasons:
            raise BindError(f"pod {key} does not fit {node}: {', '.join(each.reason for each in reasons)}")
        # kube-scheduler has seen to its volumes and devices.
        cluster.place(pod, slot, allocate=False)
        self.promises.withdraw(key)
        self.set_aside.pop(key, None)
        return Bind(pod, node, self.profile)

    def adopt_waiting(self) -> None:
        """For a new leader, which cannot know what the last one refused."""
        for pod in self._cluster.pods.values():
            shown = pod.unscheduled
            if shown and shown.reason == UNSCHEDULABLE and not self._engine.takes(pod):
                earlier = self.set_aside.get(pod.key)
                self.set_aside[pod.key] = SetAside(
                    pod.uid, self._clock(), earlier.proposed if earlier else {}
                )

    def set_aside_in_order(self) -> list[str]:
        """By priority, so that those woken first are those that kube-scheduler would try first."""
        pods = self._cluster.pods
        return sorted(self.set_aside, key=lambda key: -pods[key].priority if key in pods else 0)

    def due(self, key: str) -> PodRecord | None:
        """The refused pod, if kube-scheduler should try it again."""
        cluster = self._cluster
        aside, pod = self.set_aside.get(key), cluster.pods.get(key)
        if aside is None:
            return None
        if pod is None or pod.uid != aside.uid:
            if self._clock() - aside.since > _UNSEEN_SECONDS:
                del self.set_aside[key]
            return None
        if pod.placed or pod.terminating or pod.finished or self._engine.takes(pod):
            del self.set_aside[key]
            return None
        if aside.woken or aside.revision == cluster.revision:
            return None
        # Read before the trial of promised pods raises it, so that the pod is checked again when they lapse.
        revision = cluster.revision
        with out_of_its_own_way(self._engine, pod):
            evaluation = Evaluation(cluster, pod, self.profile)
            open_nodes = _uncontested(evaluation.feasible, self.promises.contested(pod))
            if aside.could_use(open_nodes) or sufficient(evaluation, aside.proposed):
                return pod
        aside.revision = revision
        return None

    def _slots(self, names: Sequence[str]) -> Vector:
        """-1 for a name that has none."""
        return np.fromiter(map(self._cluster.slots.index.get, names, repeat(-1)), np.int64, len(names))

    def _objections(self, evaluation: Evaluation, contested: list[Check]) -> Iterator[tuple[Mask, str, bool]]:
        """Those that no eviction can meet come first, since one of them makes a node hopeless."""
        yield ~self._cluster.nodes.present, UNKNOWN_NODE, False
        for _, check in evaluation.checks:
            if (closed := check.hopeless) is not None:
                yield closed, check.reason, False
        for _, check in evaluation.checks:
            yield check.refused, check.reason, True
        for check in contested:
            yield check.refused, f"{check.reason}, {PROMISED}", True

    def _remember(self, pod: PodRecord, passed: Vector, open_nodes: Mask, offered: int) -> None:
        if not (pod.uid and offered):
            # A hand-written call, after which nothing is bound and nobody waits.
            return
        self.asked_about[pod.uid] = None
        self.promises.withdraw(pod.key)
        if not len(passed):
            self._put_aside(pod, open_nodes, offered)
            return
        self.set_aside.pop(pod.key, None)
        if self._cluster.policy != _NO_POLICY:
            self.promises.make(pod, passed)

    def _put_aside(self, pod: PodRecord, open_nodes: Mask, offered: int) -> SetAside:
        aside = self.set_aside.get(pod.key)
        if aside is None or aside.uid != pod.uid:
            aside = self.set_aside[pod.key] = SetAside(pod.uid, self._clock(), {})
        aside.proposed = {}
        aside.again(open_nodes, offered, len(self._cluster.nodes))
        return aside


def _pick(mask: Mask, slots: Vector) -> Mask:
    """False at the slot -1."""
    picked: Mask = np.append(mask, False)[slots]
    return picked


def _uncontested(feasible: Mask, contested: list[Check]) -> Mask:
    for check in contested:
        feasible = feasible & ~check.refused
    return feasible
