"""Requests must fit within allocatable."""

from collections.abc import Iterator

from scheduler.cache.changes import Change
from scheduler.model.quantity import PODS
from scheduler.rules.requests import node_requests, within
from scheduler.rules.rule import Attempt, Check, Filter

TOO_MANY_PODS = "Too many pods"


def checks(attempt: Attempt) -> Iterator[Check]:
    for resource in node_requests(attempt):
        reason = TOO_MANY_PODS if resource == PODS else f"Insufficient {resource}"
        yield within(attempt, resource, attempt.cluster.nodes.allocatable[resource], reason)


FILTER = Filter(
    "NodeResourcesFit", checks, Change.POD_LEFT | Change.NODE_STATUS, reports_all=True, node_local=True
)
