"""Plans for a cluster with fewer nodes, or more."""

import bisect
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec.structs import replace

from scheduler.analysis.plan.daemons import Daemons
from scheduler.analysis.plan.planner import (
    Placement,
    Snapshot,
    Wanted,
    as_recreated,
    engine_of,
    plan,
    workload_of,
)
from scheduler.analysis.rehearsal import rehearsal
from scheduler.cache.columns import Slots
from scheduler.cache.daemon_sets import DaemonSets
from scheduler.cache.disruption import DisruptionBudgets
from scheduler.model.meta import Meta, Owner
from scheduler.model.node import CORDON, HOSTNAME_LABEL, UNREACHABLE, Node, NodeSpec
from scheduler.model.pod import Pod
from scheduler.model.record import PodRecord
from scheduler.model.workloads import DaemonSet, PodDisruptionBudget

MAX_ADDED_NODES = 5000
_FIRST = 2**31 - 1
# Taints that tell of one node's state, and that a new node of the same kind would not have.
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupt",
)


def with_pending(snapshot: Snapshot) -> Snapshot:
    """The pods that already wait are placed too, ahead of the rest."""
    pending = [pod for pod in snapshot.existing if not (pod.bound_to or pod.finished or pod.terminating)]
    keys = {pod.key for pod in pending}
    return dataclasses.replace(
        snapshot,
        existing=[pod for pod in snapshot.existing if pod.key not in keys],
        wanted=[*(Wanted(pod, workload_of(pod)) for pod in pending), *snapshot.wanted],
    )


def without_nodes(snapshot: Snapshot, drained: Collection[str], lost: Collection[str]) -> Snapshot:
    """Their pods are placed again, ahead of the rest. The nodes stay listed, as they do in a cluster.

    That matters to a hard topology spread, for which a dead zone is still the emptiest.
    """
    gone = frozenset((*drained, *lost))

    def closed(node: Node) -> Node:
        is_lost = node.metadata.name in lost
        spec = NodeSpec(not is_lost, (*node.spec.taints, UNREACHABLE if is_lost else CORDON))
        # With no room, it keeps out even a pod that tolerates everything.
        return replace(node, spec=spec, status=replace(node.status, allocatable={}))

    moved = [
        Wanted(as_recreated(pod), workload_of(pod), pod.bound_to)
        for pod in snapshot.existing
        if pod.bound_to in gone and _would_move(pod)
    ]
    return dataclasses.replace(
        snapshot,
        nodes=[closed(node) if node.metadata.name in gone else node for node in snapshot.nodes],
        existing=[pod for pod in snapshot.existing if pod.bound_to not in gone or pod.finished],
        wanted=[*moved, *_daemons_kept_off(snapshot, gone)],
    )


def _daemons_kept_off(snapshot: Snapshot, nodes: frozenset[str]) -> Iterator[Wanted | Daemons]:
    for each in snapshot.wanted:
        yield dataclasses.replace(each, never_on=each.never_on | nodes) if isinstance(each, Daemons) else each


def _would_move(pod: PodRecord) -> bool:
    return not (pod.finished or pod.terminating or _belongs_to_node(pod))


def _belongs_to_node(pod: PodRecord) -> bool:
    """As a DaemonSet's pod and a static pod do."""
    return pod.owner is not None and pod.owner.kind in ("DaemonSet", "Node")


def blocking_budgets(snapshot: Snapshot, drained: Collection[str]) -> list[str]:
    """The disruption budgets that would refuse a drain's first eviction of a pod of theirs."""
    budgets = DisruptionBudgets(Slots())
    for obj in snapshot.objects:
        if isinstance(obj, PodDisruptionBudget):
            budgets.put(obj.metadata.key, obj)
    blocking = {
        budget.key
        for pod in snapshot.existing
        if pod.bound_to in drained and _would_move(pod)
        for budget in budgets.selecting(pod)
        if budget.allowance < 1
    }
    return sorted(blocking)


def fewest_added(
    snapshot: Snapshot, like: Node, templates: Sequence[Pod], on_planned: Callable[[int], None]
) -> tuple[int, list[Placement]]:
    """How many nodes to add to leave as few pods waiting as any number would, and the plan with them.

    Each count tried is a whole plan, so the answer was seen to do that, and one node fewer was seen not to.
    """

    engine = engine_of(snapshot)

    @functools.lru_cache(2)
    def plan_with(count: int) -> list[Placement]:
        added = _nodes_like(like, snapshot.nodes, count)
        new = frozenset(node.metadata.name for node in added)
        wanted = [*(Daemons(each, only_on=new) for each in templates), *_daemons_kept_off(snapshot, new)]
        with rehearsal(engine, engine.queue.entries) as understudy:
            for node in added:
                understudy.observe(node)
            return plan(understudy, wanted)

    @functools.cache
    def waiting(count: int) -> int:
        on_planned(1)
        # A new node's own DaemonSet pods are no reason to add another.
        return sum(each.node is None and _would_move(each.pod) for each in plan_with(count))

    most = min(MAX_ADDED_NODES, max(waiting(0), len(snapshot.wanted)))
    too_few, enough = -1, 0
    while waiting(enough) and waiting(enough) > waiting(most):
        too_few, enough = enough, min(most, 2 * enough or 1)
    left = waiting(enough)
    enough = bisect.bisect_left(range(enough), True, too_few + 1, key=lambda count: waiting(count) <= left)
    return enough, plan_with(enough)


def _nodes_like(like: Node, present: Sequence[Node], count: int) -> list[Node]:
    taints = tuple(each for each in like.spec.taints if not each.key.startswith(_PASSING_TAINTS))
    names = _unused_names(like.metadata.name, present, count)
    return [
        Node(
            Meta(name=name, labels=like.metadata.labels | {HOSTNAME_LABEL: name}),
            NodeSpec(taints=taints),
            replace(like.status, images=()),
        )
        for name in names
    ]


def _unused_names(like: str, nodes: Sequence[Node], count: int) -> list[str]:
    used = {node.metadata.name for node in nodes}
    names = (f"{like}-new-{number}" for number in range(1, count + len(used) + 1))
    return [name for name in names if name not in used][:count]


def add_ons(snapshot: Snapshot, like: str) -> list[Pod]:
    """Templates of the pods that take their share of each new node like this one, before any other can."""
    templates = {
        each.template.metadata.key: each.template for each in snapshot.wanted if isinstance(each, Daemons)
    }
    daemon_sets = DaemonSets()
    for obj in snapshot.objects:
        if (kind := type(obj).__name__) in daemon_sets.kinds:
            daemon_sets.put(kind, obj.metadata.key, obj)
    for meta in (obj.metadata for obj in snapshot.objects if isinstance(obj, DaemonSet)):
        if spec := daemon_sets.specs.get(meta.key):
            owner = Owner("apps/v1", "DaemonSet", meta.name, meta.uid, controller=True)
            templates.setdefault(
                meta.key, Pod(Meta(meta.name, meta.namespace, owner_references=(owner,)), spec)
            )
    # Static pods, and those of DaemonSets that are out of sight, are known only by the ones that run.
    for pod in snapshot.existing:
        if pod.bound_to == like and pod.owner and _belongs_to_node(pod) and not pod.finished:
            name = pod.owner.name if pod.daemon_set else pod.name.removesuffix(f"-{like}")
            meta = Meta(name, pod.namespace, labels=dict(pod.labels), owner_references=(pod.owner,))
            templates.setdefault(meta.key, Pod(meta, replace(pod.shape.spec, node_name="", affinity={})))
    return [replace(each, spec=replace(each.spec, priority=_FIRST)) for each in templates.values()]
