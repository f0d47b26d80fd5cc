"""The scheduling policy once it is checked: amounts are integers and ratios are exact."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from fractions import Fraction

from scheduler.model.selectors import EVERYTHING, Selector


class Strategy(StrEnum):
    SPREAD = "Spread"
    PACK = "Pack"
    LEAST_FRAGMENTATION = "LeastFragmentation"


class Preemption(StrEnum):
    OWN_PODS = "OwnPods"
    ALL = "All"
    NEVER = "Never"


class MissingLimits(StrEnum):
    COUNT_REQUEST = "CountRequest"
    REFUSE = "Refuse"


@dataclass(frozen=True)
class NodePool:
    name: str
    node_selector: Selector = EVERYTHING
    pods_per_core: int = 0
    reserved: Mapping[str, int] = field(default_factory=dict)
    max_limit_ratio: Mapping[str, Fraction] = field(default_factory=dict)
    missing_limits: MissingLimits = MissingLimits.COUNT_REQUEST


@dataclass(frozen=True)
class Budget:
    name: str
    namespace_selector: Selector = EVERYTHING
    requests: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Policy:
    """With every default, it decides as kube-scheduler does."""

    strategy: Strategy = Strategy.SPREAD
    preemption: Preemption = Preemption.OWN_PODS
    gang_reserve_after_seconds: int = 0
    limit_risk_weight: int = 0
    reserve_for_daemon_sets: bool = False
    require_cpu_hardcap: bool = False
    node_pools: tuple[NodePool, ...] = ()
    cluster_resources: Mapping[str, int] = field(default_factory=dict)
    budgets: tuple[Budget, ...] = ()


@dataclass(frozen=True)
class BrokenPolicy:
    """A policy exists but none was ever accepted, so every pod waits."""

    problem: str


@dataclass(frozen=True)
class PolicyUsage:
    """How much of a policy is in use, for its status, the metrics and the page."""

    pool_nodes: Mapping[str, int]
    budgets: Mapping[str, Mapping[str, int]]
    cluster_resources: Mapping[str, int]
