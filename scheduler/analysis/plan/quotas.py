"""ResourceQuotas: which new pods the API server would refuse to create."""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from scheduler.analysis.plan.device_claims import DeviceClaims
from scheduler.analysis.plan.device_quotas import ClaimBook, use_of_device_claim
from scheduler.analysis.plan.snapshot import Snapshot, Wanted
from scheduler.cache.storage.store import claim_keys
from scheduler.model import quantity
from scheduler.model.demand import pod_limits
from scheduler.model.devices.claims import Claim
from scheduler.model.meta import Amounts, Object, Quantities
from scheduler.model.qos import QosClass, qos_class
from scheduler.model.quantity import CPU, MEMORY, PODS
from scheduler.model.record import PodRecord
from scheduler.model.selectors import Requirement
from scheduler.model.shape import Shape
from scheduler.model.storage import PersistentVolumeClaim
from scheduler.model.workloads import QuotaScope, ResourceQuota

EXCEEDED_QUOTA = "ExceededQuota"

_ALL_PODS = "count/pods"
# A quota on one of these refuses a container that does not state it.
_MUST_BE_STATED = {
    f"{prefix}{resource}": (side, resource)
    for prefix, side in (("", "requests"), ("requests.", "requests"), ("limits.", "limits"))
    for resource in (CPU, MEMORY)
}


class Quotas:
    def __init__(
        self,
        quotas: Sequence[ResourceQuota],
        pods: Iterable[PodRecord],
        objects: Sequence[Object],
        claims: DeviceClaims,
    ) -> None:
        """It starts with the use of these pods, and of the claims that exist."""
        self._in: dict[str, list[tuple[ResourceQuota, Amounts]]] = defaultdict(list)
        self._used: Counter[tuple[str, str]] = Counter()
        self._new_claims: dict[str, PersistentVolumeClaim] = {}
        self._limits: dict[Shape, Amounts] = {}
        for quota in quotas:
            self._in[quota.metadata.namespace].append((quota, _amounts(quota.spec.hard)))
            self._count(quota, _amounts(quota.status.used), 1)
        for claim in objects if quotas else ():
            if isinstance(claim, PersistentVolumeClaim) and not claim.metadata.resource_version:
                self._new_claims[claim.metadata.key] = claim
            elif isinstance(claim, PersistentVolumeClaim):
                for quota, _ in self._in[claim.metadata.namespace]:
                    self._count(quota, {} if quota.scopes else _use_of_claim(claim), 1)
        self._book = ClaimBook(claims, objects if quotas else ())
        self._count_device_claims(self._book.existing(), 1)
        for pod in pods if quotas else ():
            self._count_pod(pod, 1)

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Quotas":
        claims = snapshot.claims._replace(by_key=snapshot.present_claims() if snapshot.quotas else {})
        return cls(snapshot.quotas, snapshot.existing, snapshot.objects, claims)

    def copy(self) -> "Quotas":
        other = copy.copy(self)
        other._used, other._new_claims = self._used.copy(), self._new_claims.copy()
        other._book = self._book.copy()
        return other

    def admitted(self, wanted: Iterable[Wanted]) -> list[Wanted]:
        """In their order, after those that have been created already."""
        wanted = list(wanted)
        if not self._in:
            return wanted
        for each in wanted:
            if each.pod.version:
                self._count_pod(each.pod, 1)
        return [each._replace(over_quota=self.admit(each.pod)) for each in wanted]

    def admit(self, pod: PodRecord) -> str:
        """Counts what is new of a pod, or says why it is refused. A pod outlasts a refusal of its claim."""
        if not pod.version:
            if refusal := self.refusal_of_pod(pod):
                return refusal
            self._count_pod(pod, 1)
        if not (refusal := self.refusal_of_device_claims(pod)):
            self._count_device_claims(self._book.enter(pod), 1)
        return refusal

    def refusal(self, pod: PodRecord) -> str:
        return self.refusal_of_pod(pod) or self.refusal_of_device_claims(pod)

    def refusal_of_device_claims(self, pod: PodRecord) -> str:
        quotas, earlier = self._for_claims(pod.namespace), Counter[str]()
        for claim in self._book.new_for(pod) if quotas else ():
            use = use_of_device_claim(claim)
            for quota, hard in quotas:
                if excess := self._excess(quota, hard, use, earlier):
                    return f'resourceclaims.resource.k8s.io "{claim.name}" is forbidden: {excess}'
            earlier.update(use)
        return ""

    def refusal_of_pod(self, pod: PodRecord) -> str:
        for quota, hard, use in self._uses(pod):
            if _covers(quota, pod) and (unstated := "; ".join(_unstated(pod, hard))):
                return f"failed quota: {quota.metadata.name}: must specify {unstated}"
            if excess := self._excess(quota, hard, use, {}):
                return excess
        return ""

    def count(self, pod: PodRecord, sign: int) -> None:
        """A claim is counted with its first pod, and stays unless it is the pod's own device claim."""
        self._count_pod(pod, sign)
        if self._in:
            self._count_device_claims((self._book.enter if sign > 0 else self._book.drop)(pod), sign)

    def used(self, quota: ResourceQuota, name: str) -> int:
        return self._used[quota.metadata.key, name]

    def _excess(self, quota: ResourceQuota, hard: Amounts, use: Amounts, earlier: Amounts) -> str:
        used = {each: self.used(quota, each) + earlier.get(each, 0) for each in sorted(hard) if use.get(each)}
        if not (over := [each for each in used if used[each] + use[each] > hard[each]]):
            return ""
        figures = (
            f"{title}: {','.join(f'{each}={_written(each, amounts[each])}' for each in over)}"
            for title, amounts in (("requested", use), ("used", used), ("limited", hard))
        )
        return f"exceeded quota: {quota.metadata.name}, {', '.join(figures)}"

    def _for_claims(self, namespace: str) -> list[tuple[ResourceQuota, Amounts]]:
        return [each for each in self._in.get(namespace, ()) if not each[0].scopes]

    def _count_device_claims(self, claims: Iterable[Claim], sign: int) -> None:
        for claim in claims:
            for quota, _ in self._for_claims(claim.namespace):
                self._count(quota, use_of_device_claim(claim), sign)

    def _count_pod(self, pod: PodRecord, sign: int) -> None:
        for quota, _, use in self._uses(pod):
            self._count(quota, use, sign)
        for key in claim_keys(pod) if self._new_claims else ():
            self._new_claims.pop(key, None)

    def _count(self, quota: ResourceQuota, use: Amounts, sign: int) -> None:
        key = quota.metadata.key
        for name in use.keys() & quota.spec.hard.keys():
            self._used[key, name] += sign * use[name]

    def _uses(self, pod: PodRecord) -> Iterator[tuple[ResourceQuota, Amounts, Amounts]]:
        for quota, hard in self._in.get(pod.namespace, ()):
            use = self._use_of_pod(pod) if _covers(quota, pod) else {}
            for key in claim_keys(pod) if pod.volumes and not quota.scopes else ():
                if claim := self._new_claims.get(key):
                    use = Counter(use) + Counter(_use_of_claim(claim))
            yield quota, hard, use

    def _use_of_pod(self, pod: PodRecord) -> Amounts:
        if pod.finished:
            return {_ALL_PODS: 1}
        if pod.shape not in self._limits:
            limits = pod_limits(pod.shape.spec).items()
            self._limits[pod.shape] = {f"limits.{name}": amount for name, amount in limits if "/" not in name}
        requests = {name: amount for name, amount in pod.demand.requests.items() if name != PODS}
        return (
            {PODS: 1, _ALL_PODS: 1}
            | {name: amount for name, amount in requests.items() if "/" not in name}
            | {f"requests.{name}": amount for name, amount in requests.items()}
            | self._limits[pod.shape]
        )


