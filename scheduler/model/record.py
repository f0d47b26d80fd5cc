"""What Loadline keeps of a pod. The pod itself is never kept."""

import dataclasses
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

import msgspec
from cachetools import FIFOCache

from scheduler.model.demand import Demand, demand_of
from scheduler.model.meta import Condition, Meta, Owner
from scheduler.model.pod import Pod, PodSpec, PodStatus
from scheduler.model.quantity import PODS, QuantityError
from scheduler.model.selectors import Labels
from scheduler.model.shape import Shape, shape_of
from scheduler.model.volumes import Volume

PREEMPTED_REASON = "PreemptionByScheduler"

_CRITICAL_CLASSES = ("system-node-critical", "system-cluster-critical")
_WHOLE_NODE = 2**62

_encode = msgspec.msgpack.Encoder().encode
# Replicas share these, which matters with 150,000 pods in memory.
_identities: FIFOCache[bytes, tuple[Labels, Owner | None]] = FIFOCache(8192)
_resized: FIFOCache[tuple[tuple[str, bytes], bytes], Demand] = FIFOCache(8192)


class Standing(NamedTuple):
    """All that tells who may evict a pod, and whether it ever ends by itself."""

    priority: int
    scheduler_name: str
    is_daemon: bool


class ClaimRef(NamedTuple):
    """An entry of `spec.resourceClaims`."""

    entry: str
    key: str
    """Of its claim. Empty until the claim has been made from the template."""
    template: str


_standing = lru_cache(1024)(Standing)


@dataclass(slots=True, eq=False)
class PodRecord:
    """One object for the life of a UID, so the queue, the cache and the binder can all hold it."""

    key: str
    namespace: str
    uid: str
    version: str
    generation: int
    labels: Labels
    owner: Owner | None
    shape: Shape
    priority: int
    demand: Demand
    volumes: tuple[Volume, ...]
    claims: tuple[ClaimRef, ...]
    extended_claim: str
    """The name of the claim that a scheduler made for its extended resources."""
    bound_to: str
    """`spec.nodeName`."""
    phase: str
    terminating: bool
    start_time: str | None
    since: str
    """When it was bound, or else created, by the API server's clock. "" if that is unknown."""
    nominated_to: str
    """`status.nominatedNodeName`."""
    unscheduled: Condition | None
    """The `PodScheduled` condition of a pod that is not bound."""
    disruption: str
    """The reason of its `DisruptionTarget` condition, while that holds."""
    ready: bool
    """A pod that was written by hand, with no status, is taken to be."""
    # The rest is Loadline's own knowledge, and outlives an update.
    slot: int = -1
    """The node it is counted on, bound or assumed."""
    evicting: bool = False
    """Set through `Cluster.set_evicting`."""

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @property
    def scheduler_name(self) -> str:
        return self.shape.spec.scheduler_name

    @property
    def standing(self) -> Standing:
        is_daemon = self.owner is not None and self.owner.kind == "DaemonSet"
        return _standing(self.priority, self.shape.spec.scheduler_name, is_daemon)

    @property
    def placed(self) -> bool:
        return self.slot >= 0

    @property
    def assumed(self) -> bool:
        return self.slot >= 0 and not self.bound_to

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def leaving(self) -> bool:
        return self.evicting or self.terminating

    @property
    def is_victim(self) -> bool:
        """Whether it is leaving because a scheduler chose so."""
        return self.evicting or (self.terminating and self.disruption == PREEMPTED_REASON)

    @property
    def gated(self) -> bool:
        return bool(self.shape.spec.scheduling_gates)

    @property
    def daemon_set(self) -> str | None:
        """The key of the DaemonSet that owns it."""
        return (
            f"{self.namespace}/{self.owner.name}" if self.owner and self.owner.kind == "DaemonSet" else None
        )

    @property
    def is_add_on(self) -> bool:
        """A node must get its add-ons, so only the policy's shared limits can refuse one."""
        critical = (
            self.namespace == "kube-system" and self.shape.spec.priority_class_name in _CRITICAL_CLASSES
        )
        return critical or self.daemon_set is not None

    def counts_like(self, other: "PodRecord") -> bool:
        """Whether every rule sees the two alike."""
        return (
            self.shape.key == other.shape.key
            and (self.demand is other.demand or self.demand == other.demand)
            and self.labels == other.labels
            and self.terminating == other.terminating
            and self.owner == other.owner
            and self.volumes == other.volumes
            and self.claims == other.claims
        )

    def unseen(self) -> "PodRecord":
        """A copy with nothing of what an engine knows, for another engine."""
        return PodRecord(*_observed(self))

    def update(self, newer: "PodRecord") -> None:
        for name in _OBSERVED_FIELDS:
            setattr(self, name, getattr(newer, name))


