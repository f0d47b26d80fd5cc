"""A DaemonSet in a plan: one pod for each node that it belongs on, which depends on the nodes planned for."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.model.defaulting import daemon_tolerations
from scheduler.model.pod import Pod
from scheduler.model.record import PodRecord, record_of
from scheduler.model.shape import shape_of
from scheduler.rules.matching import named, selected_by, tainted_against


def pinned(affinity: dict[str, Any], node: str) -> dict[str, Any]:
    """Holds a pod to one node as the DaemonSet controller does, so that the scheduler judges the fit."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return affinity | {"nodeAffinity": affinity.get("nodeAffinity", {}) | required}


@dataclass(frozen=True)
class Daemons:
    template: Pod
    """Named after the DaemonSet."""
    workload: str
    only_on: frozenset[str] | None = None
    never_on: frozenset[str] = frozenset()

    def pods(self, cluster: Cluster, taken: Collection[str]) -> Iterator[PodRecord]:
        """Their keys are neither in the cluster nor among those `taken`."""
        metadata, spec = self.template.metadata, self.template.spec
        spec = replace(
            spec,
            tolerations=spec.tolerations + daemon_tolerations(host_network=spec.host_network),
            # Each pod gets its own, wherever it is.
            volumes=tuple(each for each in spec.volumes if each.ephemeral is None),
        )
        nodes, shape = cluster.nodes, shape_of(spec, metadata.namespace)
        belongs = selected_by(nodes, shape) & ~tainted_against(nodes, shape) & ~named(nodes, self.never_on)
        if self.only_on is not None:
            belongs &= named(nodes, self.only_on)
        if spec.node_name:
            belongs &= named(nodes, (spec.node_name,))
        for node in [nodes.records[slot].name for slot in belongs.nonzero()[0].tolist()]:
            own = replace(metadata, name=f"{metadata.name}-{node}", uid=f"{metadata.key}:{node}")
            while own.key in cluster.pods or own.key in taken:
                own.name += "-daemon"
            yield record_of(Pod(own, replace(spec, node_name="", affinity=pinned(spec.affinity, node))))
