"""Files and a live cluster made into one snapshot, and into an engine that has seen it all."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from scheduler.analysis.plan.planner import Snapshot, Wanted, engine_of, enqueue
from scheduler.cache.daemon_sets import DEFAULTING_KINDS
from scheduler.cli import output
from scheduler.cli.sources.inputs import ADMISSION_KINDS, Inputs
from scheduler.cli.sources.policy_choice import choose_policy
from scheduler.engine.engine import Engine
from scheduler.engine.kinds import KINDS
from scheduler.files.claims import NewClaims
from scheduler.files.expansion import Expansion, Identity, Replacement
from scheduler.files.manifests import Manifest, decoded
from scheduler.files.workloads import WORKLOAD_KINDS, Workload
from scheduler.model import figures, meta
from scheduler.model.admission import Admission
from scheduler.model.errors import UserError
from scheduler.model.meta import Body
from scheduler.model.node import Node
from scheduler.model.policy import Policy
from scheduler.model.quantity import PODS
from scheduler.model.record import record_of
from scheduler.model.workloads import Namespace

_NAME_LABEL = "kubernetes.io/metadata.name"
_CLAIM, _VOLUME = "PersistentVolumeClaim", "PersistentVolume"
# A new one means nothing to the scheduler until a controller has bound it, or given it a status.
_SETTLED_LATER = (_CLAIM, "PodDisruptionBudget")
_SCALED_KINDS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")


class Loaded(NamedTuple):
    engine: Engine
    wanted: list[Wanted]
    """The files' pods, in file order. The engine has them queued, and has decided none."""
    caveats: Sequence[str]


def load_engine(inputs: Inputs, policy: Policy | None, scheduler_name: str) -> Loaded:
    snapshot = load_snapshot(inputs, policy, scheduler_name)
    engine = engine_of(snapshot)
    return Loaded(engine, enqueue(engine, snapshot.wanted), snapshot.caveats)


def load_snapshot(
    inputs: Inputs, policy: Policy | None, scheduler_name: str, *, adds_nodes: bool = False
) -> Snapshot:
    """An object in the files takes the place of the cluster's of the same name."""
    always = {kind: struct for kind, struct in KINDS.items() if kind not in DEFAULTING_KINDS}
    listed: dict[str, list[Any]] = inputs.cluster.list_all(always) if inputs.cluster else {}
    running = [record_of(pod) for pod in listed.pop("Pod", ())]
    running += inputs.cluster.unreadable_pods if inputs.cluster else ()
    objects = {(kind, obj.metadata.key): obj for kind, each in listed.items() for obj in each}

    def put(body: Body, source: object) -> None:
        if struct := KINDS.get(body["kind"]):
            obj = decoded(body, struct, source)
            key = (body["kind"], obj.metadata.key)
            # Applying a chart's Namespace leaves the labels that others gave it, which budgets select by.
            if isinstance(obj, Namespace) and key in objects:
                obj.metadata.labels = objects[key].metadata.labels | obj.metadata.labels
            objects[key] = obj

    for manifest in inputs.manifests:
        if manifest.kind not in WORKLOAD_KINDS and (manifest.stored or manifest.kind not in _SETTLED_LATER):
            put(manifest.body, manifest)
    for manifest in inputs.left_running:
        put(manifest.body, manifest)
    nodes = _completed_nodes([obj for obj in objects.values() if isinstance(obj, Node)])

    replacement, workloads = _topmost(inputs, listed)
    in_force, caveats = choose_policy(inputs, policy, scheduler_name)
    # Only what is needed is listed, so that a missing permission is named only where it matters.
    awaits_daemons = adds_nodes or (isinstance(in_force, Policy) and in_force.reserve_for_daemon_sets)
    admitting = inputs.plain(*(ADMISSION_KINDS if workloads else DEFAULTING_KINDS if awaits_daemons else ()))
    for kind in DEFAULTING_KINDS:
        for body in admitting.get(kind, ()):
            put(body | {"kind": kind}, kind)
    admission = Admission(admitting)
    for workload in workloads:
        inputs.admit(workload, admission)
        if controller := workload.controller():
            put(controller, workload.manifest)
    expansion = Expansion(workloads, _running_replicas(inputs, workloads), len(nodes))
    taken = expansion.fixed_keys()
    kept = [
        pod
        for pod in running
        if not (pod.key in taken or replacement.covers(pod.namespace, pod.owner, pod.labels))
    ]
    if replaced := len(running) - len(kept):
        output.note(f"The files replace {figures.count(replaced, 'pod')} of the cluster's")
    wanted = list(expansion.wanted(taken | {pod.key for pod in kept}))
    for source, body in _settled_claims(inputs, expansion):
        put(body, source)

    namespaces = {each.namespace for each in inputs.manifests} | {pod.namespace for pod in kept}
    for name in sorted(namespaces - {""}):
        objects.setdefault(("Namespace", name), Namespace(meta.Meta(name)))
    for obj in objects.values():
        if isinstance(obj, Namespace):
            obj.metadata.labels = obj.metadata.labels | {_NAME_LABEL: obj.metadata.name}
    return Snapshot(
        scheduler_name,
        in_force,
        nodes,
        [obj for obj in objects.values() if not isinstance(obj, Node)],
        kept + expansion.placed,
        wanted,
        caveats,
    )


