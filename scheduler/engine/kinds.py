"""The kinds of object that the engine reads, and the struct that each is decoded into."""

from scheduler.cache.storage import store
from scheduler.model import workloads
from scheduler.model.meta import Object
from scheduler.model.node import Node
from scheduler.model.pod import Pod

KINDS: dict[str, type[Object]] = {
    struct.__name__: struct
    for struct in (
        workloads.Namespace,
        Node,
        Pod,
        workloads.Service,
        workloads.ReplicationController,
        workloads.ReplicaSet,
        workloads.StatefulSet,
        workloads.DaemonSet,
        workloads.PodDisruptionBudget,
        workloads.PodGroup,
    )
} | store.KINDS
