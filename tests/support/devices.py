"""Builders of the objects of resource.k8s.io, and a reading of who was given what."""

from tests.support.objects import pod

DRIVER = "gpu.example.com"
GPUS = "gpu.deviceclass.resource.k8s.io/devices"
FINALIZER = "resource.kubernetes.io/delete-protection"
GATES = "--feature-gates=" + ",".join(
    f"DRA{each}=true"
    for each in (
        "PartitionableDevices",
        "ConsumableCapacity",
        "DeviceTaints",
        "DeviceBindingConditions",
        "ExtendedResource",
    )
)
"""What is on by default from 1.36. The API server, kube-scheduler and the controller manager all take it."""
APISERVER_FLAGS = (GATES, "--runtime-config=resource.k8s.io/v1alpha3=true")


def _object(kind, name, spec, namespace=None, version="v1", **metadata):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **metadata}
    return {"apiVersion": f"resource.k8s.io/{version}", "kind": kind, "metadata": metadata, "spec": spec}


def _selectors(expressions):
    return {"selectors": [{"cel": {"expression": each}} for each in expressions]} if expressions else {}


def _counters(amounts):
    return {name: {"value": str(amount)} for name, amount in amounts.items()}


def attribute(name, driver=DRIVER):
    return f'device.attributes["{driver}"].{name}'


def device_class(name="gpu", *selectors, driver=DRIVER, **spec):
    return _object("DeviceClass", name, _selectors([f'device.driver == "{driver}"', *selectors]) | spec)


def device(name, attributes=None, *, capacity=None, draws=None, **fields):
    """`draws` is by counter set. An attribute or a capacity that is a dict goes in as it is."""
    kinds = {bool: "bool", int: "int", str: "string"}
    if attributes:
        fields["attributes"] = {
            key: each if isinstance(each, dict) else {kinds[type(each)]: each}
            for key, each in attributes.items()
        }
    if capacity:
        fields["capacity"] = {
            key: each if isinstance(each, dict) else {"value": str(each)} for key, each in capacity.items()
        }
    if draws:
        fields["consumesCounters"] = [
            {"counterSet": key, "counters": _counters(each)} for key, each in draws.items()
        ]
    return {"name": name, **fields}


def gpus(count, attributes=None, **fields):
    return [device(f"gpu-{index}", attributes, **fields) for index in range(count)]


def resource_slice(
    node, devices, *, name=None, pool=None, generation=1, of=1, driver=DRIVER, counters=None, **spec
):
    """`devices` may be a number. With no node, `spec` says which nodes reach them, or else all do."""
    pool = pool or node or "network"
    if node:
        spec["nodeName"] = node
    elif not spec:
        spec["allNodes"] = True
    if counters:
        spec["sharedCounters"] = [
            {"name": key, "counters": _counters(each)} for key, each in counters.items()
        ]
    spec |= {
        "driver": driver,
        "pool": {"name": pool, "generation": generation, "resourceSliceCount": of},
        "devices": gpus(devices) if isinstance(devices, int) else devices,
    }
    return _object("ResourceSlice", name or f"{pool}-{driver}", spec)


def in_rack(name):
    rack = {"key": "rack", "operator": "In", "values": [name]}
    return {"nodeSelector": {"nodeSelectorTerms": [{"matchExpressions": [rack]}]}}


def taint_rule(name, effect="NoSchedule", key="example.com/broken", **selector):
    spec = {"deviceSelector": selector, "taint": {"key": key, "effect": effect}}
    return _object("DeviceTaintRule", name, spec, version="v1alpha3")


def option(count=1, *selectors, of="gpu", capacity=None, **fields):
    """`count` may be "All"."""
    how_many = (
        {"allocationMode": "All"} if count == "All" else {"allocationMode": "ExactCount", "count": count}
    )
    if capacity:
        fields["capacity"] = {"requests": {key: str(each) for key, each in capacity.items()}}
    return {"deviceClassName": of, **how_many, **_selectors(selectors), **fields}


def _claim_spec(requests, fields):
    """Each request is an option, or a list of them for `firstAvailable`. They are named r0, r1 and so on."""
    written = [
        {"name": f"r{index}", "firstAvailable": [{"name": f"o{at}"} | one for at, one in enumerate(each)]}
        if isinstance(each, list)
        else {"name": f"r{index}", "exactly": each}
        for index, each in enumerate(requests or [option()])
    ]
    return {"devices": {"requests": written, **fields}}


def claim(name, *requests, namespace="default", **fields):
    return _object("ResourceClaim", name, _claim_spec(requests, fields), namespace)


def claim_template(name, *requests, namespace="default", **fields):
    return _object("ResourceClaimTemplate", name, {"spec": _claim_spec(requests, fields)}, namespace)


def allocated(written, node, *devices, pods=(), pool=None, driver=DRIVER):
    """The claim, with these devices for its first request. `pods` are names, each its own UID."""
    results = [{"request": "r0", "driver": driver, "pool": pool or node, "device": each} for each in devices]
    allocation = {"devices": {"results": results}}
    if node:
        named = {"key": "metadata.name", "operator": "In", "values": [node]}
        allocation["nodeSelector"] = {"nodeSelectorTerms": [{"matchFields": [named]}]}
    consumers = [{"resource": "pods", "name": each, "uid": each} for each in pods]
    return written | {
        "metadata": written["metadata"] | {"finalizers": [FINALIZER]},
        "status": {"allocation": allocation, "reservedFor": consumers},
    }


def using(*claims, templates=()):
    """Keywords for `pod`."""
    entries = [{"name": each, "resourceClaimName": each} for each in claims]
    return {
        "resourceClaims": entries + [{"name": each, "resourceClaimTemplateName": each} for each in templates]
    }


def asking(name, *requests, constraints=None, **fields):
    """A pod, and a claim of its own by the same name."""
    more = {"constraints": constraints} if constraints else {}
    own = claim(name, *requests, namespace=fields.get("namespace", "default"), **more)
    return [own, pod(name, **using(name), **fields)]


def running(name, node, *devices, **fields):
    """The same, bound and with these devices. For an engine with no API server, since it sets the UID."""
    own, its_pod = asking(name, option(len(devices)), node=node, metadata={"uid": name}, **fields)
    return [allocated(own, node, *devices, pods=[name]), its_pod]


def devices_of(written):
    """What a claim has, as `pool/device`."""
    results = written.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])
    return [f"{each['pool']}/{each['device']}" for each in results]
