"""Judges a cluster from the API server alone. It shares no code with the scheduler, not even a client.

Every limit is an account with a size, and a pod on a node makes a charge on some accounts. The checker
knows the features that the fault suite uses, and refuses to judge a cluster that uses others.
"""

import json
import math
import ssl
import time
from collections import Counter
from fractions import Fraction
from functools import cache

import urllib3
from kubernetes.utils import parse_quantity

_POLICY = "/apis/loadline.dev/v1alpha1/schedulingpolicies/loadline"
_UNKNOWN_POD_FIELDS = {"affinity", "initContainers", "overhead", "resources", "topologySpreadConstraints"}
_POLICY_FIELDS = {"nodePools", "clusterResources", "budgets", "strategy", "preemption"}


class Reader:
    def __init__(self, plane):
        self._pool = urllib3.connection_from_url(
            plane.url,
            ssl_context=ssl.create_default_context(cafile=plane.ca_file),
            headers={"Authorization": f"Bearer {plane.token}"},
            retries=urllib3.Retry(10),
            timeout=120,
        )

    def get(self, path):
        """The decoded body, or {} for a 404."""
        reply = self._pool.request("GET", path)
        assert reply.status in (200, 404), reply.data
        return reply.json() if reply.status == 200 else {}

    def changes(self, path, version):
        query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": 5}
        with self._pool.request("GET", path, fields=query, preload_content=False) as reply:
            yield from map(json.loads, reply)


@cache
def _amount(quantity):
    return Fraction(parse_quantity(quantity))


def _selects(selector, obj):
    assert set(selector) <= {"matchLabels"}, f"the checker cannot judge {selector}"
    return selector.get("matchLabels", {}).items() <= obj["metadata"].get("labels", {}).items()


