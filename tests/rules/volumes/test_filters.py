"""Where one pod may run, given its volumes."""

import pytest

from scheduler.extender.profile import as_extender
from tests.support.engine import World
from tests.support.objects import HOSTNAME, ZONE, node
from tests.support.storage import (
    DRIVER,
    EPHEMERAL,
    attachment,
    bound,
    capacity,
    claim,
    csi,
    csi_driver,
    csi_node,
    ebs,
    gce,
    host,
    iscsi,
    owned_by,
    rbd,
    reference,
    selected,
    storage_class,
    term,
    user,
    volume,
)

OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
SCENE = [
    node("a", labels={ZONE: "east"}),
    node("b", labels={ZONE: "west"}),
    node("c"),
    storage_class("local"),
    storage_class("made", DRIVER),
    storage_class("eager", DRIVER, waits=False),
]
ON_A, ON_B = host("a"), host("b")
EAST_ONLY = storage_class("made", DRIVER, topologies=[{ZONE: ["east"]}])
DELETED = {"deletionTimestamp": "2020-01-01T00:00:00Z"}
OWNED = owned_by("p", "uid-p")
FAST = {"matchLabels": {"speed": "fast"}}
ONE_ON_A = [csi_node("a", {DRIVER: 1}), *bound("x"), *bound("old")]
TRACKED = [csi_driver(), claim("x", "5Gi", "made")]

DISK = "node(s) had no available disk"
IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)
LIMIT = "node(s) exceed max volume count"
AFFINITY = "node(s) didn't match PersistentVolume's node affinity"
UNMET = "node(s) didn't find available persistent volumes to bind"
SPACE = "node(s) did not have enough free storage"
MISSING = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
OUT_OF_ZONE = "node(s) had no available volume zone"


def on_a(*sources, **options):
    return user("other", *sources, node="a", **options)


def both_on_a(**options):
    """A claim and a free volume on node a, which is changed by the options."""
    return [claim("x"), volume("v", terms=ON_A, **options)]