def _completed_nodes(nodes: list[Node]) -> list[Node]:
    """In name order, as a cluster lists them, so that their order in the files changes nothing."""
    for node in nodes:
        node.status.allocatable = node.status.allocatable or node.status.capacity
    if slotless := [node.metadata.name for node in nodes if PODS not in node.status.allocatable]:
        others = f" and {figures.count(len(slotless) - 1, 'other')}" if slotless[1:] else ""
        output.warn(f"no pod fits the node {slotless[0]}{others}, for want of status.allocatable.pods")
    return sorted(nodes, key=lambda node: node.metadata.name)


def _topmost(inputs: Inputs, listed: dict[str, list[Any]]) -> tuple[Replacement, list[Workload]]:
    """Leaves out what another workload of the files owns, as in the output of `kubectl get all`."""
    written = inputs.workloads()
    metas = {
        each: decoded(each.manifest.body["metadata"], meta.Meta, each.manifest)
        for each in written
        if "ownerReferences" in each.manifest.body["metadata"]
    }
    middlemen = [("ReplicaSet", each.metadata) for each in listed.get("ReplicaSet", ())]
    if inputs.cluster and inputs.of_kind("CronJob"):
        middlemen += [("Job", job.metadata) for job in inputs.cluster.list_all({"Job": meta.Object})["Job"]]
    middlemen += [
        (each.kind, decoded(each.body["metadata"], meta.Meta, each)) for each in inputs.left_running
    ]
    middlemen += [(each.manifest.kind, own) for each, own in metas.items()]
    replacement = Replacement(written, middlemen)
    owned = {
        each for each, own in metas.items() if replacement.covers(own.namespace, own.controller, own.labels)
    }
    return replacement, [each for each in written if each not in owned]


def _running_replicas(inputs: Inputs, workloads: list[Workload]) -> dict[Identity, int]:
    """Of the workloads that leave `replicas` to an autoscaler."""
    counts = {}
    for manifest in (each.manifest for each in workloads):
        if inputs.cluster and manifest.kind in _SCALED_KINDS and "replicas" not in manifest.body["spec"]:
            identity = (manifest.kind, manifest.namespace, manifest.name)
            try:
                if running := inputs.cluster.get(*identity):
                    counts[identity] = running["spec"].get("replicas", 1)
            except UserError as error:
                output.warn(f"{manifest}: taken to have one replica: {error}")
    return counts


def _settled_claims(inputs: Inputs, expansion: Expansion) -> Iterator[tuple[Manifest, Body]]:
    """The claims that are new, and the volumes that they would be bound to."""
    claims = [(each, each.body) for each in inputs.of_kind(_CLAIM) if not each.stored] + expansion.claims
    if not claims:
        return
    known = {_key(each.body) for each in inputs.of_kind(_CLAIM) if each.stored}
    if inputs.cluster:
        known |= {each.metadata.key for each in inputs.cluster.list_all({_CLAIM: meta.Object})[_CLAIM]}
    around = inputs.plain("StorageClass", _VOLUME)
    whole_cluster = inputs.cluster is not None and "StorageClass" not in inputs.cluster.forbidden
    new = NewClaims(around["StorageClass"], around[_VOLUME], whole_cluster=whole_cluster)
    for source, claim in claims:
        # A claim outlives its StatefulSet's pods, and holds the new ones to the same volume.
        if _key(claim) not in known:
            known.add(_key(claim))
            yield from ((source, each) for each in new.settle(claim))
    if new.assumed:
        output.warn(
            f"taking {figures.count(new.assumed, 'new claim')} to get a volume that every node can reach"
        )


def _key(body: Body) -> str:
    return f"{body['metadata']['namespace']}/{body['metadata']['name']}"
