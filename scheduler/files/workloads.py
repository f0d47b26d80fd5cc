"""The pods, and the claims, that a workload's controller would create."""

import hashlib
import re
from collections.abc import Iterator, Sequence

import msgspec

from scheduler.files.checkers import FieldError, Findings
from scheduler.files.custom.kinds import KINDS, read_parts
from scheduler.files.manifests import Manifest
from scheduler.files.parts import Part, at_once, has_ended
from scheduler.model.errors import UserError
from scheduler.model.meta import Body
from scheduler.model.record import PodRecord

BUILT_IN_KINDS = {
    "Pod": "v1",
    "ReplicationController": "v1",
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"), "apps/v1"),
    **dict.fromkeys(("Job", "CronJob"), "batch/v1"),
}
WORKLOAD_KINDS = frozenset({*BUILT_IN_KINDS, *KINDS})
TEMPLATE_HASH = "pod-template-hash"
_JOB_PREFIX = "batch.kubernetes.io/"
_SHORT_NAMES = {
    "deploy": "Deployment",
    "rs": "ReplicaSet",
    "rc": "ReplicationController",
    "sts": "StatefulSet",
    "ds": "DaemonSet",
    "cj": "CronJob",
    "ro": "Rollout",
    "lws": "LeaderWorkerSet",
    "vcjob": "VolcanoJob",
    "vj": "VolcanoJob",
}


def kinds_called(word: str) -> list[str]:
    """The workloads that kubectl may mean by such as `deploy`, `jobs` or `deployment.apps`."""
    word = word.lower().partition(".")[0]
    return [
        kind
        for kind in sorted(WORKLOAD_KINDS - {"Pod"})
        if _SHORT_NAMES.get(word) == kind
        or any(
            re.fullmatch(f"{name.lower()}(e?s)?", word)
            for name in (kind, KINDS[kind].kind if kind in KINDS else kind)
        )
    ]


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:10]


def uid_for(kind: str, namespace: str, name: str) -> str:
    """Stands in for the one that the API server would choose, and is the same in every run."""
    return f"planned:{kind}:{namespace}:{name}"


