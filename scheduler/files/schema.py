"""The kinds that bear on scheduling, and the fields of each."""

import re
from typing import Any, NamedTuple

from scheduler.files import device_schema as device
from scheduler.files import pod_schema as pod
from scheduler.files.checkers import (
    Checker,
    FieldError,
    Findings,
    Path,
    amount,
    amounts,
    anything,
    flag,
    integer,
    list_of,
    mapping,
    one_of,
    record,
    text,
    text_map,
    unread,
)
from scheduler.files.pod_schema import LABEL_SELECTOR, METADATA, POD_TEMPLATE, TEXTS, passed_on
from scheduler.model import policy_schema


class Schema(NamedTuple):
    api_version: str
    namespaced: bool
    checker: Checker
    alike_versions: tuple[str, ...] = ()
    """Those that are read in the same way."""


def _kind(api_version: str, *, namespaced: bool, needs: str = "", **fields: Any) -> Schema:
    fields = {"apiVersion": text, "kind": text, "metadata": METADATA, "status": anything} | fields
    return Schema(api_version, namespaced, record(needs=f"metadata {needs}", **fields))


def _workload(api_version: str, spec: Checker) -> Schema:
    return _kind(api_version, namespaced=True, needs="spec", spec=spec)


def _of_devices(spec: Checker, *, namespaced: bool, version: str = "v1") -> Schema:
    """v1beta1 nests its fields in another way."""
    schema = _kind(f"resource.k8s.io/{version}", namespaced=namespaced, needs="spec", spec=spec)
    return schema._replace(alike_versions=("resource.k8s.io/v1beta2", "resource.k8s.io/v1"))


def _templated(also: str, **fields: Any) -> Checker:
    fields = {"selector": LABEL_SELECTOR, "template": POD_TEMPLATE} | fields
    return record(also=also, needs="template", growing=True, **fields)


_COUNT = integer(0)


def _count_or_percent(value: Any, path: Path, findings: Findings) -> Any:
    if type(value) is not str:
        return _COUNT(value, path, findings)
    if not re.fullmatch(r"[0-9]{1,9}%", value):
        raise FieldError(
            path, f"expected a whole number without quotes, or such as 25%, found {value[:60]!r}"
        )
    return value


COUNT_OR_PERCENT: Checker = _count_or_percent
_PACE = record(maxSurge=COUNT_OR_PERCENT, maxUnavailable=COUNT_OR_PERCENT)
_TARGET = record(apiVersion=text, kind=text, name=text, also="envSourceContainerName", needs="name")
_QUOTA_SPEC = record(
    hard=amounts("", others=True),
    scopes=TEXTS,
    scopeSelector=record(
        matchExpressions=list_of(
            record(
                scopeName=text,
                operator=one_of("In NotIn Exists DoesNotExist"),
                values=TEXTS,
                needs="scopeName operator",
            )
        )
    ),
)
JOB_SPEC = _templated(
    """activeDeadlineSeconds backoffLimit backoffLimitPerIndex managedBy manualSelector maxFailedIndexes
    podFailurePolicy podReplacementPolicy successPolicy ttlSecondsAfterFinished""",
    parallelism=_COUNT,
    completions=_COUNT,
    completionMode=one_of("NonIndexed Indexed"),
    suspend=flag,
)
_CRON_JOB_SPEC = record(
    jobTemplate=record(metadata=METADATA, spec=JOB_SPEC, needs="spec"),
    suspend=flag,
    also="""concurrencyPolicy failedJobsHistoryLimit schedule startingDeadlineSeconds
        successfulJobsHistoryLimit timeZone""",
    needs="jobTemplate",
    growing=True,
)
_STATEFUL_SET_SPEC = _templated(
    """minReadySeconds persistentVolumeClaimRetentionPolicy podManagementPolicy revisionHistoryLimit
    serviceName updateStrategy""",
    replicas=_COUNT,
    ordinals=record(start=_COUNT),
    volumeClaimTemplates=list_of(pod.CLAIM_TEMPLATE),
)

