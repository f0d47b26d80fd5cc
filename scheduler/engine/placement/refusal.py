"""Why a pod must wait, in kube-scheduler's words, and what could change that."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from scheduler.cache.changes import Change
from scheduler.engine.decisions import SCHEDULER_ERROR, SHARED_LIMIT_REACHED, UNSCHEDULABLE, Wait
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.model.record import PodRecord
from scheduler.rules.devices.clearing import can_be_freed
from scheduler.rules.rule import Scope

NO_NODES = "no nodes available to schedule pods"
POLICY_ONLY_NOTE = (
    "Only the scheduling policy refuses this pod, and an autoscaler does not know the policy, "
    "so it may add no node for it."
)

_ALWAYS_WAKES = Change.NODE_ADDED | Change.POLICY


class Refusal(NamedTuple):
    reason: str
    message: str
    wakes: int
    rules: frozenset[str] = frozenset()
    policy_only: bool = False
    stranding: tuple[str, ...] = ()

    def wait(self, pod: PodRecord, nominated_to: str = "") -> Wait:
        return Wait(
            pod, self.reason, self.message, nominated_to, self.rules, self.policy_only, self.stranding
        )


def summary(nodes: int, reasons: Counter[str]) -> str:
    # Sorted as text, so that "10 ..." comes before "2 ...", as kube-scheduler has it.
    items = sorted(f"{count} {reason}" for reason, count in reasons.items() if count)
    return f"0/{nodes} nodes are available: {', '.join(items)}."


def refusal_of(evaluation: Evaluation, preemption: str = "") -> Refusal:
    """For a pod that fits nowhere. `preemption` is why evicting will not help, if that was tried."""
    nodes = len(evaluation.cluster.nodes)
    rules = frozenset(verdict.rule.name for verdict in evaluation.verdicts)
    stranding = stranding_claims(evaluation)
    tail = f" {_of_claims(evaluation, stranding)}, preemption: {preemption}" if preemption else ""
    if evaluation.rejection:
        rule, check = evaluation.rejection
        message = f"0/{nodes} nodes are available: {check.reason.rstrip('.')}."
        if check.whole_pod == SCHEDULER_ERROR:
            message = check.reason
        elif check.whole_pod == UNSCHEDULABLE:
            message = message + tail if nodes else NO_NODES
        return Refusal(check.whole_pod, message, _ALWAYS_WAKES | rule.wakes, rules)
    if not nodes:
        return Refusal(UNSCHEDULABLE, NO_NODES, _ALWAYS_WAKES)

    shared = evaluation.refused_by(Scope.SHARED)
    policy_only = not shared and evaluation.refused_by(Scope.POLICY)
    parts = [summary(nodes, evaluation.histogram()) + tail]
    parts += [f"Room is reserved for gang {gang}." for gang in sorted(_reserving(evaluation))]
    if policy_only:
        parts.append(POLICY_ONLY_NOTE)
    reason = SHARED_LIMIT_REACHED if shared else UNSCHEDULABLE
    return Refusal(reason, " ".join(parts), _wakes(evaluation), rules, policy_only, stranding)


def stranding_claims(evaluation: Evaluation) -> tuple[str, ...]:
    """The allocated claims that keep the pod off some node, and that nobody else uses."""
    keys = (each.check.stranded_by for each in evaluation.verdicts if each.check.stranded_by)
    return tuple(key for key in keys if can_be_freed(evaluation.cluster, key, evaluation.pod))


def _of_claims(evaluation: Evaluation, stranding: tuple[str, ...]) -> str:
    if stranding:
        return "deallocation of ResourceClaim completed"
    has_claims = evaluation.cluster.devices.needs(evaluation.pod) and not evaluation.rejection
    return "still not schedulable" if has_claims else "no new claims to deallocate"


def _reserving(evaluation: Evaluation) -> Iterator[str]:
    """The gangs whose reservations are in the pod's way."""
    holds, held_back = evaluation.cluster.holds, evaluation.held_back
    for gang, members in holds.reserved_by.items():
        if any(not members.isdisjoint(each.check.held_for) for each in evaluation.verdicts):
            yield gang
        elif held_back is not None and held_back.any():
            in_the_way = (each for each in members if held_back[holds.stand_ins[each].slot])
            if any(holds.against(evaluation.pod, [each]) for each in in_the_way):
                yield gang


def _wakes(evaluation: Evaluation) -> int:
    wakes = _ALWAYS_WAKES
    for rule, check, nodes in evaluation.verdicts:
        ceiling = check.room.ceiling if check.room else None
        too_large = check.room and ceiling is not None and int(ceiling[nodes].max()) < check.room.need
        # No departure can help a pod that is larger than the node, and such pods must not feel the churn.
        wakes |= rule.wakes & ~Change.POD_LEFT if too_large else rule.wakes
    if evaluation.resolvable.any():
        # What preemption can achieve depends on the later filters too.
        for rule, check in evaluation.checks:
            if (check.refused & evaluation.resolvable).any():
                wakes |= rule.wakes
    return int(wakes)
