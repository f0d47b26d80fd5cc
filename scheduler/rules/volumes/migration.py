"""An in-tree volume that a CSI driver now serves is matched by that driver's zone label."""

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask
from scheduler.cache.storage.store import Storage
from scheduler.model.node import (
    OLD_REGION_LABEL,
    OLD_ZONE_LABEL,
    REGION_LABEL,
    ZONE_LABEL,
    NodeSelector,
    NodeSelectorTerm,
)
from scheduler.model.selectors import Requirement
from scheduler.model.storage import PersistentVolume, Reach
from scheduler.rules.volumes.reach import within

_ZONE_LABELS = (ZONE_LABEL, OLD_ZONE_LABEL)


def reaching(cluster: Cluster, volume: PersistentVolume) -> Mask:
    """The nodes that can use a bound volume. Not to be written to."""
    as_written = within(cluster.nodes, volume.reach)
    plugin, driver_label = _plugin(volume)
    attached = cluster.allocator(Storage).attached
    if plugin not in attached.migrated:
        return as_written
    migrated = attached.migrated_nodes(cluster.nodes, plugin)
    return np.where(migrated, within(cluster.nodes, _translated(volume, driver_label)), as_written)


def _plugin(volume: PersistentVolume) -> tuple[str, str]:
    if volume.spec.aws_elastic_block_store:
        return "kubernetes.io/aws-ebs", "topology.ebs.csi.aws.com/zone"
    if volume.spec.gce_persistent_disk:
        return "kubernetes.io/gce-pd", "topology.gke.io/zone"
    if volume.spec.cinder:
        return "kubernetes.io/cinder", "topology.cinder.csi.openstack.org/zone"
    return "", ""


def _translated(volume: PersistentVolume, driver_label: str) -> Reach:
    terms = volume.reach.node_selector_terms or () if volume.reach else ()
    keys = {each.key for term in terms for each in term.match_expressions}
    labels = volume.metadata.labels
    zone = next((key for among in (keys, labels) for key in _ZONE_LABELS if key in among), None)
    if zone is None:
        return volume.reach
    renamed = {zone: driver_label} | ({OLD_REGION_LABEL: REGION_LABEL} if zone == OLD_ZONE_LABEL else {})
    added = () if zone in keys else (Requirement(driver_label, "In", tuple(labels[zone].split("__"))),)

    def translate(term: NodeSelectorTerm) -> NodeSelectorTerm:
        own = (
            Requirement(renamed.get(each.key, each.key), each.operator, each.values)
            for each in term.match_expressions
        )
        return NodeSelectorTerm((*own, *added), term.match_fields)

    return NodeSelector(tuple(map(translate, terms or (NodeSelectorTerm(),))))
