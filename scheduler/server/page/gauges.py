"""Amounts for the page's bars, with their words. The page itself formats no amount."""

from typing import Any

from scheduler.analysis.overview.loads import SharedLimit
from scheduler.analysis.shared_shortfalls import Shortfall
from scheduler.model import figures
from scheduler.model.quantity import MEMORY, PODS

Json = dict[str, Any]


def label_of(resource: str) -> str:
    return {MEMORY: "Memory", PODS: "Pod slots"}.get(resource) or figures.noun(resource)


def gauge(resource: str, whole: int, requests: int, limits: int = 0) -> Json:
    """`limits` has words only where it is above the requests."""
    over = limits > requests
    return {
        "resource": resource,
        "label": label_of(resource),
        "whole": whole,
        "requests": requests,
        "limits": limits,
        "share": figures.out_of(resource, requests, whole),
        "percent": figures.percent(requests, whole),
        "limitsText": figures.with_percent(resource, limits, whole) if over else "",
        "limitsPercent": figures.percent(limits, whole) if over else "",
    }


def name_of(limit: SharedLimit | Shortfall) -> str:
    """A cluster resource goes by its own name, which has a slash, and so is no budget's."""
    return limit.budget or limit.resource


def shared_gauge(limit: SharedLimit) -> Json:
    return gauge(limit.resource, limit.limit, limit.requests) | {
        "name": name_of(limit),
        "isBudget": limit.budget is not None,
        "spent": limit.requests >= limit.limit,
    }