_NODE_AMOUNTS = amounts("cpu memory ephemeral-storage pods", others=True)
_NODE_SPEC = record(
    taints=list_of(record(key=text, value=text, effect=pod.EFFECT, also="timeAdded", needs="key effect")),
    unschedulable=flag,
    also="configSource externalID podCIDR podCIDRs podPreemptionPolicy providerID",
    growing=True,
)
_NODE_STATUS = record(
    allocatable=_NODE_AMOUNTS,
    capacity=_NODE_AMOUNTS,
    **passed_on("conditions declaredFeatures images"),
    also="""addresses config daemonEndpoints features nodeInfo phase runtimeHandlers volumesAttached
        volumesInUse""",
    growing=True,
)

_BOUNDS = amounts("cpu memory ephemeral-storage storage")
_LIMIT = record(
    type=text,
    default=_BOUNDS,
    defaultRequest=_BOUNDS,
    min=_BOUNDS,
    max=_BOUNDS,
    maxLimitRequestRatio=_BOUNDS,
    needs="type",
)
_VOLUME_SPEC = record(
    accessModes=pod.ACCESS_MODES,
    capacity=pod.STORAGE,
    nodeAffinity=record(required=pod.NODE_SELECTOR),
    storageClassName=text,
    volumeAttributesClassName=text,
    volumeMode=pod.VOLUME_MODE,
    **passed_on(f"claimRef local {pod.VOLUME_SOURCES}"),
    also="mountOptions persistentVolumeReclaimPolicy",
    growing=True,
)
_SERVICE_SPEC = record(
    selector=text_map,
    also="""allocateLoadBalancerNodePorts clusterIP clusterIPs externalIPs externalName externalTrafficPolicy
        healthCheckNodePort internalTrafficPolicy ipFamilies ipFamilyPolicy loadBalancerClass loadBalancerIP
        loadBalancerSourceRanges ports publishNotReadyAddresses sessionAffinity sessionAffinityConfig
        trafficDistribution type""",
    growing=True,
)
_STORAGE = "storage.k8s.io/v1"

