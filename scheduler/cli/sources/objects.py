"""The objects around the pods: the cluster's, overlaid with those of the files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from scheduler.analysis.plan.disruptions import with_status
from scheduler.cli import output
from scheduler.cli.sources.devices import DEVICE_KINDS
from scheduler.cli.sources.inputs import Inputs
from scheduler.engine.kinds import KINDS
from scheduler.files.claims import NewClaims
from scheduler.files.manifests import Manifest, decoded
from scheduler.files.nodes import read_node
from scheduler.files.workloads import WORKLOAD_KINDS
from scheduler.model import figures
from scheduler.model.devices.asks import ask_of
from scheduler.model.devices.claims import ResourceClaim, ResourceClaimTemplate
from scheduler.model.meta import Body, Meta, Object
from scheduler.model.node import Node
from scheduler.model.quantity import PODS
from scheduler.model.record import PodRecord
from scheduler.model.workloads import Namespace, PodDisruptionBudget

_NAME_LABEL = "kubernetes.io/metadata.name"
_CLAIM, _VOLUME, _BUDGET = "PersistentVolumeClaim", "PersistentVolume", "PodDisruptionBudget"
_DEVICE_CLAIMS = (ResourceClaim, ResourceClaimTemplate)


class Objects:
    def __init__(self, inputs: Inputs, listed: Mapping[str, Sequence[Object]]) -> None:
        self._inputs = inputs
        self._all = {(kind, obj.metadata.key): obj for kind, each in listed.items() for obj in each}
        for manifest in inputs.superseded(ResourceClaim.__name__):
            self.put(manifest.kind, manifest.body, manifest)
        for manifest in inputs.manifests:
            if manifest.kind == "Node":
                self._all["Node", manifest.name] = read_node(manifest)
            # A new claim means nothing to the scheduler until a controller has bound it.
            elif manifest.kind not in WORKLOAD_KINDS and (manifest.stored or manifest.kind != _CLAIM):
                self.put(manifest.kind, manifest.body, manifest)
        for manifest in inputs.left_running:
            self.put(manifest.kind, manifest.body, manifest)

    def put(self, kind: str, body: Body, source: object) -> None:
        if struct := KINDS.get(kind) or DEVICE_KINDS.get(kind):
            obj = decoded(body, struct, source)
            key = (kind, obj.metadata.key)
            # Applying a chart's Namespace leaves the labels that others gave it, which budgets select by.
            if isinstance(obj, Namespace) and key in self._all:
                obj.metadata.labels = self._all[key].metadata.labels | obj.metadata.labels
            # Applying a claim leaves it its devices.
            if isinstance(obj, ResourceClaim) and "status" not in body and key in self._all:
                present = self._all[key]
                assert isinstance(present, ResourceClaim)
                obj = present if ask_of(present.spec.devices) == ask_of(obj.spec.devices) else obj
            self._all[key] = obj

    def nodes(self) -> list[Node]:
        """In name order, as a cluster lists them, so that their order in the files changes nothing."""
        nodes = [obj for obj in self._all.values() if isinstance(obj, Node)]
        for node in nodes:
            node.status.allocatable = node.status.allocatable or node.status.capacity
        warn_of_no_slots(nodes)
        return sorted(nodes, key=lambda node: node.metadata.name)

    def others(self) -> list[Object]:
        return [obj for obj in self._all.values() if not isinstance(obj, (Node, *_DEVICE_CLAIMS))]

    def device_claims(self) -> list[Object]:
        """With their templates."""
        return [obj for obj in self._all.values() if isinstance(obj, _DEVICE_CLAIMS)]

    def settle_claims(self, made: list[tuple[Manifest, Body]]) -> int:
        """Binds the new claims as the controllers would. Returns for how many a volume had to be made up."""
        inputs = self._inputs
        claims = [(each, each.body) for each in inputs.of_kind(_CLAIM) if not each.stored] + made
        if not claims:
            return 0
        around = inputs.plain("StorageClass", _VOLUME)
        whole_cluster = inputs.cluster is not None and "StorageClass" not in inputs.cluster.forbidden
        new = NewClaims(around["StorageClass"], around[_VOLUME], whole_cluster=whole_cluster)
        for source, claim in claims:
            # A claim outlives its StatefulSet's pods, and holds the new ones to the same volume.
            if (_CLAIM, f"{claim['metadata']['namespace']}/{claim['metadata']['name']}") not in self._all:
                for body in new.settle(claim):
                    self.put(body["kind"], body, source)
        return new.assumed

    def settle_budgets(self, pods: Iterable[PodRecord]) -> None:
        """Gives a status to those that no controller has seen."""
        for budget in with_status(list(self._budgets_without_status()), pods, self._all.values()):
            self._all[_BUDGET, budget.metadata.key] = budget

    def settle_namespaces(self, pods: Iterable[PodRecord]) -> None:
        names = {each.namespace for each in self._inputs.manifests} | {pod.namespace for pod in pods}
        for name in sorted(names - {""}):
            self._all.setdefault(("Namespace", name), Namespace(Meta(name)))
        for obj in self._all.values():
            if isinstance(obj, Namespace):
                obj.metadata.labels = obj.metadata.labels | {_NAME_LABEL: obj.metadata.name}

    def _budgets_without_status(self) -> Iterator[PodDisruptionBudget]:
        for each in self._inputs.of_kind(_BUDGET):
            if not (each.stored and each.body.get("status")):
                yield decoded(each.body, PodDisruptionBudget, each)


def warn_of_no_slots(nodes: Iterable[Node]) -> None:
    if slotless := [node.metadata.name for node in nodes if PODS not in node.status.allocatable]:
        output.warn(f"no pod fits the node {figures.first_of(slotless)}, for want of status.allocatable.pods")
