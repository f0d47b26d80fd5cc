"""The kinds of object that the engine reads, and the struct that each is decoded into."""

from scheduler.cache.daemon_sets import DaemonSets
from scheduler.model import workloads
from scheduler.model.meta import Object
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.rules.registry import DEFAULT_PROFILE

_STRUCTS: tuple[type[Object], ...] = (
    workloads.Namespace,
    Node,
    Pod,
    workloads.Service,
    workloads.ReplicationController,
    workloads.ReplicaSet,
    workloads.StatefulSet,
    *DaemonSets.kinds.values(),
    workloads.PodDisruptionBudget,
    workloads.PodGroup,
    *(struct for allocator in DEFAULT_PROFILE.allocators for struct in allocator.kinds.values()),
)
KINDS = {struct.__name__: struct for struct in _STRUCTS}
