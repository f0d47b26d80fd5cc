"""The custom kinds whose pods follow from their spec. To add one, write its function and a line of `KINDS`.

A function takes the name and the spec. It yields parts, and a sentence for each thing that it leaves out.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from scheduler.files.checkers import FieldError, Findings, mapping
from scheduler.files.custom import prometheus, ray
from scheduler.files.custom.fields import Field
from scheduler.files.parts import MAX_PODS, Part, at_once, bare_pods, has_ended, like
from scheduler.files.pod_schema import CLAIM_TEMPLATE, LABEL_SELECTOR
from scheduler.files.schema import COUNT_OR_PERCENT, JOB_SPEC
from scheduler.model.meta import Body

Made = Iterator[Part | str]

_JOB_SET = "jobset.sigs.k8s.io/"
_LEADER_SET = "leaderworkerset.sigs.k8s.io/"
_TRAINING = "training.kubeflow.org/"
_EXCLUSIVE = "its pods are counted, but not that each group wants a domain to itself (exclusive-topology)"


def _rollout(name: str, spec: Field) -> Made:
    if spec["workloadRef"] and not spec["template"]:
        yield "its pod template is that of the workload in spec.workloadRef, which was not found"
        return
    canary = spec["strategy"]["canary"]
    pace = {field: canary[field].read(COUNT_OR_PERCENT, "25%") for field in ("maxSurge", "maxUnavailable")}
    if spec["strategy"]["blueGreen"] or (
        canary["trafficRouting"] and not canary["dynamicStableScale"].is_true()
    ):
        pace = {"maxSurge": "100%", "maxUnavailable": None}
    yield like(
        "Deployment",
        name,
        spec["replicas"].count(1),
        spec["template"].template(),
        {"rollouts-pod-template-hash": "planned"},
        selector=spec["selector"].read(LABEL_SELECTOR, {}),
        strategy={"rollingUpdate": pace},
    )


def _job_set(name: str, spec: Field) -> Made:
    if spec["volumeClaimPolicies"]:
        yield "its pods are counted, but not the claims of spec.volumeClaimPolicies"
    for each in spec["replicatedJobs"].needed().each():
        role, job = each["name"].needed().text(), each["template"]["spec"].needed().read(JOB_SPEC)
        if _is_exclusive(each["template"]["metadata"]["annotations"].read(mapping, {})):
            yield _EXCLUSIVE
        for index in map(str, range(each["replicas"].count(1))):
            own = {"jobset-name": name, "replicatedjob-name": role, "job-index": index}
            labels = {_JOB_SET + key: value for key, value in own.items()}
            mode = job.get("completionMode", "Indexed")
            yield like(
                "Job", f"{name}-{role}-{index}", at_once(job), job["template"], labels, completionMode=mode
            )


def _leader_worker_set(name: str, spec: Field) -> Made:
    group = spec["leaderWorkerTemplate"]
    worker = group["workerTemplate"].template()
    leader = group["leaderTemplate"].template() if group["leaderTemplate"] else worker
    claims = [each.read(CLAIM_TEMPLATE) for each in group["volumeClaimTemplates"].each()]
    stateful, workers = partial(like, "StatefulSet", volumeClaimTemplates=claims), group["size"].count(1) - 1
    for index in range(spec["replicas"].count(1)):
        own = {"name": name, "group-index": str(index), "group-key": f"{name}-{index}"}
        labels = {_LEADER_SET + key: value for key, value in own.items()}
        yield stateful(
            name, 1, leader, labels | {_LEADER_SET + "worker-index": "0"}, ordinals={"start": index}
        )
        if workers > 0:
            yield stateful(f"{name}-{index}", workers, worker, labels, ordinals={"start": 1})


def _training_job(roles: str, name: str, spec: Field) -> Made:
    for written in spec[roles].needed().read(mapping):
        role, each = written.lower(), spec[roles][written]
        pods = each["replicas"].count(0 if (roles, role) == ("mpiReplicaSpecs", "worker") else 1)
        labels = {_TRAINING + "job-name": name, _TRAINING + "replica-type": role}
        part = bare_pods(f"{name}-{role}", pods, each["template"].template(), labels)
        least, most = spec["elasticPolicy"]["minReplicas"], spec["elasticPolicy"]["maxReplicas"]
        bounds = {"min": least.count(most.count(pods)), "max": most.count(least.count(pods))}
        yield part._replace(bounds=bounds) if role == "worker" else part


def _volcano_job(name: str, spec: Field) -> Made:
    if spec["volumes"].each():
        yield "its pods are counted, but not the claims of spec.volumes"
    inherited = {"schedulerName": spec["schedulerName"].text("volcano")}
    inherited |= {"priorityClassName": spec["priorityClassName"].text()}
    for index, task in enumerate(spec["tasks"].needed().each()):
        role, template = task["name"].text(f"default{index}"), task["template"].template()
        labels = {"volcano.sh/job-name": name, "volcano.sh/task-spec": role}
        template = template | {"spec": inherited | template["spec"]}
        yield bare_pods(f"{name}-{role}", task["replicas"].count(0), template, labels)


class CustomKind(NamedTuple):
    group: str
    kind: str
    parts: Callable[[str, Field], Made]
    scaled_by: str = "replicas"
    """The field that an autoscaler sets."""
    name_label: str = ""
    """The label that gives its name on its pods, where their owners do not lead to it."""


def _kubeflow(kind: str, prefix: str) -> CustomKind:
    return CustomKind("kubeflow.org", kind, partial(_training_job, f"{prefix}ReplicaSpecs"))


KINDS = {
    "Rollout": CustomKind("argoproj.io", "Rollout", _rollout),
    "JobSet": CustomKind("jobset.x-k8s.io", "JobSet", _job_set, name_label=_JOB_SET + "jobset-name"),
    "LeaderWorkerSet": CustomKind(
        "leaderworkerset.x-k8s.io", "LeaderWorkerSet", _leader_worker_set, name_label=_LEADER_SET + "name"
    ),
    "PyTorchJob": _kubeflow("PyTorchJob", "pytorch"),
    "TFJob": _kubeflow("TFJob", "tf"),
    "MPIJob": _kubeflow("MPIJob", "mpi"),
    "XGBoostJob": _kubeflow("XGBoostJob", "xgb"),
    "PaddleJob": _kubeflow("PaddleJob", "paddle"),
    "JAXJob": _kubeflow("JAXJob", "jax"),
    "MXJob": _kubeflow("MXJob", "mx"),
    "RayCluster": CustomKind("ray.io", "RayCluster", ray.cluster),
    "RayJob": CustomKind("ray.io", "RayJob", ray.job),
    "VolcanoJob": CustomKind("batch.volcano.sh", "Job", _volcano_job),
    "Prometheus": CustomKind(prometheus.GROUP, "Prometheus", prometheus.server, scaled_by="shards"),
    "PrometheusAgent": CustomKind(prometheus.GROUP, "PrometheusAgent", prometheus.agent, scaled_by="shards"),
    "Alertmanager": CustomKind(prometheus.GROUP, "Alertmanager", prometheus.alertmanager),
    "ThanosRuler": CustomKind(prometheus.GROUP, "ThanosRuler", prometheus.thanos_ruler),
}
"""By the name that Loadline shows, which tells Volcano's Job from the built-in one."""
_NAMES = {(each.group, each.kind): name for name, each in KINDS.items()}