# The objects, the pod's volumes, and the nodes that are refused for each reason.
RESTRICTIONS = {
    "a GCE disk has one writer": ([on_a(gce("d", True))], [gce("d")], {DISK: "a"}),
    "or no reader beside it": ([on_a(gce("d"))], [gce("d", True)], {DISK: "a"}),
    "readers share it": ([on_a(gce("d", True))], [gce("d", True)], {}),
    "another disk": ([on_a(gce("e"), iscsi("d"))], [gce("d")], {}),
    "readers do not share EBS": ([on_a(ebs("d", True))], [ebs("d", True)], {DISK: "a"}),
    "iSCSI": ([on_a(iscsi("d"))], [iscsi("d")], {DISK: "a"}),
    "RBD with a monitor in common": ([on_a(rbd("d", monitors="12"))], [rbd("d", monitors="23")], {DISK: "a"}),
    "RBD in another Ceph cluster": ([on_a(rbd("d", monitors="1"))], [rbd("d", monitors="2")], {}),
    "RBD in another pool": ([on_a(rbd("d", pool="other"))], [rbd("d")], {}),
    "ReadWriteOncePod in use": ([*bound("x", mode="ReadWriteOncePod"), on_a("x")], ["x"], {IN_USE: "abc"}),
    "ReadWriteOncePod in use on a deleted node": (
        [*bound("x", mode="ReadWriteOncePod"), user("stranded", "x", node="deleted")],
        ["x"],
        {IN_USE: "abc"},
    ),
    "ReadWriteOncePod of a finished pod": (
        [*bound("x", mode="ReadWriteOncePod"), on_a("x", status={"phase": "Succeeded"})],
        ["x"],
        {},
    ),
    "ReadWriteOncePod and a namesake elsewhere": (
        [*bound("x", mode="ReadWriteOncePod"), on_a("x", namespace="other")],
        ["x"],
        {},
    ),
    "ReadWriteOnce is not checked": ([*bound("x"), on_a("x")], ["x"], {}),
}
LIMITS = {
    "the last attachment": (ONE_ON_A, ["x"], {}),
    "taken by a pod": ([*ONE_ON_A, on_a("old")], ["x"], {LIMIT: "a"}),
    "taken by a pod seen before its claim": ([on_a("old"), *ONE_ON_A], ["x"], {LIMIT: "a"}),
    "taken by a VolumeAttachment": ([attachment("pv-old", "a"), *ONE_ON_A], ["x"], {LIMIT: "a"}),
    "a pod and its attachment count once": (
        [*ONE_ON_A, csi_node("a", {DRIVER: 2}), on_a("old"), attachment("pv-old", "a")],
        ["x"],
        {},
    ),
    "two of the pod's own": (ONE_ON_A, ["x", "old"], {LIMIT: "a"}),
    "one claim mounted twice": (ONE_ON_A, ["x", "x"], {}),
    "two volumes with one handle": ([*ONE_ON_A, *bound("old", source=csi("pv-x"))], ["x", "old"], {}),
    "already there, on a node over its limit": ([*ONE_ON_A, on_a("x", "old")], ["x"], {}),
    "its own leftover attachment counts against it": (
        [*ONE_ON_A, attachment("pv-x", "a")],
        ["x"],
        {LIMIT: "a"},
    ),
    "another driver's volume": ([*ONE_ON_A, *bound("old", source=csi("h", "other")), on_a("old")], ["x"], {}),
    "a placed pod that does not own its ephemeral claim fails nobody": (
        [*ONE_ON_A, csi_node("a", {DRIVER: 2}), *bound("other-v0"), on_a(EPHEMERAL)],
        ["x"],
        {},
    ),
    "a limit of zero, and no limit": (
        [csi_node("a", {DRIVER: 0}), csi_node("b", {DRIVER: None}), *bound("x")],
        ["x"],
        {LIMIT: "a"},
    ),
    "a claim yet to be provisioned": ([*ONE_ON_A, claim("new", of="made"), on_a("new")], ["x"], {LIMIT: "a"}),
    "in-tree volumes count for their CSI driver": (
        [
            csi_node("a", {"ebs.csi.aws.com": 2}),
            storage_class("gp2", "kubernetes.io/aws-ebs"),
            claim("x", of="gp2"),
            *bound("old", source=ebs("aws://east/vol-1")),
            on_a("old", ebs("vol-2")),
        ],
        ["x"],
        {LIMIT: "a"},
    ),
}
BOUND = {
    "no affinity": (bound("x"), ["x"], {}),
    "affinity": (bound("x", terms=ON_A), ["x"], {AFFINITY: "bc"}),
    "either term": (bound("x", terms=[*ON_A, term(ZONE, "In", "west")]), ["x"], {AFFINITY: "c"}),
    "an operator from a newer Kubernetes": (bound("x", terms=[term(ZONE, "Near")]), ["x"], {AFFINITY: "abc"}),
    "affinity by node name, which kube-scheduler ignores": (
        bound("x", terms=[{"matchFields": term("metadata.name", "In", "b")["matchExpressions"]}]),
        ["x"],
        {AFFINITY: "ac"},
    ),
    "an in-tree volume goes by its driver's zone label where it is migrated": (
        [
            node("a", labels={"topology.ebs.csi.aws.com/zone": "east"}),
            node("b", labels={OLD_ZONE: "east"}),
            node("c", labels={OLD_ZONE: "east"}),
            *(csi_node(name, {}, "kubernetes.io/aws-ebs") for name in "ab"),
            *bound("x", source=ebs("vol-1"), terms=[term(OLD_ZONE, "In", "east")]),
        ],
        ["x"],
        {AFFINITY: "b"},
    ),
    "two volumes apart": ([*bound("x", terms=ON_A), *bound("y", terms=ON_B)], ["x", "y"], {AFFINITY: "abc"}),
    "ephemeral": (bound("p-v0", metadata=OWNED, terms=ON_B), [EPHEMERAL], {AFFINITY: "ac"}),
    "ephemeral, with its volume gone": (bound("p-v0", metadata=OWNED)[:1], [EPHEMERAL], {MISSING: "abc"}),
    "a zone label spares a node with no zone": (bound("x", labels={ZONE: "east"}), ["x"], {OUT_OF_ZONE: "b"}),
    "two zones": (bound("x", labels={ZONE: "east__west"}), ["x"], {}),
    "the old zone label": (bound("x", labels={OLD_ZONE: "west"}), ["x"], {OUT_OF_ZONE: "a"}),
    "a node's old label does not answer for the new": (
        [node("c", labels={OLD_ZONE: "east"}), *bound("x", labels={ZONE: "east"})],
        ["x"],
        {OUT_OF_ZONE: "bc"},
    ),
    "a malformed list of zones is ignored": (bound("x", labels={ZONE: "east____x"}), ["x"], {}),
}
STATIC = {
    "a free volume": (both_on_a(), ["x"], {UNMET: "bc"}),
    "with no phase, as in a file": (both_on_a(phase=""), ["x"], {UNMET: "bc"}),
    "a byte too small": (both_on_a(size=str(2**30 - 1)), ["x"], {UNMET: "abc"}),
    "of another class": (both_on_a(of="made"), ["x"], {UNMET: "abc"}),
    "released": (both_on_a(phase="Released"), ["x"], {UNMET: "abc"}),
    "being deleted": (both_on_a(metadata=DELETED), ["x"], {UNMET: "abc"}),
    "of another access mode": (both_on_a(accessModes=["ReadOnlyMany"]), ["x"], {UNMET: "abc"}),
    "a block device": (both_on_a(volumeMode="Block"), ["x"], {UNMET: "abc"}),
    "with other attributes": (both_on_a(volumeAttributesClassName="gold"), ["x"], {UNMET: "abc"}),
    "kept for another claim": (both_on_a(claimRef=reference("y")), ["x"], {UNMET: "abc"}),
    "kept for an earlier namesake": (both_on_a(claimRef=reference("x", uid="old")), ["x"], {UNMET: "abc"}),
    "one kept for the claim shuts out the rest": (
        [*both_on_a(claimRef=reference("x"), phase="Pending"), volume("w")],
        ["x"],
        {UNMET: "bc"},
    ),
    "the old class annotation wins": (
        both_on_a(of="made", metadata={"annotations": {"volume.beta.kubernetes.io/storage-class": "local"}}),
        ["x"],
        {UNMET: "bc"},
    ),
    "a selector": (
        [
            claim("x", selector=FAST),
            volume("v"),
            volume("w", terms=ON_B, metadata={"labels": {"speed": "fast"}}),
        ],
        ["x"],
        {UNMET: "ac"},
    ),
    "two claims need two volumes": (
        [claim("x"), claim("y"), volume("v"), volume("w", terms=ON_B)],
        ["x", "y"],
        {UNMET: "ac"},
    ),
    "one claim mounted twice needs one": (both_on_a(), ["x", "x"], {UNMET: "bc"}),
    "the smaller claim leaves the larger volume": (
        [claim("x", "5Gi"), claim("y"), volume("v", "5Gi"), volume("w", "2Gi")],
        ["x", "y"],
        {},
    ),
    "a claim with no selector leaves the selected volume": (
        [
            claim("x"),
            claim("y", selector=FAST),
            volume("v", metadata={"labels": {"speed": "fast"}}),
            volume("w"),
        ],
        ["x", "y"],
        {},
    ),
    "an unreadable size fits nothing": ([claim("x", "9" * 200), volume("v", "8Ei")], ["x"], {UNMET: "abc"}),
    "both reasons are given": (
        [*both_on_a(), *bound("y", terms=ON_B)],
        ["x", "y"],
        {AFFINITY: "ac", UNMET: "bc"},
    ),
}
PROVISIONED = {
    "anywhere": ([claim("x", of="made")], ["x"], {}),
    "allowed topologies": ([EAST_ONLY, claim("x", of="made")], ["x"], {UNMET: "bc"}),
    "or where a volume is free": (
        [EAST_ONLY, claim("x", of="made"), volume("v", of="made", terms=ON_B)],
        ["x"],
        {UNMET: "c"},
    ),
    "a selected node pins it": ([claim("x", of="made", metadata=selected("b"))], ["x"], {UNMET: "ac"}),
    "to a node that is gone": ([claim("x", of="made", metadata=selected("z"))], ["x"], {UNMET: "abc"}),
    "no capacity is published": (TRACKED, ["x"], {SPACE: "abc"}),
    "the driver publishes none": ([*TRACKED, csi_driver(storage_capacity=False)], ["x"], {}),
    "capacity by node": (
        [
            *TRACKED,
            capacity("k", "made", {HOSTNAME: "a"}, "5Gi"),
            capacity("l", "made", {HOSTNAME: "b"}, "4Gi"),
        ],
        ["x"],
        {SPACE: "bc"},
    ),
    "an empty topology is everywhere": ([*TRACKED, capacity("k", "made", {}, "5Gi")], ["x"], {}),
    "an absent one nowhere": ([*TRACKED, capacity("k", "made", None, "5Gi")], ["x"], {SPACE: "abc"}),
    "another class's capacity": ([*TRACKED, capacity("k", "eager", {}, "5Gi")], ["x"], {SPACE: "abc"}),
    "the largest volume wins over the total": (
        [*TRACKED, capacity("k", "made", {}, "1Ti", maximumVolumeSize="4Gi")],
        ["x"],
        {SPACE: "abc"},
    ),
    "claims add up": (
        [*TRACKED, claim("y", "5Gi", "made"), capacity("k", "made", {}, "5Gi")],
        ["x", "y"],
        {SPACE: "abc"},
    ),
    "topology is judged before space": ([*TRACKED, EAST_ONLY], ["x"], {SPACE: "a", UNMET: "bc"}),
}
GROUPS = {"shared": RESTRICTIONS, "limit": LIMITS, "bound": BOUND, "static": STATIC, "made": PROVISIONED}
CASES = {f"{group}: {name}": case for group, cases in GROUPS.items() for name, case in cases.items()}