_FROM_THE_POD = [each.name for each in dataclasses.fields(PodRecord) if each.default is dataclasses.MISSING]
_OBSERVED_FIELDS = _FROM_THE_POD[3:]
_observed = attrgetter(*_FROM_THE_POD)


def record_of(pod: Pod) -> PodRecord:
    meta, spec, status = pod.metadata, pod.spec, pod.status
    namespace = sys.intern(meta.namespace or "default")
    try:
        shape = shape_of(spec, namespace)
        demand = _current_demand(shape, status)
    except (QuantityError, msgspec.ValidationError) as error:
        return unreadable_record(meta, spec.node_name, spec.scheduler_name, str(error))
    labels, owner = _identity(meta)
    disruption, scheduled = status.condition("DisruptionTarget"), status.condition("PodScheduled")
    since = (
        (scheduled.last_transition_time if scheduled else None) if spec.node_name else meta.creation_timestamp
    )
    return PodRecord(
        f"{namespace}/{meta.name}",
        namespace,
        meta.uid,
        meta.resource_version,
        meta.generation,
        labels,
        owner,
        shape,
        spec.priority,
        demand,
        tuple([each for each in spec.volumes if each.affects_placement]),
        tuple(_claim_refs(pod, namespace)) if spec.resource_claims else (),
        (extended.resource_claim_name or "") if (extended := status.extended_resource_claim_status) else "",
        sys.intern(spec.node_name),
        sys.intern(status.phase),
        meta.deletion_timestamp is not None,
        status.start_time,
        sys.intern(since or ""),
        status.nominated_node_name,
        None if spec.node_name else scheduled,
        disruption.reason if disruption and disruption.status == "True" else "",
        ready.status == "True" if (ready := status.condition("Ready")) else not status.phase,
    )


def unreadable_record(meta: Meta, node_name: str, scheduler_name: str, error: str) -> PodRecord:
    """Stands for a pod of unknown size: it waits if it is unbound, and fills its node if it is bound."""
    record = record_of(Pod(meta, PodSpec(node_name=node_name, scheduler_name=scheduler_name)))
    record.demand = dataclasses.replace(record.demand, requests={PODS: _WHOLE_NODE})
    record.shape = dataclasses.replace(
        record.shape,
        key=(record.namespace, error.encode()),
        unsupported=(f"Loadline cannot read this pod: {error}",),
    )
    return record


def total_requests(pods: Iterable[PodRecord]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for pod in pods:
        total.update(pod.demand.requests)
    return {name: total[name] for name in sorted(total) if name != PODS}


def _claim_refs(pod: Pod, namespace: str) -> Iterator[ClaimRef]:
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    for entry in pod.spec.resource_claims:
        name = entry.resource_claim_name or made.get(entry.name)
        # A status that names no claim says that none is needed.
        if name or entry.name not in made:
            template = "" if entry.resource_claim_name else entry.resource_claim_template_name or ""
            yield ClaimRef(
                sys.intern(entry.name), f"{namespace}/{name}" if name else "", sys.intern(template)
            )


def _identity(meta: Meta) -> tuple[Labels, Owner | None]:
    identity = (meta.labels, meta.controller)
    return _identities.setdefault(_encode(identity), identity)


def _current_demand(shape: Shape, status: PodStatus) -> Demand:
    if not (status.container_statuses or status.init_container_statuses or status.resources):
        return shape.demand
    sizes = (
        status.container_statuses,
        status.init_container_statuses,
        status.resources,
        status.allocated_resources,
    )
    key = (shape.key, _encode((sizes, status.resize_infeasible)))
    demand = _resized.get(key)
    if demand is None:
        demand = demand_of(shape.spec, status)
        demand = _resized[key] = shape.demand if demand == shape.demand else demand
    return demand
