"""The files' workloads as the engine sees them: pods to place, and the claims that come with them."""

from collections.abc import Iterator

from scheduler.analysis.plan.daemons import Daemons, pinned
from scheduler.analysis.plan.snapshot import Wanted
from scheduler.files.manifests import Manifest, decoded
from scheduler.files.parts import MAX_PODS
from scheduler.files.workloads import Workload, uid_for
from scheduler.model.admission import with_label_keys
from scheduler.model.errors import UserError
from scheduler.model.meta import Body
from scheduler.model.pod import Pod
from scheduler.model.record import PodRecord, record_of


class Expansion:
    """Turns admitted workloads into records."""

    def __init__(self, workloads: list[Workload], nodes: int) -> None:
        self._workloads = workloads
        total = 0
        for workload in workloads:
            total += nodes if workload.part.kind == "DaemonSet" else workload.count
            if total > MAX_PODS:
                raise UserError(
                    f"{workload.manifest}: its replicas make {total:,} pods in all, "
                    f"past the limit of {MAX_PODS:,}"
                )
        self.claims: list[tuple[Manifest, Body]] = []
        self.placed: list[PodRecord] = []
        """Pods that name their node, or have ended."""

    def fixed_keys(self) -> set[str]:
        """The pods whose names are not made up. Each takes the place of any other of its name."""
        return {
            f"{workload.manifest.namespace}/{name}"
            for workload in self._workloads
            if workload.has_fixed_names
            for name in workload.names()
        }

    def wanted(self, taken: set[str]) -> Iterator[Wanted | Daemons]:
        """Made-up names avoid the keys that are `taken`, and join them."""
        for workload in self._workloads:
            manifest = workload.manifest
            if workload.part.kind == "DaemonSet":
                yield Daemons(self._decoded(manifest, workload.pod(workload.part.name)), workload.title)
                continue
            if manifest.kind != "Pod" and (node := workload.spec.get("nodeName")):
                affinity = pinned(workload.spec.get("affinity", {}), node)
                workload.spec = workload.spec | {"nodeName": "", "affinity": affinity}
            for pod in workload.pods():
                if not workload.has_fixed_names:
                    while (key := f"{manifest.namespace}/{pod['metadata']['name']}") in taken:
                        pod["metadata"]["name"] += f"-{manifest.kind.lower()}"
                    taken.add(key)
                record = record_of(self._decoded(manifest, pod))
                self.claims += ((manifest, claim) for claim in workload.claims(pod))
                if record.bound_to or record.finished or record.terminating:
                    self.placed.append(record)
                else:
                    yield Wanted(record, workload.title)

    def _decoded(self, manifest: Manifest, pod: Body) -> Pod:
        metadata = pod["metadata"]
        metadata.setdefault("uid", uid_for("Pod", manifest.namespace, metadata["name"]))
        if not (manifest.stored and manifest.kind == "Pod"):
            pod["spec"] = with_label_keys(pod["spec"], metadata.get("labels", {}))
        return decoded(pod, Pod, manifest)
