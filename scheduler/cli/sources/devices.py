"""The device claims of the files and the cluster, and what an answer cannot know of devices."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from scheduler.analysis.plan.daemons import Daemons
from scheduler.analysis.plan.device_claims import DeviceClaims
from scheduler.analysis.plan.device_use import served
from scheduler.analysis.plan.growth.node_types import NodeType
from scheduler.analysis.plan.snapshot import Snapshot
from scheduler.cache.devices.store import Devices
from scheduler.cli import output
from scheduler.cli.sources.inputs import Inputs
from scheduler.model import figures
from scheduler.model.devices.asks import Ask, ask_of
from scheduler.model.devices.claims import Claim, ResourceClaim, ResourceClaimTemplate
from scheduler.model.devices.classes import DeviceClass, DeviceTaintRule
from scheduler.model.devices.slices import ResourceSlice
from scheduler.model.meta import Object
from scheduler.model.record import PodRecord

TEMPLATE = ResourceClaimTemplate.__name__
DEVICE_KINDS = {**Devices.kinds, TEMPLATE: ResourceClaimTemplate}
_SLICE = ResourceSlice.__name__
_MOST_WARNINGS = 3


def read_claims(inputs: Inputs, objects: Iterable[Object], pods: Sequence[PodRecord]) -> DeviceClaims:
    """`pods` are all that are in sight, with those that the files replace."""
    claims, templates = dict[str, Claim](), dict[str, Ask]()
    for obj in objects:
        if isinstance(obj, ResourceClaim):
            claims[obj.metadata.key] = Claim.of(obj)
        elif isinstance(obj, ResourceClaimTemplate):
            templates[obj.metadata.key] = ask_of(obj.spec.spec.devices)
    if not claims:
        return DeviceClaims(templates=templates)
    if not inputs.cluster:
        in_sight = {pod.uid for pod in pods}
        claims = {key: _kept_for_others(claim, in_sight) for key, claim in claims.items()}
    if not inputs.cluster or TEMPLATE in inputs.cluster.forbidden:
        templates = dict(_templates_behind(claims, pods)) | templates
    return DeviceClaims(claims, templates, frozenset(pod.uid for pod in pods if not pod.finished))


def with_bound_pods_served(inputs: Inputs, snapshot: Snapshot) -> Snapshot:
    """A running pod has devices, whether or not the files say which."""
    supplied = {name for obj in snapshot.objects if isinstance(obj, DeviceClass) for name in obj.supplies}
    written, unknown = [], []
    for pod in snapshot.existing:
        if not (pod.claims or pod.extended_claim or supplied) or pod.finished or not pod.bound_to:
            continue
        keys = [each.key for each in pod.claims]
        keys += [f"{pod.namespace}/{pod.extended_claim}"] * bool(pod.extended_claim)
        has_all = all(claim and claim.allocation for claim in map(snapshot.claims.by_key.get, keys))
        if not pod.version and (keys or not supplied.isdisjoint(pod.demand.requests)):
            written.append(pod)
        elif not has_all:
            unknown.append(pod.key)
    if unknown and not inputs.cluster:
        why = f"those of {figures.first_of(unknown)} are not in the files, so their devices count as free"
        inputs.leave_out((ResourceClaim.__name__, "", ""), why)
    if written:
        snapshot, problems = served(snapshot, written)
        for key, problem in problems.items():
            namespace, _, name = key.partition("/")
            inputs.leave_out(("Pod", namespace, name), f"its device claims are not counted: {problem}")
    return snapshot


def note_forbidden(inputs: Inputs, snapshot: Snapshot) -> None:
    cluster = inputs.cluster
    if cluster and (kinds := cluster.forbidden & DEVICE_KINDS.keys()) and _has_claims(snapshot):
        # A cluster refuses a kind that it does not serve in the same way, and few serve this one.
        cluster.report_forbidden(
            each for each in kinds if each != DeviceTaintRule.__name__ or cluster.serves(each)
        )


def note_slices(inputs: Inputs, snapshot: Snapshot, types: Sequence[NodeType] = ()) -> None:
    """Those that name no node, and the lack of any."""
    nodes = {node.metadata.name for node in (*snapshot.nodes, *(each.like for each in types))}
    strays = [
        each
        for each in inputs.of_kind(_SLICE)
        if not each.stored and (name := each.body["spec"].get("nodeName")) and name not in nodes
    ]
    for each in strays[:_MOST_WARNINGS]:
        output.warn(f"{each}: spec.nodeName: there is no node {each.body['spec']['nodeName']!r}")
    is_told = inputs.cluster and _SLICE in inputs.cluster.forbidden
    has_slices = ResourceSlice in map(type, snapshot.objects) or any(each.slices for each in types)
    if not (is_told or has_slices) and _has_claims(snapshot):
        where = "the cluster has none in resource.k8s.io/v1" if inputs.cluster else "the files hold none"
        inputs.leave_out((_SLICE, "", ""), f"pods have device claims, but {where}, so no node has a device")


def _has_claims(snapshot: Snapshot) -> bool:
    return any((pod.claims or pod.extended_claim) and not pod.finished for pod in snapshot.existing) or any(
        each.template.spec.resource_claims if isinstance(each, Daemons) else each.pod.claims
        for each in snapshot.wanted
    )


def _kept_for_others(claim: Claim, in_sight: Collection[str]) -> Claim:
    """A pod that was not saved may well run, so it counts as a consumer of a kind that never goes."""
    consumers = tuple(
        replace(each, resource="unsaved pods") if each.is_pod and each.uid not in in_sight else each
        for each in claim.consumers
    )
    return dataclasses.replace(claim, consumers=consumers)


def _templates_behind(claims: dict[str, Claim], pods: Iterable[PodRecord]) -> Iterator[tuple[str, Ask]]:
    """A claim is a copy of its template, which need not have been saved with it."""
    for pod in pods:
        for each in pod.claims:
            if each.template and each.key in claims:
                yield f"{pod.namespace}/{each.template}", claims[each.key].ask