SCHEMAS = {
    "Pod": _workload("v1", pod.POD_SPEC),
    "Deployment": _workload(
        "apps/v1",
        _templated(
            "minReadySeconds paused progressDeadlineSeconds revisionHistoryLimit",
            replicas=_COUNT,
            strategy=record(type=one_of("Recreate RollingUpdate"), rollingUpdate=_PACE),
        ),
    ),
    "ReplicaSet": _workload("apps/v1", _templated("minReadySeconds", replicas=_COUNT)),
    "ReplicationController": _workload(
        "v1", _templated("minReadySeconds", replicas=_COUNT, selector=text_map)
    ),
    "StatefulSet": _workload("apps/v1", _STATEFUL_SET_SPEC),
    "DaemonSet": _workload(
        "apps/v1",
        _templated(
            "minReadySeconds revisionHistoryLimit",
            updateStrategy=record(type=one_of("OnDelete RollingUpdate"), rollingUpdate=_PACE),
        ),
    ),
    "Job": _workload("batch/v1", JOB_SPEC),
    "CronJob": _workload("batch/v1", _CRON_JOB_SPEC),
    "Node": _kind("v1", namespaced=False, spec=_NODE_SPEC, status=_NODE_STATUS),
    "Namespace": _kind("v1", namespaced=False, spec=unread),
    "Service": _kind("v1", namespaced=True, spec=_SERVICE_SPEC),
    "LimitRange": _kind("v1", namespaced=True, needs="spec", spec=record(limits=list_of(_LIMIT))),
    "RuntimeClass": _kind(
        "node.k8s.io/v1",
        namespaced=False,
        overhead=record(podFixed=pod.AMOUNTS),
        scheduling=record(nodeSelector=text_map, tolerations=pod.TOLERATIONS),
        also="handler",
    ),
    "PriorityClass": _kind(
        "scheduling.k8s.io/v1",
        namespaced=False,
        value=integer(),
        globalDefault=flag,
        preemptionPolicy=pod.PREEMPTION_POLICY,
        also="description",
    ),
    "PersistentVolumeClaim": _kind("v1", namespaced=True, needs="spec", spec=pod.CLAIM_SPEC),
    "PersistentVolume": _kind("v1", namespaced=False, needs="spec", spec=_VOLUME_SPEC),
    "StorageClass": _kind(
        _STORAGE,
        namespaced=False,
        needs="provisioner",
        provisioner=text,
        volumeBindingMode=one_of("Immediate WaitForFirstConsumer"),
        allowedTopologies=list_of(record(matchLabelExpressions=list_of(record(key=text, values=TEXTS)))),
        parameters=anything,
        also="allowVolumeExpansion mountOptions reclaimPolicy",
    ),
    "CSINode": _kind(_STORAGE, namespaced=False, spec=anything),
    "CSIDriver": _kind(_STORAGE, namespaced=False, spec=anything),
    "VolumeAttachment": _kind(_STORAGE, namespaced=False, spec=anything),
    "CSIStorageCapacity": _kind(
        _STORAGE,
        namespaced=True,
        capacity=amount,
        maximumVolumeSize=amount,
        nodeTopology=LABEL_SELECTOR,
        storageClassName=text,
    ),
    "DeviceClass": _of_devices(device.CLASS_SPEC, namespaced=False),
    "ResourceSlice": _of_devices(device.SLICE_SPEC, namespaced=False),
    "ResourceClaim": _of_devices(device.CLAIM_SPEC, namespaced=True),
    "ResourceClaimTemplate": _of_devices(device.TEMPLATE_SPEC, namespaced=True),
    "DeviceTaintRule": _of_devices(device.TAINT_RULE_SPEC, namespaced=False, version="v1alpha3"),
    "PodDisruptionBudget": _kind(
        "policy/v1",
        namespaced=True,
        spec=record(
            selector=LABEL_SELECTOR,
            maxUnavailable=COUNT_OR_PERCENT,
            minAvailable=COUNT_OR_PERCENT,
            unhealthyPodEvictionPolicy=one_of("IfHealthyBudget AlwaysAllow"),
        ),
    ),
    "ResourceQuota": _kind("v1", namespaced=True, spec=_QUOTA_SPEC),
    "HorizontalPodAutoscaler": _workload(
        "autoscaling/v2",
        record(
            scaleTargetRef=_TARGET,
            minReplicas=_COUNT,
            maxReplicas=_COUNT,
            **passed_on("behavior metrics targetCPUUtilizationPercentage"),
            needs="scaleTargetRef maxReplicas",
            growing=True,
        ),
    )._replace(alike_versions=("autoscaling/v1",)),
    "ScaledObject": _workload(
        "keda.sh/v1alpha1",
        record(
            scaleTargetRef=_TARGET,
            minReplicaCount=_COUNT,
            maxReplicaCount=_COUNT,
            **passed_on("advanced fallback triggers"),
            also="cooldownPeriod idleReplicaCount initialCooldownPeriod pollingInterval",
            needs="scaleTargetRef",
            growing=True,
        ),
    ),
    "PodGroup": _kind(
        "scheduling.x-k8s.io/v1alpha1",
        namespaced=True,
        spec=record(minMember=_COUNT, minResources=anything, also="scheduleTimeoutSeconds"),
    ),
    # `parse_policy` checks the spec.
    policy_schema.KIND: _kind(
        f"{policy_schema.GROUP}/{policy_schema.VERSION}", namespaced=False, spec=lambda spec, *_: spec
    ),
}
# `custom.kinds` checks the spec.
CUSTOM_SCHEMA = _workload("", mapping)
