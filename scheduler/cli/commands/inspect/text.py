"""A pod's report, for people."""

from scheduler.cli import output
from scheduler.model.cgroups import NO_QUOTA
from scheduler.model.meta import Body
from scheduler.model.qos import QosClass
from scheduler.model.quantity import CPU, MEMORY, to_quantity

_INDENT = "  "
_SUMS = {
    "sidecar": "Sidecars run beside the containers, and beside the init containers that follow them.",
    "init": "Init containers run one at a time, so one counts only where it needs more than the running pod.",
    "pod": "Pod-level amounts take the place of the containers' sum.",
    "overhead": "Overhead is added to the requests, and to the limits that are set.",
}


def show(pod: Body) -> None:
    output.line(f"{pod['kind']} {pod['namespace']}/{pod['name']}", bold=True)
    because = f" ({pod['notGuaranteedBecause'][0]})" if pod["qosClass"] == QosClass.BURSTABLE else ""
    output.line(f"QoS class: {pod['qosClass']}{because}")
    _resources(pod)
    _cgroup(pod["cgroup"])
    output.line()
    requested = {name: value for name, value in pod["evictionRequests"].items() if value}
    output.line(f"Eviction request: {output.amounts(requested)}")
    output.line(f"Throttling: {_throttling(pod)}")
    if pod["downwardAPI"]:
        _downward(pod["downwardAPI"])


def _resources(pod: Body) -> None:
    output.line()
    output.line("Resources:")
    parts: list[Body] = [*pod["parts"], pod | {"role": "total", "name": ""}]
    rows = [
        [f"{part['role']} {part['name']}", output.amounts(part["requests"]), output.amounts(part["limits"])]
        for part in parts
    ]
    output.table(["FROM", "REQUESTS", "LIMITS"], rows, indent=_INDENT)
    roles = {part["role"] for part in pod["parts"]}
    for role, rule in _SUMS.items():
        if role in roles:
            output.line(_INDENT + rule)
    if pod["heldDuringResize"]:
        output.line(
            f"{_INDENT}Until its resize ends, the pod holds {output.amounts(pod['heldDuringResize'])}."
        )


def _cgroup(cgroup: Body) -> None:
    quota, memory = cgroup["cpuQuota"], cgroup["memoryLimit"]
    rows = {
        "CPU shares (v1)": cgroup["cpuShares"],
        "CPU weight (v2)": cgroup["cpuWeight"],
        "CPU quota": "none" if quota in (None, NO_QUOTA) else f"{quota} us in every {cgroup['cpuPeriod']} us",
        "Memory limit": "none" if memory is None else _size(memory),
    } | {name: _size(size) for name, size in cgroup["hugePageLimits"].items()}
    output.line()
    output.line(f"Cgroup {cgroup['name']}:")
    for name, value in rows.items():
        output.line(f"{_INDENT}{name:<17} {value}")


def _size(size: int) -> str:
    short = to_quantity(MEMORY, size)
    return f"{size} bytes" if short.isdigit() else f"{size} bytes ({short})"


def _throttling(pod: Body) -> str:
    cgroup, throttling = pod["cgroup"], pod["throttling"]
    if cgroup["cpuQuota"] in (None, NO_QUOTA):
        return "none as a whole, since the pod has no CPU quota"
    if throttling is None:
        return "depends on the node's cores; pass --node or --node-cpus"
    node = f"{throttling['node'] or 'a node'} with {to_quantity(CPU, throttling['nodeCPU'])} CPUs"
    if not throttling["worstStall"]:
        return f"none on {node}, which cannot use up the quota"
    stall, period = throttling["worstStall"] / 1000, cgroup["cpuPeriod"] / 1000
    return f"with every core busy on {node}, it stalls for {stall:g} ms in every {period:g} ms"


def _downward(values: list[Body]) -> None:
    output.line()
    output.line("Downward API:")
    rows = [
        [
            f"{each['source']} {each['name']}",
            each["container"],
            each["resource"],
            each["divisor"],
            "the node's allocatable (pass --node)" if each["value"] is None else str(each["value"]),
        ]
        for each in values
    ]
    output.table(["READ AS", "CONTAINER", "FIELD", "DIVISOR", "VALUE"], rows, indent=_INDENT)
