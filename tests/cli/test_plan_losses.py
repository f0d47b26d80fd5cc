"""`plan` with fewer nodes."""

import random

import pytest

from tests.support import storage
from tests.support.objects import ZONE, node, pod
from tests.support.workloads import claim_template, gang, named, quota, running, spread, stored, workload

NODES = [node("a", labels={ZONE: "z1"}), node("b", labels={ZONE: "z1"}), node("c", labels={ZONE: "z2"})]
SPREAD = {"labels": {"app": "web"}, **spread("web")}
FULL_B = running("full", 4, "b")
DRAIN_A = ["--drain", "a"]
LOSSES = {
    "pods move where there is room": ([running("p", 3, "a"), FULL_B], DRAIN_A, {"p": "c"}),
    "or find none": ([running("p", 3, "a"), FULL_B, running("q", 2, "c")], DRAIN_A, {"p": None}),
    "two nodes": (
        [running("p", 3, "a"), running("q", 3, "b")],
        [*DRAIN_A, "--drain", "b"],
        {"p": "c", "q": None},
    ),
    "what belongs to the node, or has ended, stays": (
        [
            running("agent", 1, "a", "DaemonSet/agent"),
            running("static", 1, "a", "Node/a"),
            running("done", 1, "a", status={"phase": "Succeeded"}),
        ],
        DRAIN_A,
        {},
    ),
    "tolerating everything is no way back": (
        [running("p", 1, "a", tolerations=[{"operator": "Exists"}]), FULL_B, running("q", 4, "c")],
        DRAIN_A,
        {"p": None},
    ),
    "moved pods go before new ones": (
        [pod("new", 3), running("p", 3, "a"), FULL_B],
        DRAIN_A,
        {"p": "c", "new": None},
    ),
    "a new DaemonSet skips the node": ([workload("DaemonSet", "d")], DRAIN_A, {"d-b": "b", "d-c": "c"}),
    "a zone": ([running("p", 2, "a"), running("q", 2, "b")], ["--lose-zone", "z1"], {"p": "c", "q": "c"}),
    "a hard spread still counts the dead zone": (
        [running("p", 1, "a", **SPREAD), running("q", 1, "c", **SPREAD)],
        ["--lose-zone", "z2"],
        {"q": None},
    ),
    "saved pods that wait already play no part": ([stored(pod("p", 9)), stored(pod("q", 9))], DRAIN_A, {}),
    "unless they are asked about": ([stored(pod("p", 9))], [*DRAIN_A, "--pending"], {"p": None}),
    "a full quota lets a pod be made again": (
        [running("p", 3, "a"), FULL_B, quota({"cpu": 7})],
        DRAIN_A,
        {"p": "c"},
    ),
    "one that was lowered does not": (
        [running("p", 3, "a"), FULL_B, quota({"cpu": 6})],
        DRAIN_A,
        {"p": None},
    ),
    "a new DaemonSet skips a lost zone": ([workload("DaemonSet", "d")], ["--lose-zone", "z1"], {"d-c": "c"}),
    "a gang's member needs only its own place": (
        [running("p", 3, "a", labels=gang("g", 2)), running("q", 3, "b", labels=gang("g", 2))],
        DRAIN_A,
        {"p": "c"},
    ),
}


@pytest.mark.parametrize("objects, flags, expected", LOSSES.values(), ids=LOSSES)
def test_losing_nodes(plan, objects, flags, expected):
    assert plan(NODES + objects, *flags).nodes == expected


def test_a_drain_warns_of_what_would_stop_it(plan):
    budget = named(
        "policy/v1", "PodDisruptionBudget", "web", spec={"selector": {"matchLabels": {"app": "web"}}}
    )
    objects = [*NODES, running("p", 1, "a", None, labels={"app": "web"})]

    def warnings(budget):
        planned = plan([*objects, budget], *DRAIN_A)
        assert planned.pods["p"]["movedFrom"] == "a"
        assert "no controller would create default/p again" in planned.stderr
        return planned.stderr

    blocked = "PodDisruptionBudget default/web allows no disruption"
    assert blocked in warnings(stored(budget) | {"status": {"disruptionsAllowed": 0}})
    assert blocked not in warnings(stored(budget) | {"status": {"disruptionsAllowed": 1}})
    for least, is_blocked in ((1, True), (0, False)):
        assert (blocked in warnings(budget | {"spec": {"selector": {}, "minAvailable": least}})) == is_blocked


DUMP = [
    node("a"),
    node("b"),
    running("web-5d-x", 1, "a", "ReplicaSet/web-5d"),
    running("web-5d-y", 1, "b", "ReplicaSet/web-5d"),
    stored(workload("ReplicaSet", "web-5d", pod("", 1), replicas=2), "Deployment/web"),
    stored(workload("Deployment", "web", pod("", 1), replicas=2)),
]


def test_the_output_of_kubectl_get_all_is_the_cluster_as_it_runs(cli, plan):
    assert plan(DUMP, *DRAIN_A).nodes == {"web-5d-x": "b"}
    assert plan(DUMP, "--add-nodes-like", "a").nodes == {}
    assert "is already bound to node b" in cli("explain", "web-5d-y", DUMP).stdout
    assert "first of 2 pods" in cli("explain", "deployment/web", DUMP).stdout


def test_a_workload_saved_apart_from_its_pods_replaces_them_in_a_drain(plan):
    assert plan(DUMP[:-1], DUMP[-1:], *DRAIN_A).nodes == {"web-0": "b", "web-1": "b"}