def beyond_sight(
    quotas: Sequence[ResourceQuota],
    pods: Iterable[PodRecord],
    objects: Sequence[Object],
    claims: DeviceClaims,
) -> list[ResourceQuota]:
    """Takes from each status what these pods and claims account for. A saved quota may come without them."""
    unused = [replace(each, status=replace(each.status, used={})) for each in quotas]
    seen = Quotas(unused, pods, objects, claims)

    def rest(quota: ResourceQuota) -> Quantities:
        stated = _amounts(quota.status.used)
        return {name: _written(name, max(0, stated[name] - seen.used(quota, name))) for name in stated}

    return [replace(each, status=replace(each.status, used=rest(each))) for each in quotas]


def limits_claims(name: str) -> bool:
    return name.endswith(("requests.storage", "persistentvolumeclaims"))


def _resource(name: str) -> str:
    return (
        MEMORY
        if name.endswith("requests.storage")
        else name.removeprefix("requests.").removeprefix("limits.")
    )


def _amounts(quantities: Quantities) -> Amounts:
    return {name: quantity.amount(_resource(name), value) for name, value in quantities.items()}


def _written(name: str, amount: int) -> str:
    return quantity.to_quantity(_resource(name), amount)


def _use_of_claim(claim: PersistentVolumeClaim) -> Amounts:
    use = {"persistentvolumeclaims": 1, "requests.storage": claim.wanted.size}
    of_class = {f"{claim.class_name}.storageclass.storage.k8s.io/{name}": use[name] for name in use}
    return use | of_class | {"count/persistentvolumeclaims": 1}


def _unstated(pod: PodRecord, hard: Amounts) -> Iterator[str]:
    spec = pod.shape.spec
    if spec.resources and (spec.resources.requests or spec.resources.limits):
        return
    for name in sorted(hard.keys() & _MUST_BE_STATED):
        side, resource = _MUST_BE_STATED[name]
        containers = spec.containers + spec.init_containers
        if lacking := sorted(
            each.name for each in containers if resource not in getattr(each.resources, side)
        ):
            yield f"{name} for: {','.join(lacking)}"


def _covers(quota: ResourceQuota, pod: PodRecord) -> bool:
    return all(_in_scope(scope, pod) for scope in quota.scopes)


def _in_scope(scope: QuotaScope, pod: PodRecord) -> bool:
    spec, constraints = pod.shape.spec, pod.shape.constraints
    match scope.scope_name:
        case "Terminating" | "NotTerminating" as name:
            return (spec.active_deadline_seconds is not None) == (name == "Terminating")
        case "BestEffort" | "NotBestEffort" as name:
            return (qos_class(spec) is QosClass.BEST_EFFORT) == (name == "BestEffort")
        case "PriorityClass":
            return Requirement("", scope.operator, scope.values).admits(spec.priority_class_name or None)
        case "CrossNamespacePodAffinity":
            terms = (
                *constraints.affinity,
                *constraints.anti_affinity,
                *(each for each, _ in constraints.preferred_pods),
            )
            return any(each.confined_to != frozenset([pod.namespace]) for each in terms)
    return False
