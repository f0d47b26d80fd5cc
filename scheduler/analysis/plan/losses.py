"""Plans for a cluster that loses nodes. They stay listed, as they do in a cluster.

That matters to a hard topology spread, for which a dead zone is still the emptiest.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.analysis.plan.device_claims import delete_pod
from scheduler.analysis.plan.planner import Placement, gang_members_waiting, plan
from scheduler.analysis.plan.quotas import Quotas
from scheduler.analysis.plan.snapshot import (
    Snapshot,
    Wanted,
    as_recreated,
    daemons_kept_off,
    engine_of,
    expanded,
    workload_of,
    would_move,
)
from scheduler.analysis.rehearsal import rehearsal
from scheduler.model.devices.slices import ResourceSlice
from scheduler.model.meta import Object
from scheduler.model.node import CORDON, UNREACHABLE, Node, NodeSpec
from scheduler.model.record import PodRecord

# Up to so many, filling a new cache for each costs less than taking its pods out and putting them back.
_FEW_DOMAINS = 4


class Loss(NamedTuple):
    lost: str
    moved: int
    unplaced: list[Placement]


def without_nodes(snapshot: Snapshot, gone: Collection[str], *, drained: bool) -> Snapshot:
    """Their pods are placed again, ahead of the rest."""
    gone = frozenset(gone)
    return dataclasses.replace(
        snapshot,
        nodes=[
            _closed(node, drained=drained) if node.metadata.name in gone else node for node in snapshot.nodes
        ],
        objects=[obj for obj in snapshot.objects if drained or _publisher(obj) not in gone],
        existing=[pod for pod in snapshot.existing if pod.bound_to not in gone or pod.finished],
        wanted=[
            *_moved(pod for pod in snapshot.existing if pod.bound_to in gone),
            *daemons_kept_off(snapshot.wanted, gone),
        ],
    )


def joined(
    before: Sequence[Placement], afterwards: Sequence[Placement], gone: Collection[str]
) -> list[Placement]:
    """One plan from that before a loss and that after it. The pods that only the loss moved come first."""
    earlier, later = ({each.pod.key: each for each in some} for some in (before, afterwards))
    for key in earlier.keys() & later.keys():
        first, last = earlier[key], later[key]
        last.workload, last.moved_from = first.workload, first.moved_from or last.moved_from
        last.preempted_by = first.preempted_by or last.preempted_by
    others = [each for each in afterwards if each.pod.key not in earlier]
    kept = (later.get(key, each) for key, each in earlier.items())
    return [
        *(each for each in others if not each.preempted_by),
        *(each for each in kept if each.node not in gone),
        *(each for each in others if each.preempted_by),
    ]


def each_loss(
    snapshot: Snapshot, domains: Mapping[str, Sequence[Node]], on_decided: Callable[[int], None]
) -> Iterator[Loss]:
    """Loses the nodes of one domain at a time."""
    plans = _each_afresh if len(domains) <= _FEW_DOMAINS else _each_in_a_trial
    for name, placements in zip(domains, plans(snapshot, domains.values(), on_decided), strict=True):
        moved = sum(not each.preempted_by for each in placements if each.moved_from)
        yield Loss(name, moved, [each for each in placements if each.node is None])


def _each_afresh(
    snapshot: Snapshot, domains: Iterable[Sequence[Node]], on_decided: Callable[[int], None]
) -> Iterator[list[Placement]]:
    for nodes in domains:
        left = without_nodes(snapshot, [node.metadata.name for node in nodes], drained=False)
        engine = engine_of(dataclasses.replace(left, existing=[pod.unseen() for pod in left.existing]))
        wanted = Quotas.of(left).admitted(expanded(engine.cluster, left.wanted))
        yield plan(engine, wanted, left.claims.templates, on_decided)


def _each_in_a_trial(
    snapshot: Snapshot, domains: Iterable[Sequence[Node]], on_decided: Callable[[int], None]
) -> Iterator[list[Placement]]:
    engine, quotas = engine_of(snapshot), Quotas.of(snapshot)
    pods_on: dict[str, list[PodRecord]] = defaultdict(list)
    for pod in snapshot.existing:
        if not pod.finished:
            pods_on[pod.bound_to].append(pod)
    slices_of: dict[str, list[str]] = defaultdict(list)
    for obj in filter(_publisher, snapshot.objects):
        slices_of[_publisher(obj)].append(obj.metadata.key)
    members = gang_members_waiting(engine)
    for nodes in domains:
        pods, left = [pod for node in nodes for pod in pods_on[node.metadata.name]], quotas.copy()
        with rehearsal(engine, members) as understudy:
            for pod in pods:
                delete_pod(understudy, pod.key)
                left.count(pod, -1)
            for node in nodes:
                understudy.observe(_closed(node, drained=False))
                for key in slices_of[node.metadata.name]:
                    understudy.remove(ResourceSlice.__name__, key)
            placements = plan(understudy, left.admitted(_moved(pods)), snapshot.claims.templates, on_decided)
        yield placements


def _moved(pods: Iterable[PodRecord]) -> Iterator[Wanted]:
    return (Wanted(as_recreated(pod), workload_of(pod), pod.bound_to) for pod in pods if would_move(pod))


def _publisher(obj: Object) -> str:
    """The node that a slice is lost with."""
    return obj.spec.node_name if isinstance(obj, ResourceSlice) else ""


def _closed(node: Node, *, drained: bool) -> Node:
    spec = NodeSpec(drained, (*node.spec.taints, CORDON if drained else UNREACHABLE))
    # With no room, it keeps out even a pod that tolerates everything.
    return replace(node, spec=spec, status=replace(node.status, allocatable={}))
