"""The fields of a pod. Those that bear on scheduling are checked in depth; the rest are known by name."""

from typing import Any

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
    one_of,
    record,
    text,
    text_map,
    with_one_of,
)
from scheduler.model import quantity

TEXTS = list_of(text)
AMOUNTS = amounts("cpu memory ephemeral-storage")
EFFECT = one_of("NoSchedule PreferNoSchedule NoExecute")
PREEMPTION_POLICY = one_of("PreemptLowerPriority Never")
VOLUME_SOURCES = """awsElasticBlockStore azureDisk azureFile cephfs cinder csi fc flexVolume flocker
    gcePersistentDisk glusterfs hostPath iscsi nfs photonPersistentDisk portworxVolume quobyte rbd scaleIO
    storageos vsphereVolume"""


def passed_on(names: str) -> dict[str, Any]:
    """Fields that the engine's own decoder checks."""
    return dict.fromkeys(names.split(), anything)


METADATA = record(
    name=text,
    generateName=text,
    namespace=text,
    uid=text,
    labels=text_map,
    annotations=text_map,
    creationTimestamp=text,
    deletionTimestamp=text,
    ownerReferences=list_of(
        record(apiVersion=text, kind=text, name=text, uid=text, controller=flag, also="blockOwnerDeletion")
    ),
    also="""clusterName deletionGracePeriodSeconds finalizers generation managedFields resourceVersion
        selfLink""",
)


def _requirements(operators: str) -> Checker:
    fields = record(key=text, operator=one_of(operators), values=TEXTS, needs="key operator")

    def check(value: Any, path: Path, findings: Findings) -> Any:
        tidy = fields(value, path, findings)
        operator, values = tidy["operator"], tidy.get("values", [])
        if findings.stored:
            return tidy
        if operator in ("Exists", "DoesNotExist") and values:
            raise FieldError((path, "values"), f"{operator} takes no values")
        if operator in ("In", "NotIn") and not values:
            raise FieldError((path, "values"), f"{operator} needs at least one value")
        if operator in ("Gt", "Lt") and len(values) != 1:
            raise FieldError((path, "values"), f"{operator} needs exactly one value")
        return tidy

    return list_of(check)


LABEL_SELECTOR = record(matchLabels=text_map, matchExpressions=_requirements("In NotIn Exists DoesNotExist"))
_NODE_TERM = record(
    matchExpressions=_requirements("In NotIn Exists DoesNotExist Gt Lt"),
    matchFields=_requirements("In NotIn"),
)
NODE_SELECTOR = record(nodeSelectorTerms=list_of(_NODE_TERM), needs="nodeSelectorTerms")
_WEIGHT = integer(1, 100)
_POD_TERM = record(
    labelSelector=LABEL_SELECTOR,
    namespaceSelector=LABEL_SELECTOR,
    namespaces=TEXTS,
    topologyKey=text,
    matchLabelKeys=TEXTS,
    mismatchLabelKeys=TEXTS,
    needs="topologyKey",
)
_POD_AFFINITY = record(
    requiredDuringSchedulingIgnoredDuringExecution=list_of(_POD_TERM),
    preferredDuringSchedulingIgnoredDuringExecution=list_of(
        record(weight=_WEIGHT, podAffinityTerm=_POD_TERM, needs="weight podAffinityTerm")
    ),
)
_AFFINITY = record(
    nodeAffinity=record(
        requiredDuringSchedulingIgnoredDuringExecution=NODE_SELECTOR,
        preferredDuringSchedulingIgnoredDuringExecution=list_of(
            record(weight=_WEIGHT, preference=_NODE_TERM, needs="weight")
        ),
    ),
    podAffinity=_POD_AFFINITY,
    podAntiAffinity=_POD_AFFINITY,
)
_SPREAD = record(
    maxSkew=integer(1),
    minDomains=integer(1),
    topologyKey=text,
    whenUnsatisfiable=one_of("DoNotSchedule ScheduleAnyway"),
    labelSelector=LABEL_SELECTOR,
    matchLabelKeys=TEXTS,
    nodeAffinityPolicy=one_of("Honor Ignore"),
    nodeTaintsPolicy=one_of("Honor Ignore"),
    needs="maxSkew topologyKey whenUnsatisfiable",
)
_TOLERATION_FIELDS = record(
    key=text,
    operator=one_of("Equal Exists Gt Lt"),
    value=text,
    effect=EFFECT,
    tolerationSeconds=integer(-(2**63), 2**63 - 1),
)


def _toleration(value: Any, path: Path, findings: Findings) -> Any:
    tidy = _TOLERATION_FIELDS(value, path, findings)
    if not findings.stored and not tidy.get("key") and tidy.get("operator") != "Exists":
        raise FieldError(path, "a toleration needs a key, or the operator Exists. Is there a stray dash?")
    return tidy


TOLERATIONS = list_of(_toleration)
_RESOURCE_FIELDS = record(
    requests=AMOUNTS, limits=AMOUNTS, claims=list_of(record(name=text, request=text, needs="name"))
)


def _checked_resources(value: Any, path: Path, findings: Findings) -> Any:
    tidy = _RESOURCE_FIELDS(value, path, findings)
    for side in ("requests", "limits"):
        for name, written in tidy.get(side, {}).items():
            if "/" in name and "kubernetes.io/" not in name and quantity.milli(written) % 1000:
                raise FieldError(((path, side), name), f"{written} is not a whole number")
    return tidy


