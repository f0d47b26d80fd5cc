"""The pods, and the claims, that a workload's controller would create."""

import hashlib
from collections.abc import Iterator

import msgspec

from scheduler.files.manifests import Manifest
from scheduler.model.errors import UserError
from scheduler.model.meta import Body

WORKLOAD_KINDS = frozenset(
    {"Pod", "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "CronJob"}
)
TEMPLATE_HASH = "pod-template-hash"
_JOB_PREFIX = "batch.kubernetes.io/"


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:10]


def uid_for(kind: str, namespace: str, name: str) -> str:
    """Stands in for the one that the API server would choose, and is the same in every run."""
    return f"planned:{kind}:{namespace}:{name}"


def owned_by(api_version: str, kind: str, name: str, uid: str) -> list[Body]:
    return [{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": True}]


class Workload:
    """A manifest that gives pods. `spec` is the pod spec as written, until the caller has it admitted."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        kind, body = manifest.kind, manifest.body
        self._settings: Body = body["spec"]["jobTemplate"]["spec"] if kind == "CronJob" else body["spec"]
        template = body if kind == "Pod" else self._settings["template"]
        self.spec: Body = template["spec"]
        self._metadata: Body = template.get("metadata", {})
        if kind != "Pod":
            self._check_selector()
            self._hash = _digest(template)
            self._metadata = {
                "namespace": manifest.namespace,
                "labels": self._metadata.get("labels", {}) | self._controller_labels(),
                "annotations": self._metadata.get("annotations", {}),
                "ownerReferences": self._owners(),
            }

    def _check_selector(self) -> None:
        """The API server insists on a match, and a mismatch here is the mark of misindented labels."""
        selector = self._settings.get("selector", {})
        wanted = (
            selector if self.manifest.kind == "ReplicationController" else selector.get("matchLabels", {})
        )
        for key, value in wanted.items():
            if self._metadata.get("labels", {}).get(key) != value:
                raise UserError(
                    f"{self.manifest}: spec.selector: wants {key}={value}, "
                    "which spec.template.metadata.labels does not have"
                )

    def _controller_labels(self) -> dict[str, str]:
        kind, name = self.manifest.kind, self.manifest.name
        if kind == "Deployment":
            return {TEMPLATE_HASH: self._hash}
        if kind == "StatefulSet":
            return {"controller-revision-hash": f"{name}-{self._hash}"}
        if kind == "DaemonSet":
            return {"controller-revision-hash": self._hash, "pod-template-generation": "1"}
        if kind in ("Job", "CronJob") and not self._settings.get("manualSelector"):
            labels = {"job-name": name, "controller-uid": _digest([self.manifest.namespace, name])}
            return labels | {_JOB_PREFIX + key: value for key, value in labels.items()}
        return {}

    def _owners(self) -> list[Body]:
        kind, name = self.manifest.kind, self.manifest.name
        if kind == "Deployment":
            kind, name = "ReplicaSet", f"{name}-{self._hash}"
        elif kind == "CronJob":
            kind = "Job"
        uid = uid_for(kind, self.manifest.namespace, name)
        return owned_by(self.manifest.body["apiVersion"], kind, name, uid)

    def controller(self) -> Body | None:
        """The pods' direct owner, where the scheduler reads it: to spread them, or to hold room for them."""
        if self.manifest.kind in ("Pod", "Job", "CronJob"):
            return None
        owner = self._metadata["ownerReferences"][0]
        selector = self._settings.get("selector", {})
        if self.manifest.kind == "Deployment":
            labels = selector.get("matchLabels", {}) | {TEMPLATE_HASH: self._hash}
            selector = selector | {"matchLabels": labels}
        elif self.manifest.kind == "ReplicationController":
            selector = selector or self._metadata["labels"]
        return {
            "apiVersion": owner["apiVersion"],
            "kind": owner["kind"],
            "metadata": {"name": owner["name"], "namespace": self.manifest.namespace, "uid": owner["uid"]},
            "spec": {"selector": selector, "template": self._settings["template"]},
        }

    def count(self, running_replicas: int | None) -> int:
        """How many pods run at once. A manifest with no `replicas` leaves a running workload's as it is."""
        if self.manifest.kind not in ("Job", "CronJob"):
            return int(self._settings.get("replicas", 1 if running_replicas is None else running_replicas))
        match self.manifest.body.get("status"):
            case {"conditions": list(conditions)} if any(map(_ends_job, conditions)):
                return 0
            case {"succeeded": int(done)}:
                pass
            case _:
                done = 0
        if self._settings.get("suspend") or self.manifest.body["spec"].get("suspend"):
            return 0
        at_once = self._settings.get("parallelism", 1)
        return max(0, int(min(at_once, self._settings.get("completions", at_once + done) - done)))

    @property
    def has_fixed_names(self) -> bool:
        """The others' pods get random names, for which ours stand in."""
        return self.manifest.kind in ("Pod", "StatefulSet")

    def names(self, count: int) -> list[str]:
        if self.manifest.kind == "Pod":
            return [self.manifest.name]
        first = self._settings.get("ordinals", {}).get("start", 0)
        return [f"{self.manifest.name}-{index}" for index in range(first, first + count)]

    def pods(self, count: int) -> Iterator[Body]:
        for name in self.names(count):
            pod, index = self.pod(name), name.rpartition("-")[2]
            if self.manifest.kind == "StatefulSet":
                own = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": index}
                pod["metadata"]["labels"] = self._metadata["labels"] | own
                pod["spec"] = self._with_claims(name)
            elif self._settings.get("completionMode") == "Indexed":
                own = {_JOB_PREFIX + "job-completion-index": index}
                pod["metadata"]["labels"] = self._metadata["labels"] | own
            yield pod

    def pod(self, name: str) -> Body:
        status = self.manifest.body.get("status", {}) if self.manifest.kind == "Pod" else {}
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


def _ends_job(condition: object) -> bool:
    match condition:
        case {"type": "Complete" | "Failed", "status": "True"}:
            return True
    return False
