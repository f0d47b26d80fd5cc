"""The kinds of object that the engine reads, and the struct that each is decoded into."""

from scheduler.model import workloads
from scheduler.model.meta import Object
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.rules.registry import DEFAULT_PROFILE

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
} | {kind: struct for each in DEFAULT_PROFILE.allocators for kind, struct in each.kinds.items()}
