"""What bears on a waiting pod and shows in no node's reasons."""

from collections.abc import Iterator

from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import gang_key
from scheduler.engine.decisions import WAITING_FOR_GANG, Wait
from scheduler.engine.eviction import preemption, rights
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.engine.placement.refusal import POLICY_ONLY_NOTE
from scheduler.model.figures import noun, told_apart
from scheduler.model.pod import DEFAULT_SCHEDULER
from scheduler.model.record import PodRecord
from scheduler.rules.requests import node_requests
from scheduler.rules.rule import Attempt, Scope

_NO_EVICTION = {
    rights.NEVER: "It evicts no pods, because its preemptionPolicy is Never.",
    rights.TURNED_OFF: "It evicts no pods, because the policy says preemption: Never.",
    preemption.STILL_BEING_FREED: "It evicts no pods, because devices that would do are about to be freed.",
    preemption.ALL_WOULD_HELP: preemption.ALL_WOULD_HELP,
}


def on_scheduler(evaluation: Evaluation, own_name: str, *, gated: bool) -> Iterator[str]:
    """Only where it makes a difference, since most pods name no scheduler."""
    pod, name = evaluation.pod, evaluation.pod.scheduler_name
    # A pod from an API server has a version, and a scheduler would have answered it within a moment.
    if pod.version and not (pod.unscheduled or gated):
        yield f"No scheduler has reported on it. Check that one named {name} is running."
    if name == own_name:
        return
    if evaluation.refused_by(Scope.POLICY) or evaluation.refused_by(Scope.SHARED):
        yield f"Its scheduler is {name}, which keeps to the policy only if Loadline is its extender."
    elif gang_key(pod) or pod.shape.unsupported or name != DEFAULT_SCHEDULER:
        yield f"Its scheduler is {name}, which may decide otherwise. This is what Loadline would do."


def on_devices(cluster: Cluster, pod: PodRecord) -> Iterator[str]:
    for claim in map(cluster.devices.claims.__getitem__, cluster.devices.reserved.get(pod.uid, ())):
        if claim.awaited:
            yield f"It is not bound until the driver has met {claim.awaited}, in claim {claim.name}."


def on_refusal(attempt: Attempt, wait: Wait) -> Iterator[str]:
    cluster, pod = attempt.cluster, wait.pod
    yield from _too_large(attempt)
    for key in wait.stranding:
        yield f"Claim {key} has devices that no pod uses. The scheduler will free them, and try again."
    if wait.policy_only:
        yield POLICY_ONLY_NOTE
    if any(each.priority < pod.priority for each in cluster.placed.standings):
        yield from (note for words, note in _NO_EVICTION.items() if words in wait.message)
    if wait.reason == WAITING_FOR_GANG:
        yield from _uncounted_members(cluster, pod)


def _too_large(attempt: Attempt) -> Iterator[str]:
    cluster, pod = attempt.cluster, attempt.pod
    if not cluster.nodes or pod.shape.unsupported:
        return
    largest = []
    for resource in sorted(set(node_requests(attempt)) - cluster.devices.suppliers.keys()):
        most = int(cluster.nodes.allocatable[resource].max())
        if not most:
            yield f"No node offers any {noun(resource)}."
        elif most < pod.demand.requests[resource]:
            largest.append(f"{told_apart(resource, most, pod.demand.requests[resource])[0]} {noun(resource)}")
    if largest:
        yield f"No node is large enough, even when empty: none has more than {' or '.join(largest)}."


def _uncounted_members(cluster: Cluster, pod: PodRecord) -> Iterator[str]:
    key = gang_key(pod)
    members = [each for each in cluster.pods.values() if gang_key(each) == key]
    waiting = [each for each in members if not (each.placed or each.finished or each.terminating)]
    if gated := sum(each.gated for each in waiting):
        yield f"Members that have scheduling gates do not count yet: there are {gated:,}."
    if others := sorted({each.scheduler_name for each in waiting} - {pod.scheduler_name}):
        yield f"Members that wait for another scheduler do not count: some name {', '.join(others)}."