def name_of(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def takes_room(pod):
    return "nodeName" in pod["spec"] and pod["status"].get("phase") not in ("Succeeded", "Failed")


def is_waiting(pod):
    spec = pod["spec"]
    held = "nodeName" in spec or spec.get("schedulingGates") or "deletionTimestamp" in pod["metadata"]
    return spec["schedulerName"] == "loadline" and not held


class Ledger:
    """The nodes, namespaces and policy as they are now, with no pods yet."""

    def __init__(self, reader):
        self.nodes = {node["metadata"]["name"]: node for node in reader.get("/api/v1/nodes")["items"]}
        self._namespaces = {
            each["metadata"]["name"]: each for each in reader.get("/api/v1/namespaces")["items"]
        }
        self._policy = reader.get(_POLICY).get("spec", {})
        assert set(self._policy) <= _POLICY_FIELDS, f"the checker cannot judge {self._policy}"
        self.used = Counter()
        self.sizes = {}
        for resource, size in self._policy.get("clusterResources", {}).items():
            self.sizes["the cluster", resource] = _amount(size)
        for budget in self._policy.get("budgets", []):
            for resource, size in budget["requests"].items():
                self.sizes[f"budget {budget['name']}", resource] = _amount(size)
        for name, node in self.nodes.items():
            self._open_accounts(name, node)

    def _open_accounts(self, name, node):
        pools = self._policy.get("nodePools", [])
        pool = next((pool for pool in pools if _selects(pool.get("nodeSelector", {}), node)), {})
        assert pool.get("missingLimits") != "Refuse", f"the checker cannot judge {pool}"
        for resource, quantity in node["status"]["allocatable"].items():
            size = _amount(quantity) - _amount(pool.get("reserved", {}).get(resource, 0))
            if resource == "pods" and pool.get("podsPerCore"):
                size = min(size, math.floor(_amount(node["status"]["capacity"]["cpu"]) * pool["podsPerCore"]))
            self.sizes[f"node {name}", resource] = size
            if ratio := pool.get("maxLimitRatio", {}).get(resource):
                self.sizes[f"limits on {name}", resource] = size * Fraction(str(ratio))

    def charges(self, pod, node):
        assert not _UNKNOWN_POD_FIELDS & set(pod["spec"]), f"the checker cannot judge {name_of(pod)}"
        requests, limits = Counter(pods=1), Counter()
        for container in pod["spec"]["containers"]:
            asked = container["resources"].get("requests", {})
            requests.update({resource: _amount(quantity) for resource, quantity in asked.items()})
            capped = asked | container["resources"].get("limits", {})
            limits.update({resource: _amount(quantity) for resource, quantity in capped.items()})
        namespace = self._namespaces[pod["metadata"]["namespace"]]
        budgets = [
            b for b in self._policy.get("budgets", []) if _selects(b.get("namespaceSelector", {}), namespace)
        ]
        charges = {(f"limits on {node}", resource): amount for resource, amount in limits.items()}
        for resource, amount in requests.items():
            charges |= {(f"budget {budget['name']}", resource): amount for budget in budgets}
            charges["the cluster", resource] = amount
            if ("the cluster", resource) not in self.sizes and node in self.nodes:
                self.sizes.setdefault((f"node {node}", resource), 0)
                charges[f"node {node}", resource] = amount
        return {account: amount for account, amount in charges.items() if account in self.sizes}

    def overdrawn(self, accounts):
        return [
            f"{owner} is over in {resource}: {float(self.used[owner, resource]):g} of {float(size):g}"
            for owner, resource in accounts
            if self.used[owner, resource] > (size := self.sizes[owner, resource])
        ]

    def allows(self, pod, name):
        node = self.nodes[name]
        assert not node["spec"].get("taints"), f"the checker cannot judge the taints of {name}"
        return _selects({"matchLabels": pod["spec"].get("nodeSelector", {})}, node)

    def fits(self, pod, name):
        if self.nodes[name]["spec"].get("unschedulable") or not self.allows(pod, name):
            return False
        return all(
            self.used[account] + amount <= self.sizes[account]
            for account, amount in self.charges(pod, name).items()
        )


def judge(reader, excused=()):
    """Returns what is wrong, and what is not finished yet. `excused` pods may wait though they fit."""
    ledger, pods = Ledger(reader), reader.get("/api/v1/pods")["items"]
    wrong, unfinished = [], []
    for pod in filter(takes_room, pods):
        node = pod["spec"]["nodeName"]
        ledger.used.update(ledger.charges(pod, node))
        if node in ledger.nodes and not ledger.allows(pod, node):
            wrong.append(f"{name_of(pod)} does not select its node {node}")
        if _marked_unscheduled(pod) and pod["spec"]["schedulerName"] == "loadline":
            wrong.append(f"{name_of(pod)} is bound but marked as unscheduled")
    wrong += ledger.overdrawn(ledger.sizes)
    for pod in filter(is_waiting, pods):
        node = next((name for name in ledger.nodes if ledger.fits(pod, name)), None)
        if node and pod["metadata"]["name"] not in excused:
            unfinished.append(f"{name_of(pod)} waits but fits {node}")
        elif not _marked_unscheduled(pod):
            unfinished.append(f"{name_of(pod)} waits and does not say why")
    return wrong, unfinished


def _marked_unscheduled(pod):
    conditions = pod["status"].get("conditions", [])
    return any((each["type"], each["status"]) == ("PodScheduled", "False") for each in conditions)


def assert_settles(plane, *, excused=(), timeout=60):
    """Fails at once on anything wrong, and after `timeout` on anything unfinished.

    It wants two clean looks in a row, since one binding too many may still be on its way at the first.
    """
    reader, deadline, clean_looks = Reader(plane), time.monotonic() + timeout, 0
    while True:
        wrong, unfinished = judge(reader, excused)
        assert not wrong, wrong[:10]
        clean_looks = 0 if unfinished else clean_looks + 1
        if clean_looks == 2:
            return
        assert not unfinished or time.monotonic() < deadline, f"{len(unfinished)} such as {unfinished[:10]}"
        time.sleep(0.25)
