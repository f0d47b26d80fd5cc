"""What a command was pointed at: files, a cluster, or both. `loading` makes a snapshot of them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from scheduler.cli import output
from scheduler.files.checkers import nearest
from scheduler.files.documents import Document, Source, name_of, read_documents
from scheduler.files.manifests import (
    Identity,
    Manifest,
    Manifests,
    holds_an_object,
    read_manifests,
    stored_manifest,
    tidied,
)
from scheduler.files.workloads import WORKLOAD_KINDS, Workload, workloads_of
from scheduler.kube.connection.target import Target
from scheduler.kube.resources import BY_KIND
from scheduler.model import figures
from scheduler.model.admission import Admission, Rejected, UnknownClass
from scheduler.model.errors import UserError
from scheduler.model.meta import Body
from scheduler.model.not_counted import NotCounted

if TYPE_CHECKING:
    from scheduler.cli.sources.live import LiveCluster

ADMISSION_KINDS = ("LimitRange", "PriorityClass", "RuntimeClass")
_MAX_WARNINGS = 10


class Inputs:
    """Reads the files at once, and reports what they warn of. The cluster is reached only if asked for."""

    def __init__(
        self,
        files: Sequence[Source] = (),
        *,
        from_cluster: bool | None,
        target: Target,
        namespace: str | None,
    ) -> None:
        """With `from_cluster` None, the cluster is used if the files hold no Node."""
        self.cluster = _connect(target) if from_cluster else None
        self.namespace = namespace or (self.cluster.namespace if self.cluster else "default")
        with output.progress("Reading files"):
            documents = [document for source in files for document in read_objects(source)]
            found = read_manifests(documents, self.namespace)
        # Not under the progress bar, which would wipe a credential plugin's prompt.
        if from_cluster is None and not any(each.kind == "Node" for each in found.objects):
            try:
                self.cluster = _connect(target)
            except UserError as error:
                raise UserError(f"the files hold no Node, so the cluster is needed: {error}") from error
            self.namespace = namespace or self.cluster.namespace
            found = read_manifests(documents, self.namespace)
        _report(found)
        self.manifests = found.objects
        self.left_running: list[Manifest] = []
        self._unknown, self._gaps = found.unknown, list[NotCounted]()
        self._superseded = found.superseded
        self._listed: dict[str, dict[Identity, Manifest]] = {}
        self._by_kind: dict[str, list[Manifest]] = defaultdict(list)
        for manifest in found.objects:
            self._by_kind[manifest.kind].append(manifest)

    def of_kind(self, kind: str) -> list[Manifest]:
        return self._by_kind[kind]

    def superseded(self, kind: str) -> list[Manifest]:
        """The saved objects whose place a written one takes."""
        return [each for each in self._superseded if each.kind == kind]

    @property
    def not_counted(self) -> list[NotCounted]:
        unknown = (manifest.not_counted(why) for manifest, why in self._unknown)
        return list(
            dict.fromkeys([*unknown, *self._gaps, *sorted(self.cluster.not_counted if self.cluster else ())])
        )

    def leave_out(self, identity: Identity, why: str) -> None:
        self._gaps.append(NotCounted(*identity, why))

    def require_nodes(self) -> None:
        if not (self.cluster or self.of_kind("Node")):
            raise UserError("the files hold no Node. Add some, or pass --from-cluster")

    def makers(self) -> list[Manifest]:
        """Pods and all that makes pods, in file order."""
        return [each for each in self.manifests if each.kind in WORKLOAD_KINDS]

    def workloads(self, makers: Iterable[Manifest] | None = None) -> list[Workload]:
        found = []
        for manifest in self.makers() if makers is None else makers:
            workloads, gaps = workloads_of(self._with_template(manifest))
            found += workloads
            self._gaps += map(manifest.not_counted, gaps)
        return found

    def running(self, kind: str) -> dict[Identity, Manifest]:
        """The cluster's objects of a kind, and the workloads that were saved with their pods."""
        if kind not in self._listed:
            listed = self.cluster.list_all({kind: dict})[kind] if self.cluster and kind in BY_KIND else []
            saved = (each for each in (*self._superseded, *self.left_running) if each.kind == kind)
            manifests = (*(stored_manifest(kind, tidied(each)) for each in listed), *saved)
            self._listed[kind] = {each.identity: each for each in manifests}
        return self._listed[kind]

    def _with_template(self, manifest: Manifest) -> Manifest:
        """A Rollout may borrow a Deployment's."""
        match manifest.kind, manifest.body["spec"]:
            case "Rollout", {"workloadRef": {"kind": str(kind), "name": str(name)}} if kind in WORKLOAD_KINDS:
                identity = (kind, manifest.namespace, name)
                written = (each for each in self.of_kind(kind) if each.identity == identity)
                if lender := next(written, None) or self.running(kind).get(identity):
                    spec = manifest.body["spec"] | {"template": lender.body["spec"].get("template")}
                    return manifest._replace(body=manifest.body | {"spec": spec})
        return manifest

    def leave_running(self) -> None:
        """A List with both pods and workloads, as from `kubectl get all`, then stands for a cluster as it is.

        Placing all its pods afresh would answer for another cluster than the one that was asked about.
        """
        dumps = {each.document for each in self.of_kind("Pod") if each.stored}
        others: list[Manifest] = []
        for each in self.manifests:
            is_dumped = each.stored and each.kind != "Pod" and each.document in dumps
            (self.left_running if is_dumped and each.kind in WORKLOAD_KINDS else others).append(each)
        self.manifests = others
        self._unknown = [
            (each, why) for each, why in self._unknown if not (each.stored and each.document in dumps)
        ]
        if self.left_running:
            workloads = figures.count(len(self.left_running), "workload")
            output.note(f"Making no pods for {workloads} listed with the pods that they have")

    def plain(self, *kinds: str) -> dict[str, list[Body]]:
        """The objects of each kind as dicts: the cluster's, overlaid with those of the files."""
        listed = self.cluster.list_all(dict.fromkeys(kinds, dict)) if self.cluster and kinds else {}
        objects = {}
        for kind in kinds:
            bodies = [*map(tidied, listed.get(kind, ())), *(each.body for each in self.of_kind(kind))]
            by_name = {(each["metadata"].get("namespace"), each["metadata"]["name"]): each for each in bodies}
            objects[kind] = list(by_name.values())
        return objects

    def admit(self, workload: Workload, admission: Admission, *, guess_classes: bool = False) -> None:
        """Gives the workload the spec that its pods would have once created."""
        manifest = workload.manifest
        if manifest.kind == "Pod" and manifest.stored:
            return
        try:
            workload.spec = admission.admit(workload.spec, manifest.namespace)
        except UnknownClass as error:
            hidden = self.cluster is not None and error.kind in self.cluster.forbidden
            advice = "Add it to the files" + ("" if self.cluster else ", or pass --from-cluster")
            if not (guess_classes or hidden):
                raise UserError(f"{manifest}: {error}. {advice}") from error
            output.warn(f"{manifest}: {error}, so it is left out. {advice}")
            workload.spec = {key: value for key, value in workload.spec.items() if key != error.field}
            self.admit(workload, admission, guess_classes=guess_classes)
        except Rejected as error:
            raise UserError(f"{manifest}: the API server would refuse the pod: {error}") from error

    def live_pod(self, reference: str) -> Manifest:
        """The pod that `NAME`, `pod/NAME` or `NAMESPACE/NAME` stands for."""
        namespace, name = self.split(reference)
        body = self.cluster.get("Pod", namespace, name) if self.cluster and name else None
        if body is None:
            raise UserError(f"there is no pod {name!r} in the namespace {namespace!r}")
        return stored_manifest("Pod", body)

    def split(self, reference: str) -> tuple[str, str]:
        prefix, _, name = reference.rpartition("/")
        return (self.namespace if prefix in ("", "po", "pod", "pods") else prefix), name


