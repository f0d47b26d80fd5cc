"""What Loadline would do on one node, in a form that can be compared with what kube-scheduler wrote."""

import itertools
from operator import itemgetter
from typing import NamedTuple
from unittest import mock

import msgspec
from kubernetes.utils import parse_quantity

from scheduler.rules.devices import bodies, prospects, search
from scheduler.rules.devices.reach import offers_on

EXTENDED = "for extended resources"
"""Stands for the name of such a claim, which each scheduler makes up."""


class Outcome(NamedTuple):
    error: str = ""
    written: dict | None = None
    """By claim, what is newly allocated. None if the node lacks the devices."""


def outcome_on(cluster, pod, node):
    slot = cluster.nodes.slot_of(node)
    ahead = prospects.Prospects(cluster, pod)
    if (found := ahead.outcome(slot)) is not prospects.Outcome.FITS:
        return Outcome(ahead.error(slot) if found is prospects.Outcome.ERRS else "")
    written, named = {}, {each.key for each in pod.claims}
    with cluster.trial():
        cluster.place(pod, slot)
        choices = cluster.devices.allocations.get(pod)
        for choice in (each for each in (choices.of_claims if choices else ()) if each.picks is not None):
            claim = choice.claim
            status = bodies.allocation(cluster.devices, claim, choice, pod, "now").body["status"]
            if claim.key in named:
                written[claim.name] = _allocation(status)
            else:
                made, told = bodies.creation(claim, pod).body, bodies.extended_status(pod, claim).body
                written[EXTENDED] = _extended(_allocation(status), made, told)
    return Outcome(written=written)


def verdict_on(cluster, pod, node):
    """Whether it fits, or else the error."""
    ahead, slot = prospects.Prospects(cluster, pod), cluster.nodes.slot_of(node)
    found = ahead.outcome(slot)
    return ahead.error(slot) if found is prospects.Outcome.ERRS else found is prospects.Outcome.FITS


def in_each_order(ask, cluster, pod, node):
    """The answer for each order in which kube-scheduler 1.34 may happen to try the pools and slices."""
    slot = cluster.nodes.slot_of(node)
    options = [option for each in prospects.Wants(cluster, pod).on(slot) for option in each.ask.options]
    offers = [each for each in offers_on(cluster, slot) if _bears_on(cluster, options, each)]
    for pools in itertools.permutations(offers):
        if [_must_attach(each) for each in pools] == sorted(map(_must_attach, pools)):
            for order in itertools.product(*map(_arrangements, pools)):
                with mock.patch.object(prospects, "offers_on", lambda *_, order=order: list(order)):
                    answer = ask(cluster, pod, node)
                yield answer


def _bears_on(cluster, options, offer):
    is_sound = offer.is_complete and not offer.repeated
    return not is_sound or any(any(search.selected(cluster.devices, each, offer)) for each in options)


def written_by_kube_scheduler(step):
    pod, *claims = step.after
    named = {each["metadata"]["name"]: each["status"] for each in step.claims}
    written = {}
    for claim in claims:
        name = claim["metadata"]["name"]
        if name not in named:
            written[EXTENDED] = _extended(_allocation(claim["status"]), claim, pod)
        elif "allocation" not in named[name]:
            written[name] = _allocation(claim["status"])
    return written


def _must_attach(offer):
    return any(device.traits.binding_conditions for shelf in offer.shelves for device in shelf.devices)


def _arrangements(offer):
    names = dict.fromkeys(each.slice_name for each in offer.shelves)
    return [
        offer._replace(shelves=[each for name in order for each in offer.shelves if each.slice_name == name])
        for order in itertools.permutations(names)
    ]


def _allocation(status):
    allocation = _plain(status["allocation"])
    devices = allocation.get("devices", {})
    results = devices.get("results", [])
    for result in results:
        result["shareID"] = "shareID" in result
        for name, amount in result.get("consumedCapacity", {}).items():
            result["consumedCapacity"][name] = int(parse_quantity(amount))
        for toleration in result.get("tolerations", ()):
            toleration.setdefault("operator", "Equal")
    return {
        "results": results,
        "config": devices.get("config"),
        "nodeSelector": allocation.get("nodeSelector"),
        "allocationTimestamp": "allocationTimestamp" in allocation,
        "reservedFor": _plain(status["reservedFor"]),
    }


def _extended(allocation, claim, pod):
    """kube-scheduler puts a container's requests in any order."""
    requests = claim["spec"]["devices"]["requests"]
    mappings = pod["status"]["extendedResourceClaimStatus"]["requestMappings"]
    config = [each | {"requests": sorted(each["requests"])} for each in allocation["config"] or ()]
    return allocation | {
        "results": sorted(allocation["results"], key=itemgetter("request")),
        "config": sorted(config, key=itemgetter("requests")),
        "requests": {
            each["name"]: (each["exactly"]["deviceClassName"], each["exactly"]["count"]) for each in requests
        },
        "mappings": sorted(sorted(each.items()) for each in mappings),
        "annotations": claim["metadata"]["annotations"],
        "owners": [(each["uid"], each["controller"]) for each in claim["metadata"]["ownerReferences"]],
    }


def _plain(value):
    """A copy without the empty fields, which the API server drops."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items() if each not in (None, "", (), [], {})}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else msgspec.to_builtins(value)
