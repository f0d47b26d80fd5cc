"""`reserveForDaemonSets`: room is kept for each DaemonSet pod that a node should have and does not yet."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler.cache.changes import Change
from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import CEILING, Mask, Vector
from scheduler.cache.presence import Crowd
from scheduler.model.record import PodRecord
from scheduler.model.shape import HostPort, Shape
from scheduler.rules.matching import selected_by, tainted_against
from scheduler.rules.pools import allowance, only_in
from scheduler.rules.requests import node_requests, within
from scheduler.rules.rule import Attempt, Check, Filter, Scope

PORT_REASON = "node(s) keep a requested host port for a DaemonSet"


class Awaited(NamedTuple):
    amounts: dict[str, Vector]
    allowed: dict[str, Vector]
    """What is left for other pods. It does not bind a node that no DaemonSet belongs on."""
    ports: list[tuple[str, HostPort, Mask]]


def awaited_daemons(cluster: Cluster) -> Awaited:
    return cluster.daemon_memo.get("awaited", lambda: _awaited(cluster))


def checks(attempt: Attempt) -> Iterator[Check]:
    cluster, pod = attempt.cluster, attempt.pod
    if not cluster.policy.reserve_for_daemon_sets or pod.is_add_on:
        return
    awaited = awaited_daemons(cluster)
    for resource in node_requests(attempt):
        if resource in awaited.allowed:
            yield _leaves_room(attempt, resource, awaited.allowed[resource])
    for key, port, nodes in awaited.ports:
        if any(map(port.clashes_with, pod.shape.host_ports)):
            yield _leaves_port(key, port, nodes)


def _leaves_room(attempt: Attempt, resource: str, allowed: Vector) -> Check:
    def share(other: PodRecord, _: int) -> int:
        # A DaemonSet's pod takes the same room whether it is there or awaited.
        awaited = other.daemon_set in attempt.cluster.daemon_sets.shapes
        return 0 if awaited else other.demand.requests.get(resource, 0)

    def total(crowd: Crowd) -> Vector | None:
        return None if any(each.is_daemon for each in crowd.standings) else crowd.requests(resource)

    check = within(attempt, resource, allowed, f"node(s) keep their remaining {resource} for DaemonSet pods")
    assert check.room
    check.room.share, check.room.total = share, total
    return check


def _leaves_port(key: str, port: HostPort, nodes: Mask) -> Check:
    return Check(
        nodes, PORT_REASON, lambda _: f"keeps port {port.number}/{port.protocol} for DaemonSet {key}"
    )


def _awaited(cluster: Cluster) -> Awaited:
    awaited, hosts = Awaited({}, {}, []), np.zeros_like(cluster.nodes.present)
    for key, shape in cluster.daemon_sets.shapes.items():
        missing = _belongs(cluster, shape)
        hosts |= missing
        if counts := cluster.daemon_pods.get(key):
            missing &= counts.vector(cluster.slots) == 0
        for resource, amount in shape.demand.requests.items():
            added = awaited.amounts.get(resource, 0) + missing * min(amount, CEILING)
            awaited.amounts[resource] = np.minimum(added, CEILING)
        awaited.ports.extend((key, port, missing) for port in shape.host_ports)
    for resource, amounts in awaited.amounts.items():
        awaited.allowed[resource] = only_in(hosts, np.maximum(allowance(cluster, resource) - amounts, 0))
    return awaited


def _belongs(cluster: Cluster, shape: Shape) -> Mask:
    nodes = cluster.nodes
    mask = selected_by(nodes, shape) & ~tainted_against(nodes, shape)
    for resource, amount in shape.demand.requests.items():
        if resource not in cluster.policy.cluster_resources:
            mask &= nodes.allocatable[resource] >= min(amount, CEILING + 1)
    return mask


_NODE_CHANGES = Change.NODE_STATUS | Change.NODE_LABELS | Change.NODE_TAINTS
# A DaemonSet's pod may turn out smaller than its template, so placing one can help.
FILTER = Filter(
    "ReserveForDaemonSets",
    checks,
    Change.POD_LEFT | Change.POD_PLACED | Change.DAEMON_SETS | _NODE_CHANGES,
    Scope.POLICY,
    reports_all=True,
    node_local=True,
)
