"""Files and a live cluster made into one snapshot."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from scheduler.analysis.plan.device_claims import with_claims
from scheduler.analysis.plan.quotas import beyond_sight
from scheduler.analysis.plan.snapshot import Snapshot, Wanted, engine_of, expanded
from scheduler.cache.daemon_sets import DEFAULTING_KINDS
from scheduler.cli import output
from scheduler.cli.sources import devices
from scheduler.cli.sources.inputs import ADMISSION_KINDS, Inputs
from scheduler.cli.sources.objects import Objects
from scheduler.cli.sources.policy_choice import choose_policy
from scheduler.cli.sources.quotas import note_lone_claims, read_quotas
from scheduler.cli.sources.scaling import Scaling
from scheduler.engine.engine import Engine
from scheduler.engine.kinds import KINDS
from scheduler.files.autoscalers import Bound
from scheduler.files.expansion import Expansion
from scheduler.files.lineage import Lineage
from scheduler.files.manifests import Identity, Manifest, decoded
from scheduler.files.workloads import Workload
from scheduler.model import figures
from scheduler.model.admission import Admission
from scheduler.model.meta import Meta, Object
from scheduler.model.pod import Pod
from scheduler.model.policy import Policy
from scheduler.model.record import PodRecord, record_of


class Needs(NamedTuple):
    """Only what is needed is listed, so that a missing permission is named only where it matters."""

    adds_nodes: bool = False
    moves_pods: bool = False
    saved_pods_wait: bool = False
    """Whether the pending pods of a saved cluster are left waiting, as a live cluster's are."""
    autoscale: Bound | None = None


class Loaded(NamedTuple):
    snapshot: Snapshot
    workloads: list[Workload]
    """Those of the files."""
    lineage: Lineage
    caveats: list[str]
    assumed_volumes: int

    def queued(self) -> tuple[Engine, list[Wanted]]:
        """An engine that has the files' pods queued, in their order, and has decided none."""
        engine = engine_of(self.snapshot)
        wanted = list(expanded(engine.cluster, self.snapshot.wanted))
        templates = self.snapshot.claims.templates
        return engine, [
            each._replace(pod=engine.observe_pod(with_claims(engine, each.pod, templates))) for each in wanted
        ]


def load(inputs: Inputs, policy: Policy | None, scheduler_name: str, needs: Needs | None = None) -> Loaded:
    """An object in the files takes the place of the cluster's of the same name."""
    needs = needs or Needs()
    always = {kind: struct for kind, struct in KINDS.items() if kind not in DEFAULTING_KINDS}
    listed: dict[str, list[Any]] = {}
    if inputs.cluster:
        listed = inputs.cluster.list_all(always | devices.DEVICE_KINDS, quiet=devices.DEVICE_KINDS)
    running = {pod.key: pod for pod in map(record_of, listed.pop("Pod", ()))}
    running |= {pod.key: pod for pod in (inputs.cluster.unreadable_pods if inputs.cluster else ())}
    live = set(running)
    objects = Objects(inputs, listed)
    nodes = objects.nodes()

    makers = []
    for each in inputs.makers():
        pod = record_of(decoded(each.body, Pod, each)) if each.kind == "Pod" and each.stored else None
        if pod and (pod.bound_to or pod.finished or pod.terminating or needs.saved_pods_wait):
            running[pod.key] = pod
        else:
            makers.append(each)
    lineage, makers = _topmost(inputs, makers, listed)
    scaling = Scaling(inputs, needs.autoscale)
    workloads = scaling.of_files(makers)
    written = {each.manifest.identity for each in workloads}
    others = list(scaling.of_others({each.identity for each in makers}))
    surplus = _resize(others, running.values(), lineage)

    in_force, caveats = choose_policy(inputs, policy, scheduler_name)
    awaits_daemons = needs.adds_nodes or (isinstance(in_force, Policy) and in_force.reserve_for_daemon_sets)
    _admit(inputs, workloads, others, objects, awaits_daemons=awaits_daemons)
    expansion = Expansion([*workloads, *others], len(nodes))
    taken = expansion.fixed_keys()
    kept, replaced = list[PodRecord](), list[PodRecord]()
    owns_pods = any(kind != "Pod" for kind, _, _ in written)
    for pod in running.values():
        goes = (
            pod.key in taken or pod in surplus or (owns_pods and not written.isdisjoint(lineage.of_pod(pod)))
        )
        (replaced if goes else kept).append(pod)
    if count := sum(pod.key in live and pod not in surplus for pod in replaced):
        output.note(f"The files replace {figures.count(count, 'pod')} of the cluster's")
    wanted = list(expansion.wanted(taken | {pod.key for pod in kept}))

    scaling.note_self_scaling(kept)
    assumed = objects.settle_claims(expansion.claims)
    objects.settle_budgets([*running.values(), *expansion.placed])
    objects.settle_namespaces(kept)
    around = objects.others()
    created = [each.pod for each in wanted if isinstance(each, Wanted) and each.pod.version]
    in_sight = [*running.values(), *expansion.placed, *created]
    claims = devices.read_claims(inputs, objects.device_claims(), in_sight)
    makes_something = wanted or needs.moves_pods or inputs.of_kind("PersistentVolumeClaim")
    quotas = read_quotas(inputs, workloads) if makes_something else []
    note_lone_claims(inputs, quotas, wanted)
    snapshot = Snapshot(
        scheduler_name,
        in_force,
        nodes,
        around,
        kept + expansion.placed,
        wanted,
        [pod for pod in replaced if pod not in surplus],
        beyond_sight(quotas, running.values(), around, claims),
        claims,
    )
    devices.note_forbidden(inputs, snapshot)
    # A node type may yet bring devices.
    if not needs.adds_nodes:
        devices.note_slices(inputs, snapshot)
    snapshot = devices.with_bound_pods_served(inputs, snapshot)
    return Loaded(snapshot, workloads, lineage, caveats, assumed)


