"""Admits or refuses another scheduler's binding, and counts what it admits."""

from collections import Counter
from collections.abc import Callable, Container
from enum import StrEnum
from typing import NamedTuple

from cachetools import TTLCache

from scheduler.cache.nodes import NodeRecord
from scheduler.engine.engine import Engine
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.extender.own_way import out_of_its_own_way
from scheduler.extender.profile import as_extender
from scheduler.guard.collisions import Collision, Findings, examine
from scheduler.model.record import PodRecord
from scheduler.rules.kubernetes import admissible, replacements
from scheduler.rules.rule import Scope

MOST_REFUSALS = 3
# While Loadline's pods come and go, each refusal is on account of a new one, though the schedulers disagree.
MOST_REFUSALS_IN_ALL = 50
_REFUSALS_KEPT_SECONDS = 600.0
_MOST_REFUSED_PODS = 20_000


class Result(StrEnum):
    ADMITTED = "admitted"
    COLLISION = "collision"
    POLICY = "policy"
    DISAGREEMENT = "disagreement"
    UNJUDGED = "unjudged"


class Verdict(NamedTuple):
    result: Result
    refusal: str = ""
    displaced: tuple[PodRecord, ...] = ()
    """Pods of Loadline's whose room it has been given."""


class Binding(NamedTuple):
    pod: PodRecord
    node: str
    enforced: bool = False
    """Whether its namespace holds every binding to the policy."""
    dry_run: bool = False


class NodeNow(NamedTuple):
    """What the API server has just said of a node, of which the cache may be behind."""

    record: NodeRecord | None
    departed: list[PodRecord]


class Guard:
    def __init__(self, engine: Engine, asked_about: Container[str], clock: Callable[[], float]) -> None:
        """`asked_about` has the UIDs of the pods that the extender has judged."""
        self._engine, self._cluster, self._asked_about = engine, engine.cluster, asked_about
        rules, policy_itself = as_extender(engine.profile), admissible.POLICY_FILTER
        self._shared_rules = rules.with_filters(
            lambda rule: rule.scope is Scope.KUBERNETES and rule not in (policy_itself, replacements.FILTER)
        )
        self._policy_rules = rules.with_filters(
            lambda rule: rule.scope is not Scope.KUBERNETES or rule is policy_itself
        )
        self._refusals: TTLCache[str, Counter[str]] = TTLCache(
            _MOST_REFUSED_PODS, _REFUSALS_KEPT_SECONDS, timer=clock
        )
        """By UID, how often a pod was refused on account of each of Loadline's, and under its own, in all."""

    def review(self, binding: Binding, now: NodeNow | None = None) -> Verdict | None:
        """Gives None, and does nothing, if the pod does not suit the node and `now` is not given.

        Its scheduler may have heard first of a new node or of freed room, which Loadline must not give away.
        """
        cluster, pod, node = self._cluster, self._cluster.as_cached(binding.pod), binding.node
        if not _can_be_bound(pod) or cluster.node_of(pod) == node:
            return Verdict(Result.ADMITTED)
        is_held_to_policy = binding.enforced or pod.uid in self._asked_about
        departed = [each for each in (now.departed if now else ()) if each.placed]
        with cluster.trial(without=departed), out_of_its_own_way(self._engine, pod):
            if now:
                cluster.put_node(node, now.record)
            slot = cluster.nodes.slot_of(node)
            if slot is None:
                breaches, findings = [], Findings(None, False)
            else:
                breaches = self._breaches(pod, slot) if is_held_to_policy else []
                findings = examine(self._engine, self._shared_rules, pod, slot)
        if breaches:
            return Verdict(
                Result.POLICY, f"the scheduling policy keeps pod {pod.key} off {node}: {_told(breaches)}"
            )
        if findings.collision and self._refuses(binding, findings.collision):
            return Verdict(Result.COLLISION, _collision_message(binding, findings.collision))
        if not (findings.suits_node or now):
            return None
        if slot is None and is_held_to_policy:
            return Verdict(
                Result.POLICY, f'the scheduling policy cannot be checked, since there is no node "{node}"'
            )
        is_counted = findings.suits_node and self.count(binding)
        if findings.collision:
            return Verdict(Result.DISAGREEMENT, displaced=tuple(findings.collision.pods) * is_counted)
        is_past_its_cap = findings.suits_node and not (is_counted or binding.dry_run)
        return Verdict(Result.UNJUDGED if is_past_its_cap else Result.ADMITTED)

    def count(self, binding: Binding) -> bool:
        pod = self._cluster.as_cached(binding.pod)
        return not binding.dry_run and _can_be_bound(pod) and self._engine.counts.add(pod, binding.node)

    def _breaches(self, pod: PodRecord, slot: int) -> list[str]:
        return [each.reason for each in Evaluation(self._cluster, pod, self._policy_rules).reasons(slot)]

    def _refuses(self, binding: Binding, collision: Collision) -> bool:
        """A scheduler that comes back again and again has seen those pods, and judges otherwise."""
        refusals = self._refusals.get(binding.pod.uid) or Counter[str]()
        same_pods = all(refusals[each.uid] >= MOST_REFUSALS for each in collision.pods)
        if same_pods or refusals[binding.pod.uid] >= MOST_REFUSALS_IN_ALL:
            return False
        if not binding.dry_run:
            refusals.update(each.uid for each in [binding.pod, *collision.pods])
            self._refusals[binding.pod.uid] = refusals
        return True


def _can_be_bound(pod: PodRecord) -> bool:
    """The API server refuses any other binding by itself."""
    return not (pod.bound_to or pod.terminating or pod.finished or pod.gated)


def _told(reasons: list[str]) -> str:
    return ", ".join(dict.fromkeys(reasons))


def _collision_message(binding: Binding, collision: Collision) -> str:
    others = len(collision.pods) - 1
    placed = collision.pods[-1].key + f" and {others} more" * bool(others)
    return (
        f"pod {binding.pod.key} no longer fits {binding.node}, since Loadline has placed {placed}: "
        f"{_told(collision.reasons)}"
    )
