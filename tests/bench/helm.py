"""The objects that a Helm chart makes for one workload, as plain dicts. They share their inner parts."""

import uuid
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import md5

from tests.support import objects, storage
from tests.support.objects import HOSTNAME, REQUIRED, ZONE

STORAGE_CLASS = "zonal"
_CREATED = "2025-01-01T00:00:00Z"
_RUNNING = {
    "phase": "Running",
    "qosClass": "Burstable",
    "startTime": _CREATED,
    "conditions": [{"type": type, "status": "True"} for type in ("Initialized", "Ready", "PodScheduled")],
}
# Admission gives these to every pod.
_TOLERATIONS = [
    {
        "key": f"node.kubernetes.io/{key}",
        "operator": "Exists",
        "effect": "NoExecute",
        "tolerationSeconds": 300,
    }
    for key in ("not-ready", "unreachable")
]


def _digest(*parts):
    return md5(repr(parts).encode(), usedforsecurity=False).hexdigest()


def stamped(obj):
    """Adds what the API server would, so that the object needs none to be complete."""
    metadata = obj["metadata"]
    metadata["uid"] = str(uuid.UUID(_digest(obj["kind"], metadata.get("namespace"), metadata["name"])))
    metadata["creationTimestamp"] = _CREATED
    return obj


def selector_labels(chart, release, component):
    names = {"name": chart, "instance": release, "component": component}
    return {f"app.kubernetes.io/{key}": value for key, value in names.items()}


def common_labels(chart):
    return {
        "app.kubernetes.io/managed-by": "Helm",
        "app.kubernetes.io/version": "1.0.0",
        "helm.sh/chart": f"{chart}-1.0.0",
    }


def anti_affinity(labels, *, required):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": labels}}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}]}
    return {"podAntiAffinity": {REQUIRED: [term]} if required else preferred}


def zone_spread(labels, *, hard):
    return {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
        "labelSelector": {"matchLabels": labels},
    }


@dataclass(eq=False)
class Component:
    """One workload of a release."""

    namespace: str
    chart: str
    release: str
    role: str
    millicores: int
    mebibytes: int
    kind: str = "ReplicaSet"
    extended: dict = field(default_factory=dict)
    """Its other requests."""
    spec: dict = field(default_factory=dict)
    """More fields of its pods' spec."""
    more_labels: dict = field(default_factory=dict)
    anti_affinity: str | None = None
    """`preferred` or `required`."""
    spread: str | None = None
    """`soft` or `hard`."""
    has_volumes: bool = False

    @cached_property
    def name(self):
        return f"{self.release}-{self.role}"

    @cached_property
    def selector(self):
        return selector_labels(self.chart, self.release, self.role)

    @cached_property
    def _revision(self):
        if self.kind == "ReplicaSet":
            return {"pod-template-hash": _digest(self.namespace, self.name)[:10]}
        return {}

    @cached_property
    def _template(self):
        container = objects.container(
            self.role,
            f"{self.millicores}m",
            f"{self.mebibytes}Mi",
            requests=self.extended,
            limits={"memory": f"{2 * self.mebibytes}Mi"},
            image=f"example.com/{self.chart}:1.0.0",
            ports=[{"name": "http", "containerPort": 8080}],
        )
        spec = {"schedulerName": "loadline", "containers": [container], **self.spec}
        spec["tolerations"] = spec.get("tolerations", []) + _TOLERATIONS
        if self.anti_affinity:
            spec["affinity"] = anti_affinity(self.selector, required=self.anti_affinity == "required")
        if self.spread:
            spec["topologySpreadConstraints"] = [zone_spread(self.selector, hard=self.spread == "hard")]
        labels = self.selector | common_labels(self.chart) | self._revision | self.more_labels
        return {"metadata": {"labels": labels}, "spec": spec}

    @cached_property
    def _owners(self):
        owner = self.controller(0)
        reference = {key: owner["metadata"][key] for key in ("name", "uid")}
        return [{"apiVersion": "apps/v1", "kind": self.kind, "controller": True, **reference}]

    def _object(self, api_version, kind, name, **fields):
        labels = self.selector | common_labels(self.chart)
        metadata = {"name": name, "namespace": self.namespace, "labels": labels}
        return stamped({"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields})

    def controller(self, replicas):
        spec = {"selector": {"matchLabels": self.selector | self._revision}, "template": self._template}
        if self.kind != "DaemonSet":
            spec["replicas"] = replicas
        return self._object("apps/v1", self.kind, "-".join([self.name, *self._revision.values()]), spec=spec)

    def service(self):
        """Headless, since a scheduler reads only the selector, and an address would have to be allocated."""
        spec = {"selector": self.selector, "clusterIP": "None", "ports": [{"name": "http", "port": 8080}]}
        return self._object("v1", "Service", self.name, spec=spec)

    def budget(self, healthy, expected, max_unavailable):
        desired = max(expected - max_unavailable, 0)
        status = {
            "currentHealthy": healthy,
            "desiredHealthy": desired,
            "expectedPods": expected,
            "disruptionsAllowed": max(healthy - desired, 0),
        }
        spec = {"selector": {"matchLabels": self.selector}, "maxUnavailable": max_unavailable}
        return self._object("policy/v1", "PodDisruptionBudget", self.name, spec=spec, status=status)

    def _claim_name(self, number):
        return f"data-{self.name}-{number}"

    def claim_and_volume(self, number, zone):
        name = self._claim_name(number)
        volume_name = f"pv-{_digest(self.namespace, name)}"
        claim, volume = storage.bound(
            name,
            STORAGE_CLASS,
            namespace=self.namespace,
            terms=[storage.term(ZONE, "In", zone)],
            source=storage.csi(volume_name),
        )
        claim["spec"]["volumeName"] = volume["metadata"]["name"] = volume_name
        volume["spec"]["claimRef"]["uid"] = stamped(claim)["metadata"]["uid"]
        return claim, stamped(volume)

    def pod(self, number, node=None):
        """Running on `node`, or else waiting."""
        name = f"{self._owners[0]['name']}-{number}"
        labels, spec = self._template["metadata"]["labels"], dict(self._template["spec"])
        if self.kind == "StatefulSet":
            own = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(number)}
            labels = labels | own
        if self.has_volumes:
            claim = {"claimName": self._claim_name(number)}
            spec["volumes"] = [{"name": "data", "persistentVolumeClaim": claim}]
        metadata = {"name": name, "namespace": self.namespace, "labels": labels}
        metadata["ownerReferences"] = self._owners
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        if node:
            spec["nodeName"], pod["status"] = node, _RUNNING
        return stamped(pod)
