"""One pod's entry in the output of `inspect -o json`."""

from collections.abc import Iterator

from scheduler.files.manifests import Manifest, decoded
from scheduler.model import quantity
from scheduler.model.cgroups import KubeletSettings, cgroup_name, pod_cgroup
from scheduler.model.demand import demand_of, pod_limits, pod_requests
from scheduler.model.downward import BadReference, Readers, downward_values
from scheduler.model.errors import UserError
from scheduler.model.meta import Amounts, Body, Quantities
from scheduler.model.node import Node
from scheduler.model.pod import PodSpec, PodStatus, Resources
from scheduler.model.qos import eviction_requests, obstacles_to_guarantee, qos_class
from scheduler.model.quantity import CPU, MEMORY

_UNKNOWN_UID = "<UID>"


def report(manifest: Manifest, written: Body, node: Node | None, kubelet: KubeletSettings) -> Body:
    """`written` is the spec of the manifest's pods, as the API server would store it."""
    spec = decoded(written, PodSpec, manifest)
    pod = manifest.body if manifest.kind == "Pod" else {}
    qos, requests, limits = qos_class(spec), pod_requests(spec), pod_limits(spec)
    bounded = {CPU, MEMORY}.difference(demand_of(spec).unbounded)
    cgroup = pod_cgroup(qos, requests, limits, bounded, kubelet)
    allocatable = (node.status.allocatable or node.status.capacity) if node else {}
    # A pod's threads run on every core, those reserved for the system included.
    cores = quantity.amount(CPU, (node.status.allocatable | node.status.capacity).get(CPU, 0)) if node else 0
    try:
        downward = downward_values(decoded(written, Readers, manifest), spec, allocatable)
        held = pod_requests(spec, decoded(pod.get("status", {}), PodStatus, manifest))
    except (BadReference, quantity.QuantityError) as error:
        raise UserError(f"{manifest}: {error}") from error
    return {
        "namespace": manifest.namespace,
        "name": manifest.name,
        "kind": manifest.kind,
        "qosClass": qos.value,
        "notGuaranteedBecause": list(obstacles_to_guarantee(spec)),
        "requests": _in_order(requests),
        "limits": _in_order(limits),
        "heldDuringResize": None if held == requests else _in_order(held),
        "parts": list(_parts(spec)),
        "cgroup": {
            "name": cgroup_name(qos, pod.get("metadata", {}).get("uid") or _UNKNOWN_UID, kubelet.driver),
            "cpuShares": cgroup.cpu_shares,
            "cpuWeight": cgroup.cpu_weight,
            "cpuQuota": cgroup.cpu_quota,
            "cpuPeriod": cgroup.cpu_period,
            "memoryLimit": cgroup.memory_limit,
            "hugePageLimits": _in_order(dict(cgroup.huge_page_limits)),
        },
        "evictionRequests": eviction_requests(spec),
        "downwardAPI": [each._asdict() for each in downward],
        "throttling": (
            {"node": node.metadata.name, "nodeCPU": cores, "worstStall": cgroup.worst_stall(cores)}
            if node and cores
            else None
        ),
    }


def _parts(spec: PodSpec) -> Iterator[Body]:
    """All that goes into the totals."""
    parts = [
        ("sidecar" if each.is_sidecar else "init", each.name, each.resources) for each in spec.init_containers
    ]
    parts += [("container", each.name, each.resources) for each in spec.containers]
    if spec.resources:
        parts.append(("pod", "", spec.resources))
    if spec.overhead:
        parts.append(("overhead", "", Resources(spec.overhead)))
    for role, name, resources in parts:
        yield {
            "role": role,
            "name": name,
            "requests": _read(resources.requests),
            "limits": _read(resources.limits),
        }


def _read(quantities: Quantities) -> Amounts:
    return _in_order({name: quantity.amount(name, value) for name, value in quantities.items()})


def _in_order(amounts: Amounts) -> Amounts:
    return dict(sorted(amounts.items(), key=lambda item: (item[0] not in (CPU, MEMORY), item[0])))
