"""Nodes of eight GPUs that a driver describes, and pods that each claim one through a template."""

import uuid
from collections import Counter

from tests.bench.workloads import Workload, node_name, small_pod
from tests.support import devices as make
from tests.support import objects
from tests.support.waiting import wait_until

_DEVICES_A_NODE = 8
_TEMPLATE = "gpu"
_SELECTOR = (
    f'{make.attribute("productName")}.lowerAscii().matches("^.*(a100|h100).*$")'
    f' && device.capacity["{make.DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0'
)
# By a node's number. The selector rules out the last.
_MODELS = (
    *[("A100-SXM4-80GB", "Ampere", "8.0.0", "80Gi")] * 5,
    *[("H100 80GB HBM3", "Hopper", "9.0.0", "81559Mi")] * 4,
    ("L4", "Ada Lovelace", "8.9.0", "23034Mi"),
)


def _node(number):
    return objects.node(node_name(number), "96", "768Gi")


def _device(node, index):
    product, architecture, capability, memory = _MODELS[node % len(_MODELS)]
    attributes = {
        "type": "gpu",
        "uuid": f"GPU-{uuid.uuid5(uuid.NAMESPACE_OID, f'{node}/{index}')}",
        "index": index,
        "minor": index,
        "brand": "Datacenter",
        "productName": product,
        "architecture": architecture,
        "computeCapability": {"version": capability},
        "driverVersion": {"version": "570.86.15"},
        "pcieBusID": f"0000:{0x18 + 0x10 * index:02x}:00.0",
        "resource.kubernetes.io/pcieRoot": f"pci0000:{0x10 + 0x20 * (index // 2):02x}",
    }
    return make.device(f"gpu-{index}", attributes, capacity={"memory": memory})


def _supply(nodes):
    yield make.device_class("gpu", f'{make.attribute("type")} == "gpu"')
    yield make.claim_template(_TEMPLATE, make.option(1, _SELECTOR))
    for node in range(nodes):
        yield make.resource_slice(node_name(node), [_device(node, each) for each in range(_DEVICES_A_NODE)])


def _pod(number, _):
    return small_pod(number, **make.using(templates=[_TEMPLATE]))


def _make_claims(plane):
    """Beforehand, since the controller would share the contender's cores and could set its pace."""

    def all_have_claims():
        return all("resourceClaimStatuses" in each["status"] for each in plane.api.list("pods"))

    controller = plane.start_controller_manager("resourceclaim-controller")
    wait_until(all_have_claims, "a claim for each pod", timeout=900, interval=1)
    controller.kill()


def wrong_allocations(api, pods):
    claims = {each["metadata"]["name"]: each for each in api.list("resourceclaims")}
    given = Counter(device for each in claims.values() for device in make.devices_of(each))
    problems = [f"{device} was given {count} times" for device, count in given.items() if count > 1]
    for pod in pods:
        name, node = pod["metadata"]["name"], pod["spec"]["nodeName"]
        claim = claims[pod["status"]["resourceClaimStatuses"][0]["resourceClaimName"]]
        if [each.partition("/")[0] for each in make.devices_of(claim)] != [node]:
            problems.append(f"{name} is on {node} with the devices {make.devices_of(claim)}")
        elif [each["uid"] for each in claim["status"].get("reservedFor", ())] != [pod["metadata"]["uid"]]:
            problems.append(f"the claim of {name} is not reserved for it")
        elif _MODELS[int(node.rpartition("-")[2]) % len(_MODELS)] is _MODELS[-1]:
            problems.append(f"{name} has a device that its selector rules out")
    return problems


def _workload(name, pods, nodes):
    of_claims = {
        "first_written": "resourceclaims",
        "prepare": _make_claims,
        "misallocations": wrong_allocations,
    }
    return Workload(name, _pod, pods, _node, nodes, _supply, **of_claims)


CLAIMS = _workload("devices", pods=5000, nodes=1000)
MANY_DEVICES = _workload("device-memory", pods=100, nodes=5000)
