"""The kinds of change that can help a waiting pod. Each rule names the ones it waits for."""

from enum import IntFlag, auto


class Change(IntFlag):
    NOTHING = 0
    NODE_ADDED = auto()
    NODE_REMOVED = auto()
    NODE_LABELS = auto()
    NODE_TAINTS = auto()
    NODE_STATUS = auto()
    """Allocatable, capacity, declared features or CPU hard-capping."""
    POD_PLACED = auto()
    POD_LEFT = auto()
    """A pod was deleted, finished or shrank, a hold ended, or an eviction was called off."""
    POD_RELABELLED = auto()
    """Or began to terminate."""
    NAMESPACES = auto()
    DAEMON_SETS = auto()
    SUPPLY = auto()
    """What an allocator hands out, such as volumes."""
    POLICY = auto()
