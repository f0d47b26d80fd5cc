"""What a policy would refuse, had it been in force when today's pods arrived."""

from collections.abc import Callable, Iterator

from scheduler.analysis.overview.loads import View
from scheduler.engine.engine import Engine
from scheduler.model.record import PodRecord
from scheduler.rules.profile import checks_of
from scheduler.rules.rule import Check, Filter, Scope


class Objection(View):
    rule: str
    message: str


class RefusedPod(View):
    namespace: str
    name: str
    node: str | None
    """Where it runs. None for a waiting pod that some node would take but for the policy."""
    reasons: list[Objection]


def refused_pods(engine: Engine, on_judged: Callable[[int], None] = lambda pods: None) -> list[RefusedPod]:
    """Leaves the cluster as it was."""
    cluster = engine.cluster
    live = [pod for pod in cluster.pods.values() if not (pod.finished or pod.terminating)]
    on_judged(len(cluster.pods) - len(live))
    refused = [
        *_refused_where_they_run(engine, [pod for pod in live if pod.placed], on_judged),
        *_kept_waiting(engine, [pod for pod in live if not pod.placed], on_judged),
    ]
    return sorted(refused, key=lambda pod: (pod.node is None, pod.node, pod.namespace, pod.name))


def _refused_where_they_run(
    engine: Engine, pods: list[PodRecord], on_judged: Callable[[int], None]
) -> list[RefusedPod]:
    """Empties the nodes and puts each pod back on its own. One that is refused takes no room."""
    cluster, policy_rules = engine.cluster, engine.profile.policy_rules
    slots = {pod: pod.slot for pod in sorted(pods, key=_turn)}
    refused = []
    with cluster.trial(without=[pod for pod in cluster.pods.values() if pod.placed]):
        # What is held for waiting pods today was not held when these arrived.
        for waiting in list(cluster.holds):
            cluster.release_hold(waiting)
        for pod, slot in slots.items():
            reasons = [
                _objection(rule, check, slot)
                for rule, check in checks_of(policy_rules.attempt(cluster, pod))
                if check.refused[slot]
            ]
            if reasons:
                refused.append(RefusedPod(pod.namespace, pod.name, cluster.slots.names[slot], reasons))
            else:
                cluster.place(pod, slot, allocate=False)
            on_judged(1)
    return refused


def _turn(pod: PodRecord) -> tuple[bool, int, bool, str, str]:
    return not pod.is_add_on, -pod.priority, pod.start_time is None, pod.start_time or "", pod.key


def _kept_waiting(
    engine: Engine, pods: list[PodRecord], on_judged: Callable[[int], None]
) -> Iterator[RefusedPod]:
    for pod in pods:
        evaluation = engine.evaluate(pod)
        reasons = [
            _objection(rule, check, int(nodes.argmax()))
            for rule, check, nodes in ([] if evaluation.fits else evaluation.verdicts)
            if rule.scope is not Scope.KUBERNETES
        ]
        if reasons:
            yield RefusedPod(pod.namespace, pod.name, None, reasons)
        on_judged(1)


def _objection(rule: Filter, check: Check, slot: int) -> Objection:
    reason = check.reason.removeprefix("node(s) ")
    return Objection(rule.name, f"{reason}: {check.detail(slot)}" if check.detail else reason)
