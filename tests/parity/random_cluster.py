"""A random cluster, and the pods that will be put to it one by one."""

import copy
import itertools
import random
from dataclasses import dataclass

from tests.parity import vocabulary as words
from tests.parity.random_pods import random_pod, running_status
from tests.support import objects
from tests.support.random_storage import cluster_storage, crowd_attachments, pod_volumes

_ACCENTS = ("size", "ports", "nodes", "affinity", "spread", "patience", "volumes")
REPLICAS = 12


@dataclass
class Scenario:
    objects: list[dict]
    """Everything but pods."""
    placed: list[dict]
    terminating: list[dict]
    """Those of the placed pods that are being deleted."""
    incoming: list[dict]
    statuses: dict[str, dict]
    """By name, what an incoming pod reports once it is bound."""


def random_scenario(seed, decisions):
    rng = random.Random(seed)
    accents = {name: rng.choice((0.3, 1, 1, 2.5)) for name in _ACCENTS}
    # Below 100 nodes, preemption tries every one.
    roomy = rng.random() < 0.5
    nodes = [_node(rng, f"n{i}", roomy) for i in range(rng.choice((5, 9, 14, 20, 28)))]
    names = [each["metadata"]["name"] for each in nodes]
    others = [
        objects.namespace(name, words.labels(rng, words.NAMESPACE_LABELS, 0.7)) for name in words.NAMESPACES
    ]
    for namespace in words.NAMESPACES[:2]:
        others += [*_services(rng, namespace), *_controllers(rng, namespace), *_budgets(rng, namespace)]

    placed = [random_pod(rng, f"old{i}", names, accents) for i in range(len(nodes) * rng.randint(1, 3))]
    for pod in placed:
        pod["spec"]["nodeName"] = rng.choice([*names, "gone"])
        pod["spec"]["schedulerName"] = rng.choice(("loadline", "another"))
        if rng.random() < 0.95:
            pod["status"] = running_status(rng, pod) | ({"phase": "Failed"} if rng.random() < 0.04 else {})
    _drop_doubled_ports(placed)
    terminating = [pod for pod in placed if rng.random() < 0.1]
    for pod in terminating:
        if "status" in pod and rng.random() < 0.5:
            mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
            pod["status"].setdefault("conditions", []).append(mark)

    incoming = [random_pod(rng, f"new{i}", names, accents) for i in range(decisions - REPLICAS)]
    for earlier, pod in itertools.pairwise(incoming):
        if rng.random() < 0.15:
            pod["spec"] = copy.deepcopy(earlier["spec"])
            pod["metadata"] = earlier["metadata"] | {"name": pod["metadata"]["name"]}
        if rng.random() < 0.06:
            clearing = [each["spec"]["nodeName"] for each in terminating]
            pod["status"] = {"nominatedNodeName": rng.choice(names + 3 * clearing)}
    statuses = {pod["metadata"]["name"]: running_status(rng, pod) for pod in incoming}
    storage = _storage(
        rng, nodes, [pod for pod in placed + incoming if rng.random() < 0.12 * accents["volumes"]]
    )
    if accents["volumes"] > 1:
        home = words.NAMESPACES[0]
        at_home = [pod for pod in placed + incoming if pod["metadata"]["namespace"] == home]
        storage += crowd_attachments(rng, storage, [pod for pod in at_home if rng.random() < 0.7], home)
    replicas = list(_replicas(rng, names))[:decisions]
    return Scenario(nodes + others + storage, placed, terminating, replicas + incoming, statuses)


