"""Gives a pod's claims their devices, on the node that was chosen for it."""

import uuid
from contextlib import suppress

from scheduler.cache.cluster import Cluster
from scheduler.cache.devices.choices import Choice, Choices, Pick
from scheduler.cache.devices.store import Devices
from scheduler.model.devices.claims import Allocation, Claim
from scheduler.model.node import NodeSelector, NodeSelectorTerm
from scheduler.model.record import PodRecord
from scheduler.model.selectors import Requirement
from scheduler.rules.devices.delivery import DeviceDelivery
from scheduler.rules.devices.held import grants_of
from scheduler.rules.devices.prospects import Prospects
from scheduler.rules.devices.search import AllocationError, TooHard


class DeviceAllocator(Devices):
    def choose(self, cluster: Cluster, pod: PodRecord) -> Choices:
        prospects, found = Prospects(cluster, pod), None
        with suppress(AllocationError, TooHard):
            found = None if self.missing(pod) else prospects.picks(pod.slot)
        if found is None:
            return Choices(pod, (), "its devices are no longer free")
        new = [
            _choice(claim, picks, cluster.node_of(pod))
            for claim, picks in zip(prospects.wants.on(pod.slot), found, strict=True)
        ]
        return Choices(pod, (*(self._joined(*each) for each in prospects.wants.allocated), *new))

    def delivery(self, cluster: Cluster, pod: PodRecord) -> DeviceDelivery:
        return DeviceDelivery(cluster, self.allocations[pod])

    def _joined(self, claim: Claim, allocation: Allocation) -> Choice:
        """If another pod has only chosen its devices, either may come to write them."""
        others = () if claim.allocation else self.assumed[claim.key].values()
        return next((each for each in others if each.picks is not None), Choice(claim, allocation, None))


def _choice(claim: Claim, picks: list[Pick], node: str) -> Choice:
    for index, pick in enumerate(picks):
        if pick.device.traits.is_shareable:
            share_id = uuid.uuid5(uuid.NAMESPACE_OID, f"{claim.key}/{claim.uid}/{claim.version}/{index}")
            picks[index] = pick._replace(share_id=str(share_id))
    return Choice(claim, Allocation(tuple(grants_of(claim, picks)), _nodes(picks, node)), tuple(picks))


def _nodes(picks: list[Pick], node: str) -> NodeSelector | None:
    devices = [each.device for each in picks]
    if any(each.is_local or each.traits.binds_to_node for each in devices):
        return NodeSelector((NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node,)),)),))
    selectors = [each.reach for each in devices if isinstance(each.reach, NodeSelector)]
    terms = [term for each in selectors for term in each.node_selector_terms or ()]
    labels = dict.fromkeys(each for term in terms for each in term.match_expressions)
    fields = dict.fromkeys(each for term in terms for each in term.match_fields)
    return NodeSelector((NodeSelectorTerm(tuple(labels), tuple(fields)),)) if terms else None