RESOURCES: Checker = _checked_resources
_RESOURCE_FIELD = record(containerName=text, resource=text, divisor=amount, needs="resource")
_DOWNWARD_API = record(
    items=list_of(record(path=text, resourceFieldRef=_RESOURCE_FIELD, also="fieldRef mode", growing=True)),
    also="defaultMode",
    growing=True,
)
_ENV = record(
    name=text,
    valueFrom=record(
        resourceFieldRef=_RESOURCE_FIELD,
        also="configMapKeyRef fieldRef fileKeyRef secretKeyRef",
        growing=True,
    ),
    also="value",
    growing=True,
)
_PORT = integer(0, 65535)
CONTAINER = record(
    name=text,
    image=text,
    resources=RESOURCES,
    restartPolicy=one_of("Always OnFailure Never"),
    restartPolicyRules=anything,
    ports=list_of(
        record(containerPort=_PORT, hostPort=_PORT, hostIP=text, protocol=one_of("TCP UDP SCTP"), also="name")
    ),
    env=list_of(_ENV),
    also="""args command envFrom imagePullPolicy lifecycle livenessProbe readinessProbe resizePolicy
        securityContext startupProbe stdin stdinOnce terminationMessagePath terminationMessagePolicy tty
        volumeDevices volumeMounts workingDir""",
    needs="name",
    growing=True,
)

ACCESS_MODES = list_of(one_of("ReadWriteOnce ReadOnlyMany ReadWriteMany ReadWriteOncePod"))
VOLUME_MODE = one_of("Filesystem Block")
STORAGE = amounts("storage")
CLAIM_SPEC = record(
    accessModes=ACCESS_MODES,
    resources=record(requests=STORAGE, limits=STORAGE),
    selector=LABEL_SELECTOR,
    storageClassName=text,
    volumeAttributesClassName=text,
    volumeMode=VOLUME_MODE,
    volumeName=text,
    also="dataSource dataSourceRef",
    growing=True,
)
CLAIM_TEMPLATE = record(metadata=METADATA, spec=CLAIM_SPEC, also="apiVersion kind status", needs="spec")
_VOLUME = record(
    name=text,
    persistentVolumeClaim=record(claimName=text, readOnly=flag, needs="claimName"),
    ephemeral=record(volumeClaimTemplate=CLAIM_TEMPLATE, needs="volumeClaimTemplate"),
    downwardAPI=_DOWNWARD_API,
    projected=record(
        sources=list_of(
            record(
                downwardAPI=_DOWNWARD_API,
                also="clusterTrustBundle configMap podCertificate secret serviceAccountToken",
                growing=True,
            )
        ),
        also="defaultMode",
        growing=True,
    ),
    **passed_on(VOLUME_SOURCES),
    also="configMap emptyDir gitRepo image secret",
    needs="name",
    growing=True,
)

_DEVICE_CLAIM = with_one_of(
    "resourceClaimName resourceClaimTemplateName",
    record(name=text, resourceClaimName=text, resourceClaimTemplateName=text, needs="name"),
)
_POD_FIELDS = record(
    containers=list_of(CONTAINER),
    initContainers=list_of(CONTAINER),
    ephemeralContainers=anything,
    resources=RESOURCES,
    overhead=AMOUNTS,
    affinity=_AFFINITY,
    nodeName=text,
    nodeSelector=text_map,
    tolerations=TOLERATIONS,
    topologySpreadConstraints=list_of(_SPREAD),
    hostNetwork=flag,
    activeDeadlineSeconds=integer(0, 2**63 - 1),
    priority=integer(),
    priorityClassName=text,
    preemptionPolicy=PREEMPTION_POLICY,
    runtimeClassName=text,
    schedulerName=text,
    schedulingGates=list_of(record(name=text, needs="name")),
    resourceClaims=list_of(_DEVICE_CLAIM),
    volumes=list_of(_VOLUME),
    **passed_on("schedulingGroup workloadRef"),
    also="""automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks
        evictionResponders hostAliases hostIPC hostPID hostUsers hostname hostnameOverride imagePullSecrets
        os readinessGates restartPolicy securityContext serviceAccount serviceAccountName setHostnameAsFQDN
        shareProcessNamespace subdomain terminationGracePeriodSeconds""",
    needs="containers",
    growing=True,
)


def _pod_spec(value: Any, path: Path, findings: Findings) -> Any:
    """A pod that had lost its `resourceClaims` would fit with no devices."""
    tidy = _POD_FIELDS(value, path, findings)
    for group in ("containers", "initContainers"):
        for index, container in enumerate(tidy.get(group, ())):
            for claim in container.get("resources", {}).get("claims", ()):
                if all(each["name"] != claim["name"] for each in tidy.get("resourceClaims", ())):
                    at = ((((path, group), index), "resources"), "claims")
                    raise FieldError(at, f"{claim['name'][:60]!r} is not among the pod's resourceClaims")
    return tidy


POD_SPEC: Checker = _pod_spec
POD_TEMPLATE = record(metadata=METADATA, spec=POD_SPEC, needs="spec")
