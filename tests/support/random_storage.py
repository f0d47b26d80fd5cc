"""Random storage for a cluster, and random volumes for its pods.

No two free volumes have the same size, since kube-scheduler breaks that tie at random.
"""

from tests.support import storage as make
from tests.support.objects import HOSTNAME, ZONE

_ZONES = ("z0", "z1", "z2", "z3")
_OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
_REGION = "topology.kubernetes.io/region"
_TRACKED, _UNLIMITED, _EBS = "tracked.example.com", "files.example.com", "ebs.csi.aws.com"
_POOLED = "pooled.example.com"
_MODES = ("ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod")


def cluster_storage(rng, nodes):
    names = [each["metadata"]["name"] for each in nodes]
    zones = rng.sample(_ZONES, 3)
    made = [
        make.storage_class("local"),
        make.storage_class("eager", make.DRIVER, waits=False),
        make.storage_class("zonal", make.DRIVER, topologies=[{ZONE: zones[:2]}, {HOSTNAME: names[:2]}]),
        make.storage_class("mixed", make.DRIVER, topologies=[{ZONE: zones[1:]}]),
        make.storage_class("tracked", _TRACKED, topologies=rng.choice(([], [{ZONE: zones}]))),
        make.storage_class("in-tree", "kubernetes.io/aws-ebs"),
        make.csi_driver(_TRACKED),
        make.csi_driver(storage_capacity=False),
    ]
    for name in names:
        if rng.random() < 0.85:
            drivers = rng.sample((make.DRIVER, _TRACKED, _EBS), rng.randint(1, 3))
            made.append(make.csi_node(name, {each: rng.choice((None, 0, 1, 2, 3, 6)) for each in drivers}))
    for number in range(len(names) // 2 + 2):
        labels = rng.choices(
            ({HOSTNAME: rng.choice(names)}, {ZONE: rng.choice(zones)}, {}, None), (20, 6, 1, 2)
        )
        largest = {"maximumVolumeSize": _size(rng)} if rng.random() < 0.3 else {}
        of, size = rng.choice(("tracked",) * 4 + ("zonal",)), _size(rng) if rng.random() < 0.9 else None
        made.append(make.capacity(f"capacity{number}", of, labels[0], size, **largest))
    for number in range(2 * len(names) + 10):
        made.append(_free_volume(rng, number, names))
        if rng.random() < 0.15:
            made.append(make.attachment(f"free{number}", rng.choice(names)))
    return made


def pod_volumes(rng, storage, pod):
    """The pod's `spec.volumes`, and the objects to create for it. `storage` is all that was made so far."""
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    node = pod["spec"].get("nodeName")
    names = [each["metadata"]["name"] for each in storage if each["kind"] == "CSINode"] or ["gone"]
    sources, made = [], []
    for number in range(rng.choice((1, 1, 2, 3))):
        own, roll = f"{name}-v{number}", rng.random()
        if roll < 0.14:
            sources.append(_inline_disk(rng))
        elif roll < 0.3 and (others := [each for each in _shareable(storage, pod) if each not in sources]):
            sources.append(rng.choice(others))
        else:
            # kube-scheduler fails on any node with a pod that does not own its ephemeral claim.
            owner = make.owned_by(name, "" if node or rng.random() < 0.9 else "another")
            is_ephemeral = rng.random() < 0.2
            sources.append(make.EPHEMERAL if is_ephemeral else own)
            build = rng.choices((_bound, _waiting, _broken), (18, 2, 1) if node else (9, 10, 1))[0]
            for each in build(rng, own, namespace, names, node):
                if is_ephemeral and each["kind"] == "PersistentVolumeClaim":
                    each["metadata"] |= owner
                made.append(each)
    return make.named_volumes(sources), made


def crowd_attachments(rng, storage, pods, namespace):
    """Has these pods share a few volumes of a driver with low limits. Returns the objects to create."""
    pool, names = [f"pool{number}" for number in range(5)], []
    for each in storage:
        if each["kind"] == "CSINode":
            names.append(each["metadata"]["name"])
            each["spec"]["drivers"] += make.csi_node(names[-1], {_POOLED: rng.randint(1, 3)})["spec"][
                "drivers"
            ]
    for pod in pods:
        mounts = [{"name": name, **make.mount(name)} for name in rng.sample(pool, rng.choice((1, 1, 2)))]
        pod["spec"]["volumes"] = pod["spec"].get("volumes", []) + mounts
    made = []
    for name in pool:
        made += make.bound(name, "eager", namespace=namespace, mode=_MODES[1], source=make.csi(name, _POOLED))
        made += [make.attachment(f"pv-{name}", node, _POOLED) for node in names if rng.random() < 0.05]
    return made


def _size(rng):
    return f"{rng.choice((1, 2, 4, 8))}Gi"


def _terms(rng, names):
    zone = make.term(ZONE, "In", rng.choice(_ZONES))
    both = zone["matchExpressions"] + make.term(HOSTNAME, "NotIn", rng.choice(names))["matchExpressions"]
    choices = (
        None,
        make.host(rng.choice(names)),
        [zone],
        [make.term(ZONE, "In", *rng.sample(_ZONES, 2))],
        [zone, *make.host(rng.choice(names))],
        [{"matchExpressions": both}],
        [make.term(ZONE, "DoesNotExist")],
    )
    return rng.choices(choices, (6, 6, 3, 3, 2, 1, 1))[0]


def _free_volume(rng, number, names):
    return make.volume(
        f"free{number}",
        str(rng.choice((1, 2, 4, 8, 8)) * 2**30 + number),
        rng.choice(("local", "local", "local", "mixed")),
        terms=_terms(rng, names) or (make.host(rng.choice(names)) if rng.random() < 0.8 else None),
        metadata={"labels": {"speed": rng.choice(("fast", "slow"))}},
        phase=rng.choices(("Available", "Pending", "Released"), (18, 1, 1))[0],
        accessModes=rng.choices((_MODES[:1], _MODES[:2], _MODES[1:2], _MODES[2:]), (6, 5, 1, 1))[0],
        **_rare_traits(rng),
    )


def _rare_traits(rng):
    traits = {"volumeMode": "Block", "volumeAttributesClassName": "gold"}
    return {key: value for key, value in traits.items() if rng.random() < 0.06}


def _inline_disk(rng):
    disk, read_only = rng.choice(("d1", "d2")), rng.random() < 0.6
    monitors, pool = rng.sample(("m1", "m2", "m3"), rng.randint(1, 2)), rng.choice(("rbd", "rbd", "other"))
    sources = [build(disk, read_only) for build in (make.gce, make.ebs, make.iscsi)]
    return rng.choice([*sources, make.rbd(disk, read_only, monitors, pool=pool)])


def _shareable(storage, pod):
    """Claims that a second pod may name without meeting one of the documented differences."""
    for each in storage:
        metadata, spec = each["metadata"], each.get("spec", {})
        if (
            each["kind"] == "PersistentVolumeClaim"
            and metadata["namespace"] == pod["metadata"]["namespace"]
            and "ownerReferences" not in metadata
            and (spec["storageClassName"] != "mixed" or "volumeName" in spec)
            and not ("ReadWriteOncePod" in spec["accessModes"] and pod["spec"].get("nodeName"))
        ):
            yield metadata["name"]


def _bound(rng, name, namespace, names, node):
    labels = {
        key: "__".join(rng.sample(values, rng.randint(1, 2)))
        for key, values, chance in (
            (ZONE, _ZONES, 0.15),
            (_OLD_ZONE, _ZONES, 0.1),
            (_REGION, ("r1", "r2"), 0.04),
        )
        if rng.random() < chance
    }
    sources = (make.csi(name), make.csi(name, _UNLIMITED), make.ebs(name), {"hostPath": {"path": "/data"}})
    source = rng.choices(sources, (8, 2, 2, 1))[0]
    terms = _terms(rng, names) if rng.random() < 0.6 else None
    mode = rng.choices(_MODES, (3, 2, 2))[0]
    yield from make.bound(
        name, "eager", namespace=namespace, mode=mode, labels=labels, terms=terms, source=source
    )
    if rng.random() < 0.3:
        yield make.attachment(f"pv-{name}", node or rng.choice(names))


def _waiting(rng, name, namespace, names, node):
    of = rng.choices(("local", "zonal", "mixed", "tracked", "in-tree"), (7, 2, 3, 4, 1))[0]
    spec = {"accessModes": rng.choices(_MODES, (12, 2, 1)), **_rare_traits(rng)}
    if rng.random() < 0.15:
        spec["selector"] = {"matchLabels": {"speed": rng.choice(("fast", "slow"))}}
    metadata = make.selected(node or rng.choice(names)) if rng.random() < 0.1 else None
    yield make.claim(name, _size(rng), of, namespace=namespace, metadata=metadata, **spec)
    if rng.random() < 0.12:
        reference = make.reference(name, namespace, **({"uid": "earlier"} if rng.random() < 0.3 else {}))
        yield make.volume(f"pv-{name}", _size(rng), of, terms=_terms(rng, names), claimRef=reference)


def _broken(rng, name, namespace, names, node):
    without_volume = make.bound(name, "zonal", namespace=namespace)[0]
    return rng.choice(
        (
            [],
            [without_volume],
            [without_volume | {"status": {"phase": "Lost"}}],
            [make.claim(name, of=rng.choice(("eager", "unknown", "")), namespace=namespace)],
            [make.claim(name, namespace=namespace, volumeName="free0")],
        )
    )
