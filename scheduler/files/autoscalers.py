"""The bounds that HorizontalPodAutoscalers, and KEDA's ScaledObjects, put on workloads."""

from typing import Literal, NamedTuple

from scheduler.files.custom.kinds import KINDS
from scheduler.files.manifests import Identity, Manifest

Bound = Literal["min", "max"]

HORIZONTAL, SCALED_OBJECT = "HorizontalPodAutoscaler", "ScaledObject"


class Autoscaler(NamedTuple):
    manifest: Manifest
    target: Identity
    least: int
    most: int

    @classmethod
    def of(cls, manifest: Manifest) -> "Autoscaler":
        spec = manifest.body["spec"]
        reference = spec["scaleTargetRef"]
        target = (reference.get("kind", "Deployment"), manifest.namespace, reference["name"])
        if manifest.kind == SCALED_OBJECT:
            return cls(manifest, target, spec.get("minReplicaCount", 0), spec.get("maxReplicaCount", 100))
        return cls(manifest, target, spec.get("minReplicas", 1), spec["maxReplicas"])

    def size(self, present: int, bound: Bound | None) -> int:
        if bound:
            return self.least if bound == "min" else self.most
        # Scaling a workload to nothing turns its HorizontalPodAutoscaler off.
        if present == 0 and self.manifest.kind == HORIZONTAL:
            return 0
        return min(max(present, self.least), self.most)


def written_size(workload: Manifest) -> int | None:
    size: int | None = workload.body["spec"].get(_scaled_by(workload))
    return size


def resized(workload: Manifest, size: int) -> Manifest:
    spec = workload.body["spec"] | {_scaled_by(workload): size}
    return workload._replace(body=workload.body | {"spec": spec})


def _scaled_by(workload: Manifest) -> str:
    return KINDS[workload.kind].scaled_by if workload.kind in KINDS else "replicas"
