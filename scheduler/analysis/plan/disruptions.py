"""Disruption budgets as their controller and the Eviction API see them, which is not as a scheduler does."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from scheduler.analysis.plan.snapshot import Snapshot, would_move
from scheduler.cache.selector_index import SelectorIndex
from scheduler.model.meta import Object
from scheduler.model.record import PodRecord
from scheduler.model.selectors import compile_selector
from scheduler.model.workloads import (
    DisruptionSpec,
    DisruptionStatus,
    PodDisruptionBudget,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    scaled,
)

_WITHOUT_A_SCALE = ("DaemonSet", "Job", "Node")


class _Budgets:
    def __init__(self, budgets: Iterable[PodDisruptionBudget]) -> None:
        self._all = {each.metadata.key: (each, compile_selector(each.spec.selector)) for each in budgets}
        self._index: SelectorIndex[str] = SelectorIndex()
        for key, (budget, selector) in self._all.items():
            self._index.add(selector, [budget.metadata.namespace], key)

    def over(self, pod: PodRecord) -> list[PodDisruptionBudget]:
        candidates = (self._all[key] for key in sorted(self._index.candidates(pod.namespace, pod.labels)))
        return [budget for budget, selector in candidates if selector.matches(pod.labels)]


def with_status(
    budgets: Sequence[PodDisruptionBudget], pods: Iterable[PodRecord], objects: Iterable[Object]
) -> list[PodDisruptionBudget]:
    """Each with the status that its controller would write."""
    index, covered = _Budgets(budgets), defaultdict(list)
    for pod in pods if budgets else ():
        for budget in index.over(pod):
            covered[budget.metadata.key].append(pod)
    scales = {
        (type(obj).__name__, obj.metadata.key): obj.spec.replicas
        for obj in objects
        if isinstance(obj, ReplicaSet | ReplicationController | StatefulSet) and obj.spec.replicas is not None
    }
    return [replace(each, status=_status(each.spec, covered[each.metadata.key], scales)) for each in budgets]


def _status(
    spec: DisruptionSpec, pods: list[PodRecord], scales: dict[tuple[str, str], int]
) -> DisruptionStatus:
    if spec.max_unavailable is None and not isinstance(spec.min_available, str):
        expected = 0 if spec.min_available is None else len(pods)
    else:
        owners = Counter((pod.owner.kind, f"{pod.namespace}/{pod.owner.name}") for pod in pods if pod.owner)
        if any(kind in _WITHOUT_A_SCALE for kind, _ in owners):
            return DisruptionStatus()
        expected = sum(scales.get(owner, count) for owner, count in owners.items())
    if spec.max_unavailable is None:
        desired = scaled(spec.min_available or 0, expected, round_up=True)
    else:
        desired = max(0, expected - scaled(spec.max_unavailable, expected, round_up=True))
    healthy = sum(pod.ready and bool(pod.bound_to) and not (pod.terminating or pod.finished) for pod in pods)
    return DisruptionStatus(max(0, healthy - desired) if expected else 0, healthy, desired)


def drain_warnings(snapshot: Snapshot, drained: Collection[str]) -> list[str]:
    """One for each way in which the Eviction API would refuse a pod of these nodes, as things stand."""
    budgets = _Budgets(obj for obj in snapshot.objects if isinstance(obj, PodDisruptionBudget))
    pods = (pod for pod in (*snapshot.existing, *snapshot.replaced) if pod.bound_to in drained)
    return sorted({warning for pod in pods for warning in _refusals(pod, budgets.over(pod))})


def _refusals(pod: PodRecord, budgets: list[PodDisruptionBudget]) -> Iterator[str]:
    if not (budgets and would_move(pod)) or pod.phase == "Pending":
        return
    keys, status = [each.metadata.key for each in budgets], budgets[0].status
    if len(budgets) > 1:
        yield f"the PodDisruptionBudgets {' and '.join(keys)} cover one pod, so no drain could evict it"
        return
    lets_unready_go = (
        budgets[0].spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        or status.current_healthy >= status.desired_healthy > 0
    )
    if status.disruptions_allowed < 1 and (pod.ready or not lets_unready_go):
        yield f"PodDisruptionBudget {keys[0]} allows no disruption now, so a drain would wait for it"
