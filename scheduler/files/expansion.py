"""The files' workloads as the engine sees them: pods to place, and the pods that they replace."""

from collections.abc import Iterable, Iterator, Mapping

from scheduler.analysis.plan.daemons import Daemons, pinned
from scheduler.analysis.plan.planner import Wanted
from scheduler.files.manifests import Manifest, decoded
from scheduler.files.workloads import TEMPLATE_HASH, Workload, uid_for
from scheduler.model.admission import with_label_keys
from scheduler.model.errors import UserError
from scheduler.model.meta import Body, Meta, Owner
from scheduler.model.pod import Pod
from scheduler.model.record import PodRecord, record_of
from scheduler.model.selectors import Labels

# The most that Kubernetes supports in one cluster.
MAX_PODS = 150_000

Identity = tuple[str, str, str]


class Replacement:
    """Tells what belongs to a workload of the files. That is planned afresh, and must not count twice."""

    def __init__(self, workloads: Iterable[Workload], middlemen: Iterable[tuple[str, Meta]]) -> None:
        """`middlemen` are the ReplicaSets and Jobs that may stand between a pod and its workload."""
        self._written = {
            (each.manifest.kind, each.manifest.namespace, each.manifest.name) for each in workloads
        }
        self._parents = {(kind, meta.namespace, meta.name): meta.controller for kind, meta in middlemen}

    def covers(self, namespace: str, owner: Owner | None, labels: Labels) -> bool:
        if owner is None or owner.api_version not in ("", "v1", "apps/v1", "batch/v1") or owner.kind == "Pod":
            return False
        identity = (owner.kind, namespace, owner.name)
        if identity in self._written:
            return True
        if identity in self._parents:
            parent = self._parents[identity]
            return parent is not None and (parent.kind, namespace, parent.name) in self._written
        # With no sight of the ReplicaSet, its name still tells its Deployment's.
        deployment, _, suffix = owner.name.rpartition("-")
        is_revision = owner.kind == "ReplicaSet" and suffix == labels.get(TEMPLATE_HASH)
        return is_revision and ("Deployment", namespace, deployment) in self._written


class Expansion:
    """Turns admitted workloads into records, and gathers the claims that come with them."""

    def __init__(
        self, workloads: list[Workload], running_replicas: Mapping[Identity, int], nodes: int
    ) -> None:
        self._counts: dict[Workload, int] = {}
        total = 0
        for workload in workloads:
            manifest = workload.manifest
            count = workload.count(running_replicas.get((manifest.kind, manifest.namespace, manifest.name)))
            self._counts[workload] = count
            total += nodes if manifest.kind == "DaemonSet" else count
            if total > MAX_PODS:
                raise UserError(
                    f"{manifest}: its replicas make {total:,} pods in all, past the limit of {MAX_PODS:,}"
                )
        self.claims: list[tuple[Manifest, Body]] = []
        self.placed: list[PodRecord] = []
        """Pods that name their node, or have ended."""

    def fixed_keys(self) -> set[str]:
        """The pods whose names are not made up. Each takes the place of any other of its name."""
        return {
            f"{workload.manifest.namespace}/{name}"
            for workload, count in self._counts.items()
            if workload.has_fixed_names
            for name in workload.names(count)
        }

    def wanted(self, taken: set[str]) -> Iterator[Wanted | Daemons]:
        """Made-up names avoid the keys that are `taken`, and join them."""
        for workload, count in self._counts.items():
            manifest = workload.manifest
            if manifest.kind == "DaemonSet":
                yield Daemons(self._decoded(manifest, workload.pod(manifest.name)))
                continue
            if manifest.kind != "Pod" and (node := workload.spec.get("nodeName")):
                affinity = pinned(workload.spec.get("affinity", {}), node)
                workload.spec = workload.spec | {"nodeName": "", "affinity": affinity}
            for pod in workload.pods(count):
                if not workload.has_fixed_names:
                    while (key := f"{manifest.namespace}/{pod['metadata']['name']}") in taken:
                        pod["metadata"]["name"] += f"-{manifest.kind.lower()}"
                    taken.add(key)
                record = record_of(self._decoded(manifest, pod))
                self.claims += ((manifest, claim) for claim in workload.claims(pod))
                if record.bound_to or record.finished or record.terminating:
                    self.placed.append(record)
                else:
                    yield Wanted(record, f"{manifest.kind}/{manifest.name}")

    def _decoded(self, manifest: Manifest, pod: Body) -> Pod:
        metadata = pod["metadata"]
        metadata.setdefault("uid", uid_for("Pod", manifest.namespace, metadata["name"]))
        if not (manifest.stored and manifest.kind == "Pod"):
            pod["spec"] = with_label_keys(pod["spec"], metadata.get("labels", {}))
        return decoded(pod, Pod, manifest)
