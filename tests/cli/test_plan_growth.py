"""`plan` with more nodes."""

import random
from collections import Counter
from statistics import mean

import pytest

from scheduler.analysis.plan.growth.trying import Trials
from tests.support import node_mix, storage
from tests.support.objects import HOSTNAME, ZONE, node, pod, policy
from tests.support.workloads import (
    claim_template,
    gang,
    limit_range,
    peers,
    quota,
    running,
    spread,
    workload,
)


def web(replicas, cpu=1, **fields):
    return workload("Deployment", "web", pod("", cpu, **fields), replicas=replicas)


def six_disks(*, waits):
    claims = [claim_template("d", storageClassName="disk")]
    return [
        storage.csi_node("a", {storage.DRIVER: 2}),
        storage.storage_class("disk", storage.DRIVER, waits=waits),
        workload("StatefulSet", "db", replicas=6, volumeClaimTemplates=claims),
    ]


# With one node of 4 CPUs: how many more, and which pods wait even so.
ADDITIONS = {
    "none": ([web(4)], 0, []),
    "one": ([web(5)], 1, []),
    "many": ([web(101)], 25, []),
    "by whole pods, not by sums": ([web(4, 3)], 3, []),
    "one for each pod that shuns its peers": ([web(6, affinity=peers("podAntiAffinity", "web"))], 5, []),
    "a new DaemonSet comes first on a new node": (
        [web(4, 2), workload("DaemonSet", "d", pod("", 1))],
        2,
        ["d-a"],
    ),
    "a DaemonSet known only by its pod": ([running("d-x", 2, "a", "DaemonSet/d"), web(8)], 3, []),
    "a static pod": ([running("proxy-a", 2, "a", "Node/a"), web(8)], 3, []),
    "a gang, which no fewer would help": ([web(10, 4, labels=gang("g", 10))], 9, []),
    "a node's limit on disks": (six_disks(waits=True), 2, []),
    "the same where disks do not wait for their pods": (six_disks(waits=False), 2, []),
    "workloads that all want one host port": (
        [pod(f"p{n}", f"{n + 1}m", ports=[{"containerPort": 80, "hostPort": 80}]) for n in range(9)],
        8,
        [],
    ),
    "the policy's reserve": ([policy(nodePools=[{"name": "all", "reserved": {"cpu": 2}}]), web(8)], 3, []),
    "for others, so that a pod gets the one node that it can use": (
        [web(2, 2), pod("fixed", 2, nodeSelector={HOSTNAME: "a"})],
        1,
        [],
    ),
    "for pods that spread to every node, and for those that then fit beside none": (
        [web(4, 2, **spread("web", HOSTNAME)), workload("Job", "big", pod("", 3), parallelism=2)],
        5,
        [],
    ),
    "none for pods past a quota": ([quota({"cpu": 6}), web(7)], 1, ["web-6"]),
    "none for pods past a budget": (
        [policy(budgets=[{"name": "all", "requests": {"cpu": 8}}]), web(40)],
        1,
        [f"web-{n}" for n in range(8, 40)],
    ),
    "none would help": ([pod("huge", 5)], 0, ["huge"]),
    "some would help": ([pod("huge", 5), web(8)], 1, ["huge"]),
}


@pytest.mark.parametrize("objects, count, waiting", ADDITIONS.values(), ids=ADDITIONS)
def test_how_many_more_nodes(plan, objects, count, waiting):
    planned = plan([node("a"), *objects], "--add-nodes-like", "a")
    assert (planned.added, planned.waiting) == (count, waiting)


def test_a_new_nodes_daemon_takes_what_a_limit_range_gives_it(plan, cluster):
    cluster.create_all(
        [node("a"), limit_range({"defaultRequest": {"cpu": "1"}}), workload("DaemonSet", "logs", pod(""))]
    )
    cluster.create_all([pod("busy", 4, node="a"), *(pod(f"p{i}", 2) for i in range(2))])
    assert plan("--from-cluster", "--kubeconfig", cluster.kubeconfig, "--add-nodes-like", "a").added == 2