IMMEDIATE = "pod has unbound immediate PersistentVolumeClaims"
REJECTIONS = {
    "no claim": ([], ["x"], 'persistentvolumeclaim "x" not found'),
    "a namesake elsewhere": (bound("x", namespace="other"), ["x"], 'persistentvolumeclaim "x" not found'),
    "no ephemeral claim yet": (
        [],
        [EPHEMERAL],
        'waiting for ephemeral volume controller to create the persistentvolumeclaim "p-v0"',
    ),
    "a missing claim is named first": ([], [EPHEMERAL, "x"], 'persistentvolumeclaim "x" not found'),
    "an earlier pod's ephemeral claim": (
        bound("p-v0", metadata=owned_by("p", "earlier")),
        [EPHEMERAL],
        "PVC default/p-v0 was not created for pod default/p (pod is not owner)",
    ),
    "being deleted": (bound("x", metadata=DELETED), ["x"], 'persistentvolumeclaim "x" is being deleted'),
    "lost": (
        [claim("x", volumeName="v", phase="Lost")],
        ["x"],
        'persistentvolumeclaim "x" bound to non-existent persistentvolume "v"',
    ),
    "no volume": (bound("x")[:1], ["x"], 'persistentvolume "pv-x" not found'),
    "an immediate class": ([claim("x", of="eager"), volume("v", of="eager")], ["x"], IMMEDIATE),
    "an unknown class": ([claim("x", of="unknown")], ["x"], IMMEDIATE),
    "half bound": ([claim("x", volumeName="v"), volume("v")], ["x"], IMMEDIATE),
}


def _pod(sources):
    return user("p", *sources, metadata={"uid": "uid-p"})


@pytest.mark.parametrize(("objects", "sources", "refused"), CASES.values(), ids=CASES)
def test_refused_nodes(objects, sources, refused):
    world = World(*SCENE, *objects)
    evaluation, found = world.evaluate(_pod(sources)), {}
    for name in "abc":
        for each in evaluation.reasons(world.cluster.nodes.slot_of(name)):
            found[each.reason] = found.get(each.reason, "") + name
            assert each.detail
    assert found == refused
    assert evaluation.histogram() == {reason: len(names) for reason, names in refused.items()}
    assert world.feasible(_pod(sources), as_extender(world.engine.profile)) == set("abc")


@pytest.mark.parametrize(("objects", "sources", "reason"), REJECTIONS.values(), ids=REJECTIONS)
def test_rejections_of_the_whole_pod(objects, sources, reason):
    world = World(*SCENE, *objects, _pod(sources))
    assert world.run() == {}
    assert world.waits["p"].reason == "Unschedulable"
    assert world.waits["p"].message.startswith(f"0/3 nodes are available: {reason}.")
    assert world.feasible(_pod(sources), as_extender(world.engine.profile)) == set("abc")
