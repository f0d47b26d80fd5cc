"""The ResourceQuotas of the files and the cluster, and what a plan cannot hold to them."""

from collections.abc import Callable, Iterable, Sequence

from scheduler.analysis.plan.device_quotas import limits_device_claims
from scheduler.analysis.plan.quotas import limits_claims
from scheduler.analysis.plan.snapshot import Wanted
from scheduler.cache.storage.store import claim_keys
from scheduler.cli.sources.inputs import Inputs
from scheduler.files.manifests import decoded
from scheduler.files.workloads import WORKLOAD_KINDS, Workload
from scheduler.model.record import PodRecord
from scheduler.model.workloads import ResourceQuota

_QUOTA, _CLAIM = "ResourceQuota", "PersistentVolumeClaim"


def read_quotas(inputs: Inputs, workloads: list[Workload]) -> list[ResourceQuota]:
    manifests = inputs.running(_QUOTA) | {each.identity: each for each in inputs.of_kind(_QUOTA)}
    counted = {f"count/{kind.lower()}s" for kind in WORKLOAD_KINDS - {"Pod"}}
    namespaces = {each.manifest.namespace for each in workloads if each.manifest.kind != "Pod"}
    quotas = []
    for _, manifest in sorted(manifests.items(), key=lambda pair: pair[0]):
        quotas.append(quota := decoded(manifest.body, ResourceQuota, manifest))
        names = [name for name in quota.spec.hard if name.partition(".")[0] in counted]
        if names and manifest.namespace in namespaces:
            inputs.leave_out(
                manifest.identity, f"its limits on pods and claims are counted, but not {', '.join(names)}"
            )
    return quotas


def note_lone_claims(inputs: Inputs, quotas: list[ResourceQuota], wanted: Sequence[object]) -> None:
    """A new claim meets its quota together with its pod."""

    def note(kind: str, limits: Callable[[str], bool], keys: Callable[[PodRecord], Iterable[str]]) -> None:
        limited = {each.metadata.namespace for each in quotas if any(map(limits, each.spec.hard))}
        used = {key for each in wanted if limited and isinstance(each, Wanted) for key in keys(each.pod)}
        for claim in (each for each in inputs.of_kind(kind) if each.namespace in limited and not each.stored):
            if f"{claim.namespace}/{claim.name}" not in used:
                inputs.leave_out(
                    claim.identity, "no new pod uses it, so it is not held to its namespace's quota"
                )

    note(_CLAIM, limits_claims, claim_keys)
    note("ResourceClaim", limits_device_claims, lambda pod: (each.key for each in pod.claims))