def pods_by_workload(pods: Iterable[PodRecord], lineage: Lineage) -> dict[Identity, list[PodRecord]]:
    """Without those that have ended or are leaving."""
    found = defaultdict(list)
    for pod in pods:
        for identity in () if pod.finished or pod.terminating else set(lineage.of_pod(pod)):
            found[identity].append(pod)
    return found


def _topmost(
    inputs: Inputs, makers: list[Manifest], listed: Mapping[str, Sequence[Object]]
) -> tuple[Lineage, list[Manifest]]:
    """Leaves out what another workload of the files owns, as in the output of `kubectl get all`."""
    metas = {
        each.identity: decoded(each.body["metadata"], Meta, each)
        for each in (*makers, *inputs.left_running)
        if each.stored or "ownerReferences" in each.body["metadata"]
    }
    middlemen = [
        (kind, each.metadata) for kind in ("ReplicaSet", "StatefulSet") for each in listed.get(kind, ())
    ]
    if inputs.cluster and inputs.of_kind("CronJob"):
        middlemen += [("Job", job.metadata) for job in inputs.cluster.list_all({"Job": Object})["Job"]]
    lineage = Lineage([*middlemen, *((identity[0], meta) for identity, meta in metas.items())])
    written = {each.identity for each in makers}

    def is_owned(manifest: Manifest) -> bool:
        meta = metas.get(manifest.identity)
        return meta is not None and not written.isdisjoint(
            lineage.of(meta.namespace, meta.controller, meta.labels)
        )

    return lineage, [each for each in makers if not is_owned(each)]


def _resize(workloads: list[Workload], pods: Iterable[PodRecord], lineage: Lineage) -> set[PodRecord]:
    """Their pods stay where they are. Returns those that are now too many."""
    own, surplus = pods_by_workload(pods if workloads else (), lineage), set()
    for each in workloads:
        # A StatefulSet keeps its lowest numbers, and the others their oldest placed pods.
        order = _by_number if each.has_fixed_names else _by_age
        running = sorted(own[each.manifest.identity], key=order)
        each.add_to(running[: each.count])
        surplus.update(running[each.count :])
    return surplus


def _by_number(pod: PodRecord) -> list[str]:
    return figures.by_number(pod.key)


def _by_age(pod: PodRecord) -> list[str]:
    return ["" if pod.bound_to else "waits", pod.since, pod.key]


def _admit(
    inputs: Inputs, written: list[Workload], others: list[Workload], objects: Objects, *, awaits_daemons: bool
) -> None:
    kinds = ADMISSION_KINDS if written or others else DEFAULTING_KINDS if awaits_daemons else ()
    admitting = inputs.plain(*kinds)
    for kind in DEFAULTING_KINDS:
        for body in admitting.get(kind, ()):
            objects.put(kind, body, kind)
    admission = Admission(admitting)
    for workload in written:
        inputs.admit(workload, admission)
        if controller := workload.controller():
            objects.put(controller["kind"], controller, workload.manifest)
    for workload in others:
        inputs.admit(workload, admission, guess_classes=True)
