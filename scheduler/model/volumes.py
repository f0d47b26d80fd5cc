"""A pod's volumes, and the disks that a pod or a PersistentVolume can name directly."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from scheduler.model.meta import Wire

_EBS = "ebs.csi.aws.com"
_GCE = "pd.csi.storage.gke.io"
_AZURE = "disk.csi.azure.com"
_CINDER = "cinder.csi.openstack.org"
_PORTWORX = "pxd.portworx.com"

MIGRATED_TO = {
    "kubernetes.io/aws-ebs": _EBS,
    "kubernetes.io/gce-pd": _GCE,
    "kubernetes.io/azure-disk": _AZURE,
    "kubernetes.io/cinder": _CINDER,
    "kubernetes.io/portworx-volume": _PORTWORX,
}
"""The CSI driver that does the work of each in-tree provisioner."""


class Attachable(NamedTuple):
    """What takes one of a node's attachments, however many pods there use it."""

    driver: str
    handle: str


class Disk(NamedTuple):
    """An inline disk, which pods on one node can share only if all of them just read it."""

    name: str
    writable: bool


class _IdentifiedDisk(Wire):
    volume_id: str = msgspec.field(default="", name="volumeID")


class _GceDisk(Wire):
    pd_name: str = ""
    read_only: bool = False


class _AzureDisk(Wire):
    uri: str = msgspec.field(default="", name="diskURI")


class _IscsiDisk(Wire):
    iqn: str = ""
    read_only: bool = False


class _RbdImage(Wire):
    monitors: tuple[str, ...] = ()
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False


class _ClaimName(Wire):
    claim_name: str = ""


class _Unread(Wire):
    """Only its presence matters."""


class InTreeSource(Wire):
    aws_elastic_block_store: _IdentifiedDisk | None = None
    gce_persistent_disk: _GceDisk | None = None
    azure_disk: _AzureDisk | None = None
    cinder: _IdentifiedDisk | None = None
    portworx_volume: _IdentifiedDisk | None = None

    @property
    def attachable(self) -> Attachable | None:
        if ebs := self.aws_elastic_block_store:
            # It may be written aws://zone/id.
            return Attachable(_EBS, ebs.volume_id.rpartition("/")[2])
        if gce := self.gce_persistent_disk:
            return Attachable(_GCE, gce.pd_name)
        if azure := self.azure_disk:
            return Attachable(_AZURE, azure.uri)
        if cinder := self.cinder:
            return Attachable(_CINDER, cinder.volume_id)
        if portworx := self.portworx_volume:
            return Attachable(_PORTWORX, portworx.volume_id)
        return None


class Volume(InTreeSource):
    name: str = ""
    persistent_volume_claim: _ClaimName | None = None
    ephemeral: _Unread | None = None
    iscsi: _IscsiDisk | None = None
    rbd: _RbdImage | None = None

    @property
    def affects_placement(self) -> bool:
        return bool(
            self.persistent_volume_claim or self.ephemeral or self.iscsi or self.rbd or self.attachable
        )

    def claim_key(self, pod_key: str) -> str | None:
        if self.persistent_volume_claim:
            return f"{pod_key.partition('/')[0]}/{self.persistent_volume_claim.claim_name}"
        return f"{pod_key}-{self.name}" if self.ephemeral else None

    def disks(self) -> Iterator[Disk]:
        if ebs := self.aws_elastic_block_store:
            yield Disk(f"EBS volume {ebs.volume_id}", writable=True)
        if gce := self.gce_persistent_disk:
            yield Disk(f"GCE disk {gce.pd_name}", not gce.read_only)
        if iscsi := self.iscsi:
            yield Disk(f"iSCSI target {iscsi.iqn}", not iscsi.read_only)
        if rbd := self.rbd:
            # One monitor in common makes it the same Ceph cluster.
            for monitor in rbd.monitors:
                yield Disk(f"RBD image {rbd.pool}/{rbd.image} at {monitor}", not rbd.read_only)