ZONES = [node(name, labels={ZONE: name}) for name in "abc"]
DISKS = storage.storage_class("disk", storage.DRIVER)


def database(**claim):
    template = claim_template("data", storageClassName="disk", **claim)
    member = pod("", 1, **spread("db", whenUnsatisfiable="ScheduleAnyway"))
    return workload("StatefulSet", "db", member, replicas=3, volumeClaimTemplates=[template])


def drivers(*keys):
    found = [storage.csi_node(name, {storage.DRIVER: None}) for name in "abc"]
    for each in found:
        each["spec"]["drivers"][0]["topologyKeys"] = keys
    return found


# Whether the pod in the lost zone is stuck.
VOLUMES = {
    "a disk stays in its zone": ([DISKS, database()], True),
    "by its driver's word": ([DISKS, database(accessModes=["ReadWriteMany"]), *drivers(ZONE)], True),
    "by its class's": (
        [storage.storage_class("disk", storage.DRIVER, topologies=[{ZONE: "abc"}]), database(), *drivers()],
        True,
    ),
    "a driver with no topology": ([DISKS, database(), *drivers()], False),
    "a driver whose topology is not given": (
        [DISKS, database(), storage.csi_node("a", {storage.DRIVER: 9})],
        True,
    ),
    "a shared volume": ([DISKS, database(accessModes=["ReadWriteMany"])], False),
    "an unknown class": ([database()], True),
    "a free volume that the pod took": (
        [
            storage.storage_class("disk"),
            *(
                storage.volume(f"{name}{n}", of="disk", terms=storage.host(name))
                for name in "abc"
                for n in "12"
            ),
            database(),
        ],
        True,
    ),
}


@pytest.mark.parametrize("objects, is_stuck", VOLUMES.values(), ids=VOLUMES)
def test_a_loss_comes_after_the_placing(plan, objects, is_stuck):
    planned = plan(ZONES + objects, "--lose-zone", "a")
    [moved] = [each for each in planned.pods.values() if each["movedFrom"]]
    assert (moved["movedFrom"], moved["workload"]) == ("a", "StatefulSet/db")
    assert planned.waiting == [moved["name"]] * is_stuck
    assert list(planned.pods) == ["db-0", "db-1", "db-2"]
    assert plan(ZONES + objects, "--lose-any", "zone").losses["a"] == [f"default/{moved['name']}"] * is_stuck


def test_a_local_disk_is_taken_to_stay_on_its_node(plan):
    objects = [node("a"), node("b"), storage.storage_class("disk", "rancher.io/local-path"), database()]
    planned = plan(objects, "--lose-any", "node")
    assert sum(map(len, planned.losses.values())) == 3
    assert "No CSINode or StorageClass says where 3 new volumes would stay" in planned.caveats


@pytest.mark.parametrize("nodes", [2, 5])
def test_a_lost_pod_gives_its_quota_to_the_one_that_replaces_it(plan, nodes):
    objects = [*(node(f"n{n}") for n in range(nodes)), running("p", 1, "n0")]
    for pods, unplaced in ((1, []), (0, ["default/p"])):
        assert plan([*objects, quota({"pods": pods})], "--lose-any", "node").losses["n0"] == unplaced


def test_any_loss_warns_of_a_pod_with_no_controller(plan):
    assert (
        "would create default/p again"
        in plan([*NODES, running("p", 1, "a", None)], "--lose-any", "node").stderr
    )


def test_each_loss_starts_from_the_state_after_the_plan(cli, plan):
    objects = [*NODES, node("d", 2), node("e", 1), running("p", 3, "a"), FULL_B, pod("new", 3)]
    planned = plan(objects, "--lose-any", "node")
    assert planned.nodes == {"new": "c"}
    assert planned.losses == {
        "a": ["default/p"],
        "b": ["default/full"],
        "c": ["default/new"],
        "d": [],
        "e": [],
    }
    assert "3 of 5 nodes cannot be lost." in cli("plan", objects, "--lose-any", "node").stdout
    assert "2 nodes without the label" in plan(objects, "--lose-any", "zone").caveats


@pytest.mark.parametrize("seed", range(4))
def test_losing_any_zone_agrees_with_losing_each(plan, seed):
    """Pods of one size, so that a tie changes nothing. More than four zones take another path than fewer."""
    chance, zones = random.Random(seed), "abcdef"[: 3 + seed]
    nodes = [node(f"{zone}{n}", chance.choice([2, 4]), labels={ZONE: zone}) for zone in zones for n in "12"]
    cores = sum(int(each["status"]["allocatable"]["cpu"]) for each in nodes)
    objects = [*nodes, workload("Deployment", "web", pod("", 1), replicas=cores - 5)]
    each = {zone: len(plan(objects, "--lose-zone", zone).waiting) for zone in zones}
    assert any(each.values())
    assert {zone: len(pods) for zone, pods in plan(objects, "--lose-any", "zone").losses.items()} == each


def test_what_is_free_afterwards(plan):
    objects = [
        *NODES,
        node("off", unschedulable=True),
        running("p", 1, "a"),
        running("over", 5, "b"),
        pod("q", 2, "1Gi"),
    ]
    assert plan(objects, *DRAIN_A).data["free"] == {"cpu": 1000, "memory": 15 * 2**30, "pods": 217}