def test_a_copy_keeps_a_nodes_own_taints_but_not_its_state(plan):
    taints = [{"key": key, "effect": "NoSchedule"} for key in ("gpu", "node.kubernetes.io/disk-pressure")]
    objects = [node("a", unschedulable=True, taints=taints), pod("p", tolerations=taints[:1]), pod("q")]
    assert plan(objects, "--add-nodes-like", "a").nodes == {"p": "a-new-1", "q": None}


def test_replacing_a_node_with_smaller_ones(cli):
    objects = [node("old", 16), node("small", 4), *(running(f"p{index}", 2, "old") for index in range(7))]
    result = cli("plan", objects, "--drain", "old", "--add-nodes-like", "small")
    assert result.stdout.endswith("Add 3 nodes like small.\nAll 7 pods fit.\n")


OWN = "topology.example.com/machine"


def test_a_volume_that_a_drivers_label_ties_to_a_node_stays_there(plan):
    objects = [
        node("old", labels={OWN: "m-17", "disk": "ssd"}),
        *storage.bound("data", terms=[storage.term(OWN, "In", "m-17")]),
        running("db", 1, "old", volumes=[{"name": "d", **storage.mount("data")}]),
        running("web", 1, "old", nodeSelector={"disk": "ssd"}),
    ]
    assert plan(objects, "--drain", "old", "--add-nodes-like", "old").nodes == {
        "db": None,
        "web": "old-new-1",
    }


def test_a_zones_only_node_gives_its_zone_to_a_copy(plan):
    key = "topology.example.com/zone"
    objects = [
        node("old", labels={key: "z"}),
        *storage.bound("data", terms=[storage.term(key, "In", "z")]),
        running("db", 1, "old", volumes=[{"name": "d", **storage.mount("data")}]),
    ]
    assert plan(objects, "--drain", "old", "--add-nodes-like", "old").nodes == {"db": "old-new-1"}


def test_a_new_node_has_its_local_disks_with_nothing_on_them(plan):
    asked = claim_template("d", storageClassName="lvm", resources={"requests": {"storage": "4Gi"}})
    objects = [
        node("a", labels={OWN: "a"}),
        storage.csi_driver(),
        storage.storage_class("lvm", storage.DRIVER),
        storage.capacity("left", "lvm", {OWN: "a"}, "1Gi"),
        *storage.bound("data", "lvm", size="9Gi", terms=[storage.term(OWN, "In", "a")]),
        workload("StatefulSet", "db", replicas=4, volumeClaimTemplates=[asked]),
    ]
    assert sorted(Counter(plan(objects, "--add-nodes-like", "a").nodes.values()).items()) == [
        ("a-new-1", 2),
        ("a-new-2", 2),
    ]


ZONES = [node(name, labels={ZONE: name}) for name in "abc"]
IN_EACH = [f"--add-nodes-like={name}" for name in "abc"]


def test_a_hard_spread_gets_nodes_in_each_zone(plan):
    objects = [*ZONES, web(36, **spread("web"))]
    assert plan(objects, *IN_EACH).types == {"a": 2, "b": 2, "c": 2}
    # One more pod may go to the zone that can grow.
    alone = plan(objects, IN_EACH[0])
    assert (alone.added, len(alone.waiting)) == (1, 23)


def test_only_the_zone_that_is_short_gets_nodes(plan):
    nodes = [node("a", 64, labels={ZONE: "a"}), node("b", 64, labels={ZONE: "b"}), ZONES[2]]
    assert plan([*nodes, web(60, **spread("web"))], *IN_EACH).types == {"c": 4}


