"""Builders of storage objects as plain dicts. Keywords in camelCase go into the object as they are."""

from tests.support.objects import HOSTNAME, pod

DRIVER = "csi.example.com"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"


def _object(kind, name, metadata=None, **fields):
    version = "v1" if kind.startswith("Persistent") else "storage.k8s.io/v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def term(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def host(*names):
    return [term(HOSTNAME, "In", *names)]


def storage_class(name, provisioner=NO_PROVISIONER, *, waits=True, topologies=()):
    """Each of `topologies` maps labels to their allowed values."""
    allowed = [
        {"matchLabelExpressions": [{"key": key, "values": list(values)} for key, values in each.items()]}
        for each in topologies
    ]
    mode = "WaitForFirstConsumer" if waits else "Immediate"
    return _object(
        "StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, allowedTopologies=allowed
    )


def claim(name, size="1Gi", of="local", *, namespace="default", metadata=None, phase="", **spec):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": size}},
        "storageClassName": of,
        **spec,
    }
    metadata = {"namespace": namespace, **(metadata or {})}
    return _object(
        "PersistentVolumeClaim", name, metadata, spec=spec, status={"phase": phase} if phase else {}
    )


def volume(
    name, size="1Gi", of="local", *, terms=None, source=None, metadata=None, phase="Available", **spec
):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "storageClassName": of,
        **(source or csi(name)),
        **({"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}} if terms else {}),
        **spec,
    }
    return _object("PersistentVolume", name, metadata, spec=spec, status={"phase": phase} if phase else {})


def csi(handle, driver=DRIVER):
    return {"csi": {"driver": driver, "volumeHandle": handle}}


def reference(name, namespace="default", **fields):
    return {"name": name, "namespace": namespace, **fields}


def bound(
    name, of="local", *, namespace="default", mode="ReadWriteOnce", metadata=None, labels=None, **options
):
    """A claim, and the volume pv-NAME that it is bound to. `options` are the volume's."""
    metadata = {"annotations": {BIND_COMPLETED: "yes"}, **(metadata or {})}
    both = {"of": of, "phase": "Bound", "accessModes": [mode]}
    options = {"claimRef": reference(name, namespace), "metadata": {"labels": labels or {}}, **options}
    return [
        claim(name, namespace=namespace, metadata=metadata, volumeName=f"pv-{name}", **both),
        volume(f"pv-{name}", **both, **options),
    ]


def selected(node):
    return {"annotations": {SELECTED_NODE: node}}


def owned_by(name, uid):
    return {
        "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": True}]
    }


def csi_driver(name=DRIVER, *, storage_capacity=True):
    return _object("CSIDriver", name, spec={"storageCapacity": storage_capacity})


def csi_node(name, limits, migrated=""):
    """`limits` maps drivers to a count, or to None. `migrated` lists in-tree plugins, with commas."""
    drivers = [
        {"name": driver, "nodeID": name, **({} if count is None else {"allocatable": {"count": count}})}
        for driver, count in limits.items()
    ]
    annotations = {"storage.alpha.kubernetes.io/migrated-plugins": migrated}
    return _object(
        "CSINode", name, {"annotations": annotations} if migrated else None, spec={"drivers": drivers}
    )


def capacity(name, of, labels, size=None, **fields):
    """With `labels=None` it has no topology."""
    fields |= {} if labels is None else {"nodeTopology": {"matchLabels": labels}}
    fields |= {"capacity": size} if size else {}
    return _object("CSIStorageCapacity", name, {"namespace": "default"}, storageClassName=of, **fields)


def attachment(volume_name, node, driver=DRIVER):
    spec = {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": volume_name}}
    return _object("VolumeAttachment", f"{volume_name}-{node}", spec=spec)


def mount(claim_name):
    return {"persistentVolumeClaim": {"claimName": claim_name}}


EPHEMERAL = {"ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}}


def gce(name, read_only=False):
    return {"gcePersistentDisk": {"pdName": name, "readOnly": read_only}}


def ebs(name, read_only=False):
    return {"awsElasticBlockStore": {"volumeID": name, "readOnly": read_only}}


def iscsi(name, read_only=False):
    iqn = f"iqn.2020-01.com.example:{name}"
    return {"iscsi": {"targetPortal": "portal.example:3260", "iqn": iqn, "lun": 0, "readOnly": read_only}}


def rbd(image, read_only=False, monitors=("m1",), **fields):
    return {"rbd": {"image": image, "monitors": list(monitors), "readOnly": read_only, **fields}}


def named_volumes(sources):
    """They are named v0, v1 and so on. A string is a claim's name."""
    return [
        {"name": f"v{i}", **(mount(each) if isinstance(each, str) else each)}
        for i, each in enumerate(sources)
    ]


def user(name, *sources, **options):
    """A pod with these volumes."""
    return pod(name, volumes=named_volumes(sources), **options)
