"""`reserved`: a part of allocatable that ordinary pods may not request."""

from collections.abc import Iterator

from scheduler.cache.changes import Change
from scheduler.rules.pools import only_in, pools, usable
from scheduler.rules.requests import node_requests, within
from scheduler.rules.rule import Attempt, Check, Filter, Scope


def checks(attempt: Attempt) -> Iterator[Check]:
    cluster = attempt.cluster
    for pool, members in pools(cluster):
        if not pool.reserved or attempt.pod.is_add_on:
            continue
        for resource in node_requests(attempt):
            if pool.reserved.get(resource):
                key = ("reserved", pool.name, resource)
                allowed = cluster.nodes.memo.get(key, lambda: only_in(members, usable(cluster, resource)))
                yield within(
                    attempt,
                    resource,
                    allowed,
                    f"node(s) would use the {resource} reserved in pool {pool.name}",
                )


FILTER = Filter(
    "Reserved",
    checks,
    Change.POD_LEFT | Change.NODE_STATUS | Change.NODE_LABELS,
    Scope.POLICY,
    reports_all=True,
    node_local=True,
)
