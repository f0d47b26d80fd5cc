"""`podsPerCore`: a small node takes fewer pods than its kubelet allows."""

from collections.abc import Iterator

from scheduler.cache.changes import Change
from scheduler.model.quantity import PODS
from scheduler.rules.pools import density_cap, only_in, pools
from scheduler.rules.requests import within
from scheduler.rules.rule import Attempt, Check, Filter, Scope


def checks(attempt: Attempt) -> Iterator[Check]:
    cluster = attempt.cluster
    for pool, members in pools(cluster):
        if pool.pods_per_core and not attempt.pod.is_add_on:
            cap = cluster.nodes.memo.get(
                ("density", pool.name), lambda: only_in(members, density_cap(cluster, pool))
            )
            yield within(attempt, PODS, cap, f"node(s) would exceed the pods per core of pool {pool.name}")


FILTER = Filter(
    "PodsPerCore",
    checks,
    Change.POD_LEFT | Change.NODE_STATUS | Change.NODE_LABELS,
    Scope.POLICY,
    node_local=True,
)
