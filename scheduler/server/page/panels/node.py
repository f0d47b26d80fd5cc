"""A node with its pods."""

from scheduler.analysis.overview import loads
from scheduler.analysis.requests import request_of
from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import gang_key
from scheduler.model import figures
from scheduler.model.qos import qos_class
from scheduler.model.quantity import CPU
from scheduler.model.record import PodRecord
from scheduler.server.page.gauges import Json, gauge, label_of


def node_panel(cluster: Cluster, name: str, resource: str) -> Json | None:
    slot = cluster.nodes.slot_of(name)
    if slot is None:
        return None
    record, (view,) = cluster.nodes.records[slot], loads.node_views(cluster, [slot])
    resource = resource if resource in loads.node_resources(cluster) else CPU
    pods = sorted(cluster.pods_on.get(slot, ()), key=lambda each: figures.by_number(each.key))
    return {
        "pool": view.pool,
        "cordoned": view.cordoned,
        "notReady": view.not_ready,
        "memoryAtRisk": view.memory_at_risk,
        "loads": [_load(*each) for each in view.resources.items()],
        "labels": [f"{key}={value}" for key, value in record.labels.items()],
        "taints": [str(each) for each in record.taints],
        "label": label_of(resource),
        "pods": [_pod_row(cluster, each, resource) for each in pods],
    }


def _load(resource: str, load: loads.Load) -> Json:
    shown = gauge(resource, load.allocatable, load.requests, load.limits)
    notes = {
        f"limits {shown['limitsText']}": shown["limitsText"],
        f"add-ons {figures.figure(resource, load.add_ons)}": load.add_ons,
        f"{figures.count(load.unbounded_pods, 'pod')} with no limit": load.unbounded_pods,
    }
    return shown | {
        "addOns": load.add_ons,
        "note": " · ".join(note for note, holds in notes.items() if holds),
    }


def _pod_row(cluster: Cluster, pod: PodRecord, resource: str) -> Json:
    demand = pod.demand
    request = request_of(cluster, pod, resource)
    limit = demand.limits.get(resource, request)
    is_open, is_capped = resource in demand.unbounded, resource in demand.capped
    notes = {
        str(qos_class(pod.shape.spec)): True,
        "add-on": pod.is_add_on,
        "gang": gang_key(pod),
        "being evicted" if pod.disruption else "terminating": pod.terminating,
        "a container has no limit": is_open and is_capped,
    }
    return {
        "pod": pod.key,
        "note": ", ".join(note for note, holds in notes.items() if holds),
        "requests": request,
        "limits": limit,
        "requestsText": figures.figure(resource, request),
        "limitsText": "none"
        if is_open and not is_capped
        else figures.figure(resource, limit) + "+" * is_open,
    }