def _replicas(rng, node_names):
    """They come first, since any nomination turns the streak off. At their priority they get no status."""
    for workload in range(2):
        template = random_pod(rng, "", node_names, {"size": 0.3, "nodes": 0.5, "affinity": 0.5})
        template["spec"]["priorityClassName"] = "top-patient"
        for index in range(REPLICAS // 2):
            yield copy.deepcopy(template) | {
                "metadata": template["metadata"] | {"name": f"replica{workload}-{index}"}
            }


def _drop_doubled_ports(placed):
    """A kubelet admits no second pod on a port, and kube-scheduler frees it when either of two goes."""
    taken = set()
    for pod in placed:
        spec = pod["spec"]
        for container in spec["containers"] + spec.get("initContainers", []):
            for port in container.get("ports", ()):
                socket = (spec["nodeName"], port["containerPort"], port["protocol"])
                if socket in taken:
                    del container["ports"]
                taken.add(socket)


def _storage(rng, nodes, pods):
    """Gives the pods volumes."""
    storage = cluster_storage(rng, nodes)
    for pod in pods:
        spec, name = pod["spec"], pod["metadata"]["name"]
        spec["volumes"], made = pod_volumes(rng, storage, pod)
        storage += made
        claims = {
            each.get("persistentVolumeClaim", {}).get("claimName", f"{name}-{each['name']}")
            for each in spec["volumes"]
        }
        unbound = {each["metadata"]["name"] for each in storage if _is_unbound_claim(each)}
        if claims & unbound and "nodeName" not in spec:
            # It will stay assumed, and the eviction of an assumed pod takes effect at no fixed moment.
            spec["priorityClassName"] = rng.choice(("top", "top-patient"))
    return storage


def _is_unbound_claim(obj):
    return obj["kind"] == "PersistentVolumeClaim" and "volumeName" not in obj["spec"]


def _node(rng, name, roomy):
    """In a roomy cluster, the rules that come after resources get their turn."""

    def taint(key):
        effect = rng.choice((*words.EFFECTS, "PreferNoSchedule"))
        return {"key": key, "value": rng.choice(words.TAINTS[key]), "effect": effect}

    offered = {words.GPU: ("0", "2", "8"), words.HUGE_PAGES: ("256Mi", "1Gi"), "ephemeral-storage": ("10Gi",)}
    images = [
        {"names": [image], "sizeBytes": size * 2**20 + 12345}
        for image, size in words.IMAGE_MEBIBYTES.items()
        if rng.random() < 0.4
    ]
    sizes = (1, 1, 4, 20, 1) if roomy else (6, 8, 6, 1, 1)
    node = objects.node(
        name,
        rng.choices(("2", "3920m", "8", "48", None), sizes)[0],
        rng.choices(("4Gi", "7901234Ki", "16G", "96Gi", None), sizes)[0],
        pods=rng.choices((4, 8, 110), (1, 1, 12 if roomy else 2))[0],
        resources=words.labels(rng, offered, 0.6),
        labels=words.labels(rng, words.NODE_LABELS, 0.88),
        status={"images": images},
        taints=[taint(key) for key in words.TAINTS if rng.random() < 0.13],
        unschedulable=rng.random() < 0.06,
    )
    if rng.random() < 0.06:
        node["metadata"]["labels"][objects.HOSTNAME] = "twin"
    elif rng.random() < 0.04:
        del node["metadata"]["labels"][objects.HOSTNAME]
    return node


def _object(version, kind, name, namespace, spec):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def _services(rng, namespace):
    for number in range(rng.randint(0, 3)):
        spec = {"clusterIP": "None", "selector": words.labels(rng, words.POD_LABELS, 0.4)}
        yield _object("v1", "Service", f"service{number}", namespace, spec)


def _controllers(rng, namespace):
    for kind, version in words.CONTROLLER_KINDS.items():
        for app in rng.sample(words.POD_LABELS["app"], 2):
            labels = {"app": app}
            selector = rng.choice(
                ({"matchLabels": labels}, {"matchExpressions": [{"key": "app", "operator": "Exists"}]})
            )
            spec = {
                "selector": labels if version == "v1" else selector,
                "template": {"metadata": {"labels": labels}, "spec": {"containers": [objects.container()]}},
            }
            yield _object(version, kind, app, namespace, spec)


def _budgets(rng, namespace):
    for number in range(rng.randint(0, 3)):
        spec = {"selector": words.selector(rng, words.POD_LABELS), "minAvailable": 1}
        disrupted = {f"old{rng.randrange(20)}": "2020-01-01T00:00:00Z" for _ in range(rng.randint(0, 4))}
        status = {"disruptionsAllowed": rng.choice((0, 0, 1, 2)), "disruptedPods": disrupted}
        yield _object("policy/v1", "PodDisruptionBudget", f"budget{number}", namespace, spec) | {
            "status": status
        }