def known(noun: str, name: str, names: Collection[str]) -> str:
    """A name that the user gave, if there is such a thing."""
    if name not in names:
        match = nearest(name, names)
        raise UserError(f"there is no {noun} {name!r}" + (f". Did you mean {match}?" if match else ""))
    return name


def read_objects(source: Source) -> list[Document]:
    """A command that failed before a pipe leaves nothing, and that must not pass for a plan that fits."""
    if not holds_an_object(documents := read_documents(source)):
        raise UserError(f"{name_of(source)} holds no object")
    return documents


def _connect(target: Target) -> "LiveCluster":
    # Imported here because the client libraries take longer to load than most files to plan.
    from scheduler.cli.sources.live import LiveCluster

    return LiveCluster(target)


def _report(found: Manifests) -> None:
    for warning in found.warnings[:_MAX_WARNINGS]:
        output.warn(warning)
    if len(found.warnings) > _MAX_WARNINGS:
        output.warn(f"and {len(found.warnings) - _MAX_WARNINGS:,} more")
    if found.hooks:
        names = ", ".join(f"{each.kind}/{each.name}" for each in found.hooks[:_MAX_WARNINGS])
        hooks = figures.count(len(found.hooks), "Helm hook")
        output.note(f"Left out {hooks} for a test, a rollback or a deletion: {names}")
    if found.skipped:
        kinds = ", ".join(f"{number:,} {kind}" for kind, number in sorted(found.skipped.items()))
        output.note(f"Skipped {figures.count(found.skipped.total(), 'object')} of other kinds: {kinds}")
