"""The pods that kube-scheduler set aside on Loadline's word, and when it should try them again.

Left alone it waits for a cluster event, or for five minutes. It does not watch the policy, and it may hear
of freed room, ask, and be refused before Loadline hears of it.
"""

import math
from dataclasses import dataclass

import numpy as np

from scheduler.cache.columns import Mask
from scheduler.extender.evictions import Eviction

# kube-scheduler stops looking once it has this many nodes or more, so a list of that length may be a sample.
_SMALLEST_SAMPLE = 100
# Where a sample starts depends on other pods, so one round may miss a node.
_ROUNDS_OF_SAMPLES = 3


@dataclass(slots=True)
class SetAside:
    uid: str
    since: float
    proposed: dict[str, Eviction]
    """By node, evictions that kube-scheduler proposed, and that were not enough."""
    passed_over: int = 0
    """One bit a slot: the nodes that were open to it, and that kube-scheduler did not offer."""
    samples_left: int = 0
    revision: int = -1
    """Of the cluster, when the pod last had nowhere new to go."""
    woken: bool = False

    def again(self, open_nodes: Mask, offered: int, nodes: int) -> None:
        bits = _bits(open_nodes)
        if offered < _SMALLEST_SAMPLE:
            self.samples_left = 0
        elif bits & ~self.passed_over:
            self.samples_left = _ROUNDS_OF_SAMPLES * math.ceil(nodes / offered)
        else:
            self.samples_left = max(0, self.samples_left - 1)
        self.passed_over, self.revision, self.woken = bits, -1, False

    def could_use(self, open_nodes: Mask) -> bool:
        """A node that kube-scheduler refuses for reasons of its own, such as a volume, must not count."""
        bits = _bits(open_nodes)
        self.passed_over &= bits
        return bool(bits if self.samples_left else bits & ~self.passed_over)


def _bits(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")
