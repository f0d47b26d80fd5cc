"""The cgroup that the kubelet makes for a pod, from its QoS class and its totals."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction

from scheduler.model.qos import QosClass
from scheduler.model.quantity import CPU, HUGE_PAGES_PREFIX, MEMORY

DEFAULT_PERIOD = 100_000
NO_QUOTA = -1
_MIN_SHARES = 2
_MAX_SHARES = 262_144
_MAX_WEIGHT = 10_000
_MIN_QUOTA = 1000


class Driver(StrEnum):
    SYSTEMD = "systemd"
    CGROUPFS = "cgroupfs"


@dataclass(frozen=True)
class KubeletSettings:
    """The part of a kubelet's configuration that shapes cgroups. The period is in microseconds."""

    driver: Driver = Driver.SYSTEMD
    period: int = DEFAULT_PERIOD
    enforces_cpu_limits: bool = True


@dataclass(frozen=True)
class Cgroup:
    """Times are in microseconds and sizes in bytes. None is a value that the kubelet leaves unset."""

    cpu_shares: int
    cpu_quota: int | None
    cpu_period: int | None
    memory_limit: int | None
    huge_page_limits: Mapping[str, int]

    @property
    def cpu_weight(self) -> int:
        """The shares as cgroup v2 takes them."""
        return 1 + (self.cpu_shares - _MIN_SHARES) * (_MAX_WEIGHT - 1) // (_MAX_SHARES - _MIN_SHARES)

    def worst_stall(self, node_millicores: int) -> int:
        """How long the pod waits in each period once it has spent its quota on all of a node's cores."""
        if self.cpu_quota is None or self.cpu_period is None or self.cpu_quota == NO_QUOTA:
            return 0
        return max(0, round(self.cpu_period - Fraction(self.cpu_quota * 1000, node_millicores)))


def pod_cgroup(
    qos: QosClass,
    requests: Mapping[str, int],
    limits: Mapping[str, int],
    bounded: Collection[str],
    kubelet: KubeletSettings,
) -> Cgroup:
    """`bounded` names the resources whose limit covers every container."""
    huge_pages = {name: size for name, size in requests.items() if name.startswith(HUGE_PAGES_PREFIX)}
    if qos is QosClass.BEST_EFFORT:
        return Cgroup(_MIN_SHARES, None, None, None, huge_pages)
    shares = min(max(requests.get(CPU, 0) * 1024 // 1000, _MIN_SHARES), _MAX_SHARES)
    quota = period = None
    if CPU in bounded:
        period = kubelet.period
        quota = max(limits[CPU] * period // 1000, _MIN_QUOTA) if kubelet.enforces_cpu_limits else NO_QUOTA
    return Cgroup(shares, quota, period, limits[MEMORY] if MEMORY in bounded else None, huge_pages)


def cgroup_name(qos: QosClass, uid: str, driver: Driver) -> str:
    """The path below the cgroup root."""
    levels = ["kubepods", *([] if qos is QosClass.GUARANTEED else [qos.lower()]), f"pod{uid}"]
    if driver is Driver.SYSTEMD:
        # To systemd a dash separates a slice from its parent.
        levels = [level.replace("-", "_") for level in levels]
        levels = ["-".join(levels[: depth + 1]) + ".slice" for depth in range(len(levels))]
    return "/" + "/".join(levels)
