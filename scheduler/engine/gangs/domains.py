"""The zones or racks to try for a gang whose members must be together."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from scheduler.cache.columns import Mask, Vector
from scheduler.engine.eviction.rights import Removable
from scheduler.engine.gangs.arrangement import Arrangement
from scheduler.engine.placement.evaluation import Evaluation
from scheduler.model.constraints import PodTerm
from scheduler.model.record import PodRecord
from scheduler.model.selectors import Labels
from scheduler.rules.devices.filter import FILTER as DEVICES
from scheduler.rules.devices.tally import tally_of
from scheduler.rules.devices.wants import most_wanted
from scheduler.rules.joint_room import JointRoom
from scheduler.rules.profile import Profile

_MAX_DOMAINS = 32


class Domain(NamedTuple):
    nodes: Mask
    term: PodTerm
    namespace_labels: Labels

    def confining(self, pod: PodRecord, so_far: Arrangement) -> Mask | None:
        """Its nodes, if this member must be on one. So must the first that would draw the others after it."""
        if pod.shape.constraints.affinity or (self._draws(pod) and not any(map(self._draws, so_far.slots))):
            return self.nodes
        return None

    def _draws(self, pod: PodRecord) -> bool:
        return self.term.matches(pod.namespace, self.namespace_labels, pod.labels)


def on_one_node(profile: Profile) -> Profile:
    """The filters that say how many members a node could take, whatever others there are elsewhere."""
    return profile.with_filters(lambda rule: rule.node_local or rule is DEVICES)


def promising_domains(leader: Evaluation, need: int, removable: Removable | None) -> Iterator[Domain]:
    """By how many members each could take once cleared, then by how many now, then by its pods' priority."""
    cluster, term = leader.cluster, leader.pod.shape.constraints.affinity[0]
    label, usable = cluster.nodes.label(term.topology_key), leader.feasible
    leavers: dict[int, list[PodRecord]] = {}
    if removable:
        usable = usable | leader.resolvable
        for slot in (usable & removable.hosts).nonzero()[0].tolist():
            leavers[slot] = list(removable.on(cluster, slot))
    now = label.domain_sums(copies_of(leader, leader.feasible, need, {}))
    ever = label.domain_sums(copies_of(leader, usable, need, leavers))
    dearest = np.full(label.size, -np.inf)
    tops = [max((pod.priority for pod in pods), default=-np.inf) for pods in leavers.values()]
    np.maximum.at(dearest, label.numbers[list(leavers)], tops)
    order = np.lexsort((dearest, -now, -np.minimum(ever, need))).tolist()
    # The nodes without the label are in no domain.
    for number in [each for each in order if each and ever[each]][:_MAX_DOMAINS]:
        yield Domain(label.numbers == number, term, cluster.workloads.labels_of(leader.pod.namespace))


def copies_of(
    evaluation: Evaluation,
    usable: Mask,
    most: int,
    leavers: dict[int, list[PodRecord]],
    shared: Collection[str] = (),
) -> Vector:
    """About how many such pods each node could take. The `shared` claims are needed once for them all."""
    copies = usable * float(most)
    for _, check in evaluation.checks:
        if (room := check.room) and room.need > 0 and not isinstance(room, JointRoom):
            spare = room.spare.astype(np.float64)
            spare[list(leavers)] += [
                float(sum(room.share(pod, slot) for pod in pods)) for slot, pods in leavers.items()
            ]
            copies = np.minimum(copies, np.maximum(spare, 0) // float(room.need))
    cluster, pods = evaluation.cluster, [evaluation.pod]
    together = most_wanted(cluster, pods)
    for resource, wanted in most_wanted(cluster, pods, without=shared).items():
        if devices := tally_of(cluster, resource):
            free = devices.total - devices.used - (together[resource] - wanted)
            free[list(leavers)] += np.array(
                [cluster.devices.freed_devices(each)[resource] for each in leavers.values()], np.int64
            )
            # A share of a device leaves the rest of it, so a node that has passed takes one at least.
            copies = np.where(devices.total > 0, np.minimum(copies, np.maximum(free // wanted, 1)), copies)
    return copies.astype(np.int64)
