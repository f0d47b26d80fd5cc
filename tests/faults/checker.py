"""Judges a cluster from the API server alone. It shares no code with the scheduler, not even a client.

Every limit is an account with a size, and a pod on a node or an allocated claim makes a charge on some
accounts. The checker knows the features that the fault suite uses, and refuses to judge a cluster that uses
others.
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

_DEVICE_API = "/apis/resource.k8s.io/v1"
CLAIMS = f"{_DEVICE_API}/resourceclaims"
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


class Accounts:
    """Each is named by its owner and a resource."""

    def __init__(self):
        self.used = Counter()
        self.sizes = {}

    def overdrawn(self, accounts):
        return [
            f"{owner} is over in {resource}: {float(self.used[owner, resource]):g} of {float(size):g}"
            for owner, resource in accounts
            if self.used[owner, resource] > (size := self.sizes[owner, resource])
        ]


class Ledger(Accounts):
    """The nodes, namespaces and policy as they are now, with no pods yet."""

    def __init__(self, reader):
        super().__init__()
        self.nodes = {node["metadata"]["name"]: node for node in reader.get("/api/v1/nodes")["items"]}
        self._namespaces = {
            each["metadata"]["name"]: each for each in reader.get("/api/v1/namespaces")["items"]
        }
        self._policy = reader.get(_POLICY).get("spec", {})
        assert set(self._policy) <= _POLICY_FIELDS, f"the checker cannot judge {self._policy}"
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


def _results(claim):
    return claim["status"].get("allocation", {}).get("devices", {}).get("results", [])


def consumers_of(claim):
    return {each["uid"] for each in claim["status"].get("reservedFor", [])}


def is_by_kube_scheduler(claim):
    """Whether it wrote the allocation."""
    writers = claim["metadata"].get("managedFields", [])
    return any(
        each["manager"] == "kube-scheduler" and "f:allocation" in each["fieldsV1"].get("f:status", {})
        for each in writers
    )


def _claim_names(pod):
    """With None for one that is not made yet."""
    made = {
        each["name"]: each["resourceClaimName"] for each in pod["status"].get("resourceClaimStatuses", [])
    }
    entries = pod["spec"].get("resourceClaims", [])
    names = [each.get("resourceClaimName") or made.get(each["name"]) for each in entries]
    return [name and f"{pod['metadata']['namespace']}/{name}" for name in names]


class DeviceLedger(Accounts):
    """The devices as they are now, with no claims yet."""

    def __init__(self, reader):
        super().__init__()
        self.claims = {}
        self._devices = {}
        self._classes = {
            each["metadata"]["name"]: [one["cel"]["expression"] for one in each["spec"]["selectors"]]
            for each in reader.get(f"{_DEVICE_API}/deviceclasses").get("items", [])
        }
        for spec in (each["spec"] for each in reader.get(f"{_DEVICE_API}/resourceslices").get("items", [])):
            is_plain = spec["pool"]["generation"] == 1 and ("nodeName" in spec or spec.get("allNodes"))
            assert is_plain, f"the checker cannot judge the pool {spec['pool']}"
            pool = f"{spec['driver']}/{spec['pool']['name']}"
            for counters in spec.get("sharedCounters", []):
                for name, each in counters["counters"].items():
                    self.sizes[f"counters {pool}/{counters['name']}", name] = _amount(each["value"])
            for device in spec.get("devices") or []:
                self._open_accounts(f"{pool}/{device['name']}", device | {"node": spec.get("nodeName")})

    def _open_accounts(self, name, device):
        self._devices[name] = device
        if device.get("allowMultipleAllocations"):
            assert not device.get("consumesCounters"), f"the checker cannot judge the device {name}"
            for resource, each in device["capacity"].items():
                self.sizes[f"device {name}", resource] = _amount(each["value"])
        else:
            self.sizes[f"device {name}", "claims"] = 1

    def _cost(self, name, share):
        """What `share` does not name is taken whole."""
        device = self._devices[name]
        if device.get("allowMultipleAllocations"):
            whole = {resource: each["value"] for resource, each in device["capacity"].items()}
            return {(f"device {name}", resource): _amount(each) for resource, each in (whole | share).items()}
        return {(f"device {name}", "claims"): 1} | {
            (f"counters {name.rpartition('/')[0]}/{draw['counterSet']}", counter): _amount(each["value"])
            for draw in device.get("consumesCounters", [])
            for counter, each in draw["counters"].items()
        }

    def _granted(self, claim):
        return [(f"{each['driver']}/{each['pool']}/{each['device']}", each) for each in _results(claim)]

    def charges(self, claim):
        charges = Counter()
        for name, result in self._granted(claim):
            if name in self._devices and not result.get("adminAccess"):
                charges.update(self._cost(name, result.get("consumedCapacity", {})))
        return charges

    def put(self, claim, *, deleted=False):
        """Returns the accounts on which it makes a new charge."""
        old = self.claims.pop(name_of(claim), None)
        self.used.subtract(former := self.charges(old) if old else Counter())
        if deleted:
            return []
        self.claims[name_of(claim)] = claim
        self.used.update(charges := self.charges(claim))
        return list(charges - former)

    def holders(self, account):
        return [each for each in self.claims.values() if account in self.charges(each)]

    def is_kube_schedulers_own(self, account):
        """Whether no other scheduler has a part in it. Version 1.34.3 can give a device twice in a burst."""
        return all(map(is_by_kube_scheduler, self.holders(account)))

    def _reaches(self, node, claim):
        names = [name for name, _ in self._granted(claim) if name in self._devices]
        return all(self._devices[name]["node"] in (None, node) for name in names)

    def lacks(self, pod):
        """Why a bound pod could not start, or None."""
        for name in _claim_names(pod):
            claim = self.claims.get(name)
            if not (claim and _results(claim) and pod["metadata"]["uid"] in consumers_of(claim)):
                return f"{name_of(pod)} is bound, and claim {name} keeps nothing for it"
            if not self._reaches(pod["spec"]["nodeName"], claim):
                return f"{name_of(pod)} is bound out of reach of claim {name}"
        return None

    def fits(self, pod, node):
        """It takes the first devices that will do, so it can miss a fit but not invent one."""
        taken = Counter()
        for claim in map(self.claims.get, _claim_names(pod)):
            if not (
                claim and (self._reaches(node, claim) if _results(claim) else self._take(claim, node, taken))
            ):
                return False
        return True

    def _take(self, claim, node, taken):
        assert set(claim["spec"]["devices"]) == {"requests"}, f"the checker cannot judge {name_of(claim)}"
        for request in (each["exactly"] for each in claim["spec"]["devices"]["requests"]):
            assert not request.get("selectors"), f"the checker cannot judge {name_of(claim)}"
            [selector], wanted = self._classes[request["deviceClassName"]], request["count"]
            for name, device in self._devices.items():
                if device["node"] in (None, node) and selector == f'device.driver == "{name.split("/")[0]}"':
                    cost = self._cost(name, request.get("capacity", {}).get("requests", {}))
                    if wanted and all(self.used[at] + taken[at] + cost[at] <= self.sizes[at] for at in cost):
                        taken.update(cost)
                        wanted -= 1
            if wanted:
                return False
        return True


def judge_devices(reader, pods):
    """Returns a ledger with every claim, and the bound pods that lack theirs. `pods` were read before."""
    devices = DeviceLedger(reader)
    for claim in reader.get(CLAIMS).get("items", []):
        devices.put(claim)

    def is_still_there(pod):
        now = reader.get("/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"]))
        return now and now["metadata"]["uid"] == pod["metadata"]["uid"] and takes_room(now)

    return devices, [
        why for pod in filter(takes_room, pods) if (why := devices.lacks(pod)) and is_still_there(pod)
    ]


def judge(reader, excused=()):
    """Returns what is wrong, and what is not finished yet. `excused` pods may wait though they fit."""
    ledger, pods = Ledger(reader), reader.get("/api/v1/pods")["items"]
    devices, wrong = judge_devices(reader, pods)
    wrong += devices.overdrawn(
        each
        for each in devices.sizes
        if devices.overdrawn([each]) and not devices.is_kube_schedulers_own(each)
    )
    bound = {pod["metadata"]["uid"] for pod in pods if "nodeName" in pod["spec"]}
    unfinished = [
        f"claim {name} keeps devices for a pod that is not bound"
        for name, claim in devices.claims.items()
        if _results(claim) and not is_by_kube_scheduler(claim) and not consumers_of(claim) & bound
    ]
    for pod in filter(takes_room, pods):
        node = pod["spec"]["nodeName"]
        ledger.used.update(ledger.charges(pod, node))
        if node in ledger.nodes and not ledger.allows(pod, node):
            wrong.append(f"{name_of(pod)} does not select its node {node}")
        if _marked_unscheduled(pod) and pod["spec"]["schedulerName"] == "loadline":
            wrong.append(f"{name_of(pod)} is bound but marked as unscheduled")
    wrong += ledger.overdrawn(ledger.sizes)
    for pod in filter(is_waiting, pods):
        node = next(
            (name for name in ledger.nodes if ledger.fits(pod, name) and devices.fits(pod, name)), None
        )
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
