"""What a plan starts from: a cluster, and the pods to add to it."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from scheduler.analysis.plan.daemons import Daemons
from scheduler.analysis.plan.device_claims import DeviceClaims, with_claims
from scheduler.analysis.rehearsal import offline_engine
from scheduler.cache.cluster import Cluster
from scheduler.cache.devices.store import CLAIM
from scheduler.engine.engine import Engine
from scheduler.model.devices.claims import Claim
from scheduler.model.meta import Object
from scheduler.model.node import Node
from scheduler.model.policy import BrokenPolicy, Policy
from scheduler.model.record import PodRecord
from scheduler.model.workloads import ResourceQuota


class Wanted(NamedTuple):
    pod: PodRecord
    workload: str
    """Such as `Deployment/web`."""
    moved_from: str = ""
    over_quota: str = ""
    """Why the API server would not create it."""


@dataclass(frozen=True)
class Snapshot:
    scheduler_name: str
    policy: Policy | BrokenPolicy
    nodes: Sequence[Node]
    objects: Sequence[Object]
    """All that the engine reads but nodes, pods and device claims."""
    existing: Sequence[PodRecord]
    """Placed, waiting or finished. A plan leaves them as they are, unless it preempts one."""
    wanted: Sequence[Wanted | Daemons]
    """In the order in which pods of one priority are placed."""
    replaced: Sequence[PodRecord] = ()
    """The pods that run now, and that the wanted ones take the place of."""
    quotas: Sequence[ResourceQuota] = ()
    """The status of each holds only what is used by pods and claims that are out of sight."""
    claims: DeviceClaims = field(default_factory=DeviceClaims)

    def present_claims(self) -> dict[str, Claim]:
        wanted = (each.pod for each in self.wanted if isinstance(each, Wanted))
        return self.claims.beside(chain(self.existing, wanted))


def engine_of(snapshot: Snapshot) -> Engine:
    """It has seen all but the wanted pods, and keeps the snapshot's records for its own."""
    engine = offline_engine(snapshot.scheduler_name)
    engine.set_policy(snapshot.policy)
    for obj in (*snapshot.objects, *snapshot.nodes):
        engine.observe(obj)
    for key, claim in snapshot.present_claims().items():
        engine.cluster.put_device_object(CLAIM, key, claim)
    for pod in snapshot.existing:
        engine.observe_pod(with_claims(engine, pod, snapshot.claims.templates) if waits(pod) else pod)
    return engine


def expanded(cluster: Cluster, wanted: Sequence[Wanted | Daemons]) -> Iterator[Wanted]:
    """With one pod for each node that a DaemonSet belongs on."""
    taken = {each.pod.key for each in wanted if isinstance(each, Wanted)}
    for each in wanted:
        if isinstance(each, Wanted):
            yield each
        else:
            yield from (Wanted(pod, each.workload) for pod in each.pods(cluster, taken))


def waits(pod: PodRecord) -> bool:
    return not (pod.bound_to or pod.finished or pod.terminating)


def with_pending(snapshot: Snapshot) -> Snapshot:
    """The pods that already wait are placed too, ahead of the rest."""
    pending = [pod for pod in snapshot.existing if waits(pod)]
    keys = {pod.key for pod in pending}
    return dataclasses.replace(
        snapshot,
        existing=[pod for pod in snapshot.existing if pod.key not in keys],
        wanted=[*(Wanted(pod, workload_of(pod)) for pod in pending), *snapshot.wanted],
    )


def daemons_kept_off(wanted: Iterable[Wanted | Daemons], nodes: frozenset[str]) -> Iterator[Wanted | Daemons]:
    for each in wanted:
        yield dataclasses.replace(each, never_on=each.never_on | nodes) if isinstance(each, Daemons) else each


def as_recreated(pod: PodRecord) -> PodRecord:
    """The pod that a controller would create in place of an evicted one."""
    new = pod.unseen()
    new.version = new.bound_to = new.nominated_to = ""
    new.start_time, new.phase, new.demand = None, "Pending", pod.shape.demand
    # The new pod gets new ephemeral volumes, wherever it lands.
    new.volumes = tuple(each for each in pod.volumes if each.ephemeral is None)
    # Device claims go by the UID, so it has none of the old pod's.
    new.uid, new.extended_claim = f"{pod.uid}:again", ""
    new.claims = tuple(each._replace(key="") if each.template else each for each in pod.claims)
    return new


def workload_of(pod: PodRecord) -> str:
    return f"{pod.owner.kind}/{pod.owner.name}" if pod.owner else f"Pod/{pod.name}"


def belongs_to_node(pod: PodRecord) -> bool:
    """As a DaemonSet's pod and a static pod do."""
    return pod.owner is not None and pod.owner.kind in ("DaemonSet", "Node")


def would_move(pod: PodRecord) -> bool:
    """If its node went."""
    return not (pod.finished or pod.terminating or belongs_to_node(pod))
