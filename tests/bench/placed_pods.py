"""Fills nodes with running pods.

Creating 150,000 through the API takes many minutes. So one is, and its stored bytes are copied within
etcd with other names of the same length, which keeps the encoding valid.
"""

from tests.bench.workloads import node_name
from tests.support import objects
from tests.support.etcd import Etcd

_PREFIX = b"/registry/pods/placed/"
_REPLICAS = 50


def _template(name, app, node):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}
    container = objects.container(
        cpu="100m",
        memory="500Mi",
        limits={"memory": "1Gi"},
        image=f"example.com/{app}:1",
        ports=[{"containerPort": 8080}],
        env=[{"name": "SERVICE", "value": app}],
    )
    conditions = [{"type": type, "status": "True"} for type in ("Initialized", "ContainersReady", "Ready")]
    return objects.pod(
        name,
        namespace="placed",
        node=node,
        labels={"app": app, "tier": "backend"},
        metadata={"ownerReferences": [owner]},
        containers=[container],
        status={"phase": "Running", "conditions": conditions},
    )


def _names(number, nodes):
    return f"placed-{number:07}", f"app-{number // _REPLICAS:05}", node_name(number % nodes)


def add_placed_pods(plane, nodes, per_node):
    """Stops the API server, which would only spend time following along."""
    plane.api.create(objects.namespace("placed"))
    uid = plane.api.create(_template(*_names(0, nodes)))["metadata"]["uid"]
    plane.kill_apiserver()
    etcd = Etcd(plane)
    [stored] = etcd.read(_PREFIX).values()
    originals = (*_names(0, nodes), uid)
    copies = {}
    for number in range(1, nodes * per_node):
        replacements = (*_names(number, nodes), f"{uid[:-12]}{number:012}")
        copy = stored
        for old, new in zip(originals, replacements, strict=True):
            copy = copy.replace(old.encode(), new.encode())
        copies[_PREFIX + replacements[0].encode()] = copy
    etcd.put(copies)