def test_no_node_is_added_in_a_lost_zone(cli, plan):
    objects = [*ZONES, web(12)]
    planned = plan(objects, "--lose-zone", "a", IN_EACH[0])
    assert (planned.added, len(planned.waiting)) == (0, 4)
    assert "no node like a can be added, since the zone a is lost" in planned.stderr
    assert "No node can be added." in cli("plan", objects, "--lose-zone", "a", IN_EACH[0]).stdout
    assert plan(objects, "--lose-zone", "a", *IN_EACH[:2]).types == {"b": 1}


def varied(count, seed=0):
    chance = random.Random(seed)
    sizes = [(f"{chance.randint(1, 20)}00m", f"{chance.randint(1, 30)}00Mi") for _ in range(count)]
    return [workload("Deployment", f"app{n}", pod("", *size), replicas=3) for n, size in enumerate(sizes)]


@pytest.mark.parametrize("seed", range(3))
def test_the_count_is_enough_for_a_plain_plan_and_one_fewer_is_not(plan, seed):
    apps = varied(12, seed)
    count = plan([node("a"), *apps], "--add-nodes-like", "a").added
    nodes = [node("a"), *(node(f"a-new-{n:02}") for n in range(count))]
    assert (bool(plan(nodes + apps).waiting), bool(plan(nodes[:-1] + apps).waiting)) == (False, True)


def test_a_large_search_makes_two_plans(plan, monkeypatch):
    counts, plain = [], Trials.plain
    monkeypatch.setattr(Trials, "plain", lambda self, types: counts.append(len(types)) or plain(self, types))
    planned = plan([node("a", 16, "64Gi"), *varied(300)], "--add-nodes-like", "a")
    assert (counts, planned.waiting) == ([0, planned.added], [])
    assert planned.added <= 1.1 * planned.data["addedNodes"]["costAtLeast"]


def priced(name, price, *size, **fields):
    made = node(name, *size, **fields)
    made["metadata"]["annotations"] = {"loadline.dev/price": str(price)}
    return made


SMALL, LARGE = priced("small", 1, 2), priced("large", 3, 8, "32Gi")
TAINT = {"key": "gpu", "effect": "NoSchedule"}
MIXES = {
    "the cheaper by the core, and a small one for the rest": (
        [SMALL, LARGE],
        [web(18)],
        {"large": 2, "small": 1},
    ),
    "with no prices, the fewest": ([node("small", 2), node("large", 8)], [web(16)], {"large": 2}),
    "a pod that only a present node takes goes first": (
        [SMALL],
        [node("a"), web(2, 2), pod("fixed", 1, nodeSelector={HOSTNAME: "a"})],
        {"small": 1},
    ),
    "present nodes first": ([SMALL, LARGE], [node("a", 16), web(18)], {"small": 1}),
    "each node pays for its add-ons": (
        [priced("small", 1, 4), priced("large", 2.2, 8)],
        [web(14), workload("DaemonSet", "d", pod("", 1))],
        {"large": 2},
    ),
    "a type too small for its add-ons": (
        [priced("small", 0.1, 2), LARGE],
        [web(1), workload("DaemonSet", "d", pod("", 3))],
        {"large": 1},
    ),
    "pods that shun each other": (
        [SMALL, LARGE],
        [web(8, affinity=peers("podAntiAffinity", "web"))],
        {"small": 8},
    ),
    "a taint": ([priced("cheap", 0.1, 8, taints=[TAINT]), SMALL], [web(2)], {"small": 1}),
    "a hard spread": (
        [priced(zone, cpu, cpu, labels={ZONE: zone}) for zone, cpu in zip("abc", (2, 4, 8), strict=True)],
        [web(24, **spread("web"))],
        {"a": 4, "b": 2, "c": 1},
    ),
    "a gang whose members shun each other": (
        [SMALL, LARGE],
        [
            pod(
                f"p{n}",
                f"{n + 1}m",
                labels=gang("g", 5) | {"app": "g"},
                affinity=peers("podAntiAffinity", "g"),
            )
            for n in range(5)
        ],
        {"small": 5},
    ),
    "pods that shun each other's zones, on nodes that have none": (
        [SMALL],
        [web(6, "100m", affinity=peers("podAntiAffinity", "web", ZONE))],
        {"small": 1},
    ),
    "a label that only sounds like a node's own": (
        [priced("g", 1, labels={"gpu-node": "yes"})],
        [web(4), workload("DaemonSet", "d", pod("", 1, nodeSelector={"gpu-node": "yes"}))],
        {"g": 2},
    ),
    "pods that need another's zone": (
        [priced("a", 1, labels={ZONE: "a"}), priced("b", 2, labels={ZONE: "b"})],
        [
            node("old", 1, labels={ZONE: "b"}),
            pod("db", 1, node="old", labels={"app": "db"}),
            web(6, affinity=peers("podAffinity", "db", ZONE)),
        ],
        {"b": 2},
    ),
    "or another's node": (
        [SMALL, priced("large", 5, 8)],
        [pod("db", 1, labels={"app": "db"}), web(5, affinity=peers("podAffinity", "db"))],
        {"large": 1},
    ),
    "pods that must be together": (
        [SMALL, LARGE],
        [web(6, affinity=peers("podAffinity", "web", HOSTNAME))],
        {"large": 1},
    ),
}