def owned_by(api_version: str, kind: str, name: str, uid: str) -> list[Body]:
    return [{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": True}]


def workloads_of(manifest: Manifest) -> tuple[list["Workload"], list[str]]:
    """One for each of its parts, and what they leave out."""
    if manifest.kind in BUILT_IN_KINDS:
        return [Workload(manifest, _only_part(manifest))], []
    try:
        parts, gaps = read_parts(manifest.kind, manifest.body, Findings(manifest.stored))
    except FieldError as error:
        raise UserError(f"{manifest}: {error}") from error
    return [Workload(manifest, each) for each in parts], gaps


def _only_part(manifest: Manifest) -> Part:
    kind, spec = manifest.kind, manifest.body["spec"]
    if kind not in ("Job", "CronJob"):
        return Part(kind, manifest.name, spec, spec.get("replicas", 1))
    job, status = spec["jobTemplate"]["spec"] if kind == "CronJob" else spec, manifest.body.get("status")
    match status:
        case {"succeeded": int(succeeded)}:
            pass
        case _:
            succeeded = 0
    is_idle = has_ended(status) or job.get("suspend") or spec.get("suspend")
    return Part("Job", manifest.name, job, 0 if is_idle else at_once(job, succeeded))


class Workload:
    """A part of a manifest. `spec` is the pod spec as written, until the caller has it admitted."""

    def __init__(self, manifest: Manifest, part: Part) -> None:
        self.manifest, self.part = manifest, part
        self.title = f"{manifest.kind}/{manifest.name}"
        self.count = part.pods
        """How many pods run at once."""
        self._kind, self._name, self._settings = part.kind, part.name, part.settings
        self._running: Sequence[PodRecord] = ()
        template = manifest.body if part.kind == "Pod" else self._settings["template"]
        self.spec: Body = template["spec"]
        self._metadata: Body = template.get("metadata", {})
        if part.kind != "Pod":
            self._check_selector()
            self._set_revision(_digest(template))

    def add_to(self, running: Sequence[PodRecord]) -> None:
        """It then makes only the pods that these lack of its count."""
        self._running = running
        if revision := running and max(running, key=lambda pod: pod.since).labels.get(TEMPLATE_HASH):
            self._set_revision(revision)

    def _set_revision(self, revision: str) -> None:
        self._hash = revision
        self._metadata = {
            "namespace": self.manifest.namespace,
            "labels": self._metadata.get("labels", {}) | self._controller_labels(),
            "annotations": self._metadata.get("annotations", {}),
            "ownerReferences": self._owners(),
        }

    def _check_selector(self) -> None:
        """The API server insists on a match, and a mismatch here is the mark of misindented labels."""
        selector = self._settings.get("selector", {})
        wanted = selector if self._kind == "ReplicationController" else selector.get("matchLabels", {})
        for key, value in wanted.items():
            if self._metadata.get("labels", {}).get(key) != value:
                raise UserError(
                    f"{self.manifest}: spec.selector: wants {key}={value}, "
                    "which spec.template.metadata.labels does not have"
                )

    def _controller_labels(self) -> dict[str, str]:
        kind, name = self._kind, self._name
        if kind == "Deployment":
            return {TEMPLATE_HASH: self._hash}
        if kind == "StatefulSet":
            return {"controller-revision-hash": f"{name}-{self._hash}"}
        if kind == "DaemonSet":
            return {"controller-revision-hash": self._hash, "pod-template-generation": "1"}
        if kind == "Job" and not self._settings.get("manualSelector"):
            labels = {"job-name": name, "controller-uid": _digest([self.manifest.namespace, name])}
            return labels | {_JOB_PREFIX + key: value for key, value in labels.items()}
        return {}

    def _owners(self) -> list[Body]:
        kind, name = self._kind, self._name
        if kind == "Deployment":
            kind, name = "ReplicaSet", f"{name}-{self._hash}"
        uid = uid_for(kind, self.manifest.namespace, name)
        return owned_by(BUILT_IN_KINDS[kind], kind, name, uid)

    def controller(self) -> Body | None:
        """The pods' direct owner, where the scheduler reads it: to spread them, or to hold room for them."""
        if self._kind in ("Pod", "Job"):
            return None
        owner = self._metadata["ownerReferences"][0]
        selector = self._settings.get("selector", {})
        if self._kind == "Deployment":
            labels = selector.get("matchLabels", {}) | {TEMPLATE_HASH: self._hash}
            selector = selector | {"matchLabels": labels}
        elif self._kind == "ReplicationController":
            selector = selector or self._metadata["labels"]
        return {
            "apiVersion": owner["apiVersion"],
            "kind": owner["kind"],
            "metadata": {"name": owner["name"], "namespace": self.manifest.namespace, "uid": owner["uid"]},
            "spec": {"selector": selector, "template": self._settings["template"]},
        }

    def pace(self) -> Body | None:
        """The `maxSurge` and `maxUnavailable` of its rolling update. None if it needs no spare room."""
        strategy = self._settings.get("updateStrategy" if self._kind == "DaemonSet" else "strategy", {})
        if self._kind not in ("Deployment", "DaemonSet") or strategy.get("type") in ("Recreate", "OnDelete"):
            return None
        written: Body = strategy.get("rollingUpdate", {})
        if self._kind == "DaemonSet":
            return None if written.get("maxSurge", 0) in (0, "0%") else {"maxSurge": 1, "maxUnavailable": 0}
        return {"maxSurge": "25%", "maxUnavailable": "25%"} | written

    @property
    def has_fixed_names(self) -> bool:
        """The others' pods get random names, for which ours stand in."""
        return self._kind in ("Pod", "StatefulSet")

    def names(self) -> list[str]:
        if self._kind == "Pod":
            return [self._name]
        first = self._settings.get("ordinals", {}).get("start", 0)
        names = [f"{self._name}-{index}" for index in range(first, first + self.count)]
        if not self.has_fixed_names:
            return names[len(self._running) :]
        running = {pod.name for pod in self._running}
        return [name for name in names if name not in running]

    def pods(self) -> Iterator[Body]:
        for name in self.names():
            pod, index = self.pod(name), name.rpartition("-")[2]
            if self._kind == "StatefulSet":
                own = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": index}
                pod["metadata"]["labels"] = self._metadata["labels"] | own
                pod["spec"] = self._with_claims(name)
            elif self._settings.get("completionMode") == "Indexed":
                own = {_JOB_PREFIX + "job-completion-index": index}
                pod["metadata"]["labels"] = self._metadata["labels"] | own
            yield pod

    def pod(self, name: str) -> Body:
        status = self.manifest.body.get("status", {}) if self._kind == "Pod" else {}
        return {"metadata": self._metadata | {"name": name}, "spec": self.spec, "status": status}

    def _claim_templates(self) -> dict[str, Body]:
        templates = {}
        for index, template in enumerate(self._settings.get("volumeClaimTemplates", ())):
            if not (name := template.get("metadata", {}).get("name")):
                raise UserError(
                    f"{self.manifest}: spec.volumeClaimTemplates[{index}].metadata.name: is missing"
                )
            templates[name] = template
        return templates

    def _with_claims(self, pod_name: str) -> Body:
        if not (templates := self._claim_templates()):
            return self.spec
        claimed = [
            {"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{pod_name}"}} for name in templates
        ]
        others = [volume for volume in self.spec.get("volumes", ()) if volume["name"] not in templates]
        return self.spec | {"volumes": claimed + others}

    def claims(self, pod: Body) -> Iterator[Body]:
        """The claims that controllers create for one of this workload's pods."""
        metadata = pod["metadata"]
        if not pod["spec"].get("volumes"):
            return
        for name, template in self._claim_templates().items():
            yield self._claim(f"{name}-{metadata['name']}", template, [])
        for volume in pod["spec"]["volumes"]:
            if "ephemeral" in volume:
                owners = owned_by("v1", "Pod", metadata["name"], metadata["uid"])
                template = volume["ephemeral"]["volumeClaimTemplate"]
                yield self._claim(f"{metadata['name']}-{volume['name']}", template, owners)

    def _claim(self, name: str, template: Body, owners: list[Body]) -> Body:
        metadata = {"name": name, "namespace": self.manifest.namespace, "ownerReferences": owners}
        return {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": template.get("metadata", {}) | metadata,
            "spec": template["spec"],
        }