def custom_kind(api_version: str, kind: str) -> str | None:
    return _NAMES.get((api_version.partition("/")[0], kind))


def misspelt_kind(api_version: str, kind: str) -> str | None:
    """Only a slip of case or a stray dot, since a project's other kinds may be spelt much alike."""
    written = (api_version.partition("/")[0], kind.lower().strip("."))
    return next((right for group, right in _NAMES if (group, right.lower()) == written), None)


def read_parts(kind: str, body: Body, findings: Findings) -> tuple[list[Part], list[str]]:
    """The parts, and what they leave out."""
    spec = Field(body["spec"], (None, "spec"), findings)
    findings.unread.update((spec.path, name) for name in spec.read(mapping))
    made = list(islice(KINDS[kind].parts(body["metadata"]["name"], spec), MAX_PODS + 1))
    if len(made) > MAX_PODS:
        raise FieldError(spec.path, f"its replicas make more than the limit of {MAX_PODS:,} pods")
    parts, gaps = (
        [each for each in made if isinstance(each, Part)],
        [each for each in made if isinstance(each, str)],
    )
    if spec["suspend"].is_true() or spec["runPolicy"]["suspend"].is_true() or has_ended(body.get("status")):
        return [each._replace(pods=0, bounds={}) for each in parts], []
    if _is_exclusive(body["metadata"].get("annotations", {})):
        gaps.append(_EXCLUSIVE)
    return parts, list(dict.fromkeys(gaps))


def _is_exclusive(annotations: Body) -> bool:
    return any(key.endswith("exclusive-topology") for key in annotations)