@pytest.mark.parametrize("types, objects, expected", MIXES.values(), ids=MIXES)
def test_the_cheapest_mix(plan, saved, types, objects, expected):
    planned = plan(objects, "--node-types", saved(types))
    assert (planned.types, planned.waiting) == (expected, [])
    assert planned.data["addedNodes"]["like"] == max(expected, key=expected.get)


def test_pods_that_were_saved_without_their_nodes_get_new_ones(plan, saved):
    pods = [running("p", 2, "gone"), running("q", 2, "gone"), running("d-x", 1, "gone", "DaemonSet/d")]
    planned = plan(pods, "--node-types", saved([SMALL]))
    assert (planned.added, planned.not_counted) == (2, ["DaemonSet/d"])


def test_mixes_are_near_the_optimum_and_their_bounds_below_it(plan, saved):
    ratios = []
    for instance in map(node_mix.instance, range(12)):
        planned = plan(instance.workloads(), "--node-types", saved(instance.node_types()))
        added, optimum = planned.data["addedNodes"], instance.optimum()
        assert not planned.waiting and added["costAtLeast"] <= optimum <= added["cost"]
        assert instance.cost_if_valid(planned.data["pods"]) == added["cost"]
        ratios.append(added["cost"] / optimum)
    assert mean(ratios) <= 1.03


def test_a_mix_that_needs_tight_packing_says_so(plan, saved):
    objects, types = [web(4), pod("whole", 4)], saved([node("m")])
    planned = plan(objects, "--node-types", types)
    assert (planned.added, planned.waiting) == (2, [])
    assert "1 more pod would wait" in planned.caveats
    assert plan(objects[::-1], "--node-types", types).caveats == ""


BAD_TYPES = {
    "a price with a currency": ([priced("a", "$1")], "must be a number"),
    "no number": ([priced("a", "NaN")], "must be a number"),
    "free": ([priced("a", 0)], "must be a number"),
    "a price for some": ([SMALL, node("a")], "the node a has no annotation loadline.dev/price"),
    "prices far apart": ([priced("a", "0.001"), priced("b", 10**9)], "1,000,000 times the lowest"),
    "not a node": ([SMALL, web(1)], "holds a Deployment"),
    "nothing": ([], "holds no object"),
}


@pytest.mark.parametrize("types, message", BAD_TYPES.values(), ids=BAD_TYPES)
def test_bad_node_types_are_refused(cli, saved, types, message):
    result = cli("plan", [web(1)], "--node-types", saved(types))
    assert (result.exit_code, message in result.stderr) == (2, True)
