"""How many pods each workload counts for, given what runs now and its autoscaler."""

from collections.abc import Iterable, Iterator

from scheduler.cli.sources.inputs import Inputs
from scheduler.files.autoscalers import HORIZONTAL, SCALED_OBJECT, Autoscaler, Bound, resized, written_size
from scheduler.files.manifests import Identity, Manifest
from scheduler.files.workloads import Workload
from scheduler.model.record import PodRecord

_SCALED_KINDS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "Rollout")
_SCALE_THEMSELVES = ("RayCluster", "PyTorchJob")


class Scaling:
    def __init__(self, inputs: Inputs, bound: Bound | None) -> None:
        self._inputs, self._bound = inputs, bound
        written = [*inputs.of_kind(HORIZONTAL), *inputs.of_kind(SCALED_OBJECT)]
        is_asked = bound or any(each.kind != "Pod" for each in inputs.makers())
        manifests = (inputs.running(HORIZONTAL) if is_asked else {}) | {
            each.identity: each for each in written
        }
        # One in the files takes the place of the cluster's for the same workload.
        in_order = sorted(manifests.values(), key=lambda each: not each.stored)
        self._autoscalers = {each.target: each for each in map(Autoscaler.of, in_order)}

    def of_files(self, makers: list[Manifest]) -> list[Workload]:
        handed_over = set(_handed_over(makers))
        sized = (resized(each, 0) if each.identity in handed_over else self._sized(each) for each in makers)
        workloads = self._inputs.workloads(sized)
        for each in workloads if self._bound else ():
            if (count := each.part.bounds.get(self._bound or "", each.count)) is None:
                self._inputs.leave_out(
                    each.manifest.identity,
                    f"{each.part.name} has no maximum, so it counts at its present size",
                )
            else:
                each.count = count
        return workloads

    def of_others(self, written: set[Identity]) -> Iterator[Workload]:
        """The workloads that the files leave running, and that an autoscaler would give another size."""
        for target, autoscaler in self._autoscalers.items():
            if target in written or (autoscaler.manifest.stored and not self._bound):
                continue
            kind, _, name = target
            if kind not in _SCALED_KINDS or (running := self._inputs.running(kind).get(target)) is None:
                self._inputs.leave_out(
                    autoscaler.manifest.identity, f"it scales the {kind} {name}, whose pods are not known"
                )
            elif (size := autoscaler.size(present := _size(running), self._bound)) != present:
                yield from self._inputs.workloads([resized(running, size)])

    def note_self_scaling(self, pods: Iterable[PodRecord]) -> None:
        """Those that are left running stay at their present size."""
        if not self._bound:
            return
        saved = {each.identity: each for each in self._inputs.left_running if each.kind in _SCALE_THEMSELVES}
        owners = (
            (pod.owner.kind, pod.namespace, pod.owner.name) for pod in pods if pod.owner and not pod.finished
        )
        for identity in sorted({*saved, *(each for each in owners if each[0] in _SCALE_THEMSELVES)}):
            parts = (
                [each.part for each in self._inputs.workloads([saved[identity]])]
                if identity in saved
                else None
            )
            if parts is None or any(each.bounds.get(self._bound, each.pods) != each.pods for each in parts):
                self._inputs.leave_out(
                    identity, "it may scale itself. To count it at a bound, pass it in a file"
                )

    def _sized(self, manifest: Manifest) -> Manifest:
        autoscaler, size = self._autoscalers.get(manifest.identity), written_size(manifest)
        # Applying a manifest without a size leaves the present one, and an autoscaler soon brings it back.
        is_open = manifest.kind in _SCALED_KINDS and (size is None or (autoscaler and size))
        if is_open and (running := self._inputs.running(manifest.kind).get(manifest.identity)):
            size = max(size or 0, _size(running))
        if autoscaler:
            size = autoscaler.size(1 if size is None else size, self._bound)
        return manifest if size is None else resized(manifest, size)


def _size(running: Manifest) -> int:
    size = written_size(running)
    return 1 if size is None else size


def _handed_over(makers: list[Manifest]) -> Iterator[Identity]:
    """The workloads that a Rollout scales down, once it has made its own pods from their template."""
    for each in makers:
        match each.kind, each.body["spec"].get("workloadRef"):
            case "Rollout", {
                "kind": str(kind),
                "name": str(name),
                "scaleDown": "onsuccess" | "progressively",
            }:
                yield kind, each.namespace, name
