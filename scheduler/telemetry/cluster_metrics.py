"""Gauges read from the engine at each scrape. No label grows with the number of pods or nodes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter

import numpy as np
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from scheduler.analysis.overview.breaches import past_policy
from scheduler.analysis.overview.usage import overcommitted, policy_usage
from scheduler.cache.columns import Mask
from scheduler.engine.decisions import SHARED_LIMIT_REACHED
from scheduler.engine.engine import Engine
from scheduler.engine.waiting.entry import State
from scheduler.model.quantity import CPU, MEMORY
from scheduler.rules.pools import divisor, pools
from scheduler.telemetry.wait_metrics import Waits, waits

Samples = Mapping[tuple[str, ...], float]

_CAUSE = attrgetter("rules", "reason", "policy_only")


class ClusterCollector(Collector):
    def __init__(
        self,
        engine: Engine,
        *,
        backlog: Callable[[], int],
        leading: Callable[[], bool],
        policy_rejected: Callable[[], bool],
    ) -> None:
        self._engine, self._backlog, self._leading = engine, backlog, leading
        self._policy_rejected = policy_rejected

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from self._queue()
        yield from self._waits()
        yield from self._nodes()
        yield from self._policy()

    def _queue(self) -> Iterator[GaugeMetricFamily]:
        # A standby decides nothing, and would double a sum over replicas.
        entries = list(self._engine.queue.entries.values()) if self._leading() else []
        states = Counter(map(attrgetter("state"), entries))
        # Pods wait for few distinct causes, and this walk stays in C.
        causes = Counter(map(_CAUSE, filter(None, map(attrgetter("wait"), entries))))
        rules: Counter[tuple[str, ...]] = Counter()
        for (refusing, _, _), count in causes.items():
            rules.update({(rule, self._engine.scheduler_name): count for rule in refusing})
        pending: Samples = {(state.value,): states[state] for state in State if state is not State.DECIDING}
        yield _gauge("scheduler_pending_pods", "Pods that await a decision.", pending, "queue")
        yield _gauge(
            "scheduler_unschedulable_pods",
            "Pods that a rule refuses.",
            dict(rules.items()),
            "plugin",
            "profile",
        )
        yield _gauge(
            "loadline_policy_refused_pods",
            "Pods that only the policy refuses, for which an autoscaler may add no node.",
            sum(count for (_, _, policy_only), count in causes.items() if policy_only),
        )
        yield _gauge(
            "loadline_shared_limit_pods",
            "Pods held only by a budget or a cluster resource.",
            sum(count for (_, reason, _), count in causes.items() if reason == SHARED_LIMIT_REACHED),
        )
        cluster = self._engine.cluster
        sizes: Samples = {
            ("nodes",): len(cluster.nodes),
            ("pods",): sum(map(len, cluster.pods_on.values())),
            ("assumed_pods",): sum(entry.pod.assumed for entry in entries),
        }
        yield _gauge(
            "scheduler_cache_size", "Nodes, placed pods and assumed pods in the cache.", sizes, "type"
        )
        yield _gauge("loadline_pending_writes", "Events and conditions not yet written.", self._backlog())

    def _waits(self) -> Iterator[GaugeMetricFamily]:
        now = waits(self._engine) if self._leading() else Waits()
        yield _gauge(
            "loadline_pod_longest_wait_seconds",
            "The longest that a waiting pod has waited.",
            now.longest_of_a_pod,
        )
        yield _gauge(
            "loadline_gang_longest_wait_seconds",
            "The same for a gang that has not started.",
            now.longest_of_a_gang,
        )
        yield _gauge(
            "loadline_waiting_gangs", "Gangs that have waiting members and have not started.", now.gangs
        )

    def _nodes(self) -> Iterator[GaugeMetricFamily]:
        cluster = self._engine.cluster
        yield _gauge(
            "loadline_overcommitted_nodes",
            "Nodes whose pods request more than is allocatable.",
            int(overcommitted(cluster).sum()),
        )
        devices = cluster.devices
        states: Samples = {("offered",): devices.inventory.size, ("taken",): len(devices.use.by_device)}
        yield _gauge("loadline_devices", "Devices that drivers offer, and that claims have.", states, "state")
        yield _gauge(
            "loadline_abandoned_claims",
            "Allocated claims whose pods have gone, and which the claim controller has yet to clear.",
            len(devices.abandoned),
        )
        members: dict[str, Mask] = {pool.name: mask for pool, mask in pools(cluster)}
        members[""] = cluster.nodes.present & ~np.logical_or.reduce(list(members.values()), initial=False)
        past = past_policy(cluster)
        yield _gauge(
            "loadline_nodes_past_policy",
            "Nodes whose pods break a node rule of the policy.",
            {(pool,): int((past & mask).sum()) for pool, mask in members.items()},
            "pool",
        )
        worst: dict[tuple[str, ...], float] = {}
        overall: dict[tuple[str, ...], float] = {}
        for resource in (CPU, MEMORY):
            limits, size = cluster.limits.reals(resource), divisor(cluster, resource)
            for pool, mask in members.items():
                if (nodes := mask & size.listed).any():
                    worst[pool, resource] = float((limits / size.amounts)[nodes].max())
                    overall[pool, resource] = float(limits[nodes].sum() / size.amounts[nodes].sum())
        labels = ("pool", "resource")
        yield _gauge(
            "loadline_pool_limit_ratio", "Limits over allocatable, in a whole pool.", overall, *labels
        )
        yield _gauge(
            "loadline_pool_max_limit_ratio",
            "Limits over allocatable, on a pool's worst node.",
            worst,
            *labels,
        )

    def _policy(self) -> Iterator[GaugeMetricFamily]:
        cluster = self._engine.cluster
        policy, usage = cluster.policy, policy_usage(cluster)
        yield _gauge(
            "loadline_policy_broken", "1 while no policy has been accepted.", bool(cluster.policy_problem)
        )
        yield _gauge(
            "loadline_policy_rejected",
            "1 while the policy's latest version is invalid.",
            self._policy_rejected(),
        )
        budgets = {
            "used": usage.budgets,
            "limit": {budget.name: budget.requests for budget in policy.budgets},
        }
        supplies = {"used": usage.cluster_resources, "limit": policy.cluster_resources}
        for side in ("used", "limit"):
            samples: Samples = {
                (budget, resource): _base_units(resource, amount)
                for budget, amounts in budgets[side].items()
                for resource, amount in amounts.items()
            }
            yield _gauge(
                f"loadline_budget_{side}", f"A budget's {side} amount.", samples, "budget", "resource"
            )
            samples = {(resource,): amount for resource, amount in supplies[side].items()}
            yield _gauge(
                f"loadline_cluster_resource_{side}",
                f"A cluster resource's {side} amount.",
                samples,
                "resource",
            )


def _base_units(resource: str, amount: int) -> float:
    return amount / 1000 if resource == CPU else amount


def _gauge(name: str, description: str, samples: Samples | float, *labels: str) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, description, labels=labels)
    for values, value in samples.items() if isinstance(samples, Mapping) else [((), samples)]:
        gauge.add_metric(values, value)
    return gauge
