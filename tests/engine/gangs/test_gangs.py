import itertools

import pytest

from scheduler.cache.gangs import GROUP_LABEL, MINIMUM_LABEL, NAME_LABEL
from scheduler.engine.engine import DecisionError
from scheduler.engine.eviction.search import Search
from scheduler.engine.gangs.reservation import RESERVATION_SECONDS
from scheduler.engine.placement.evaluation import Evaluation
from tests.support.engine import World
from tests.support.objects import ZONE, node, pod, policy
from tests.support.storage import bound, named_volumes


def member(name, minimum, cpu="1", gang="job", **fields):
    return pod(name, cpu, labels={NAME_LABEL: gang, MINIMUM_LABEL: str(minimum)}, **fields)


def members(count, cpu="1", gang="job", **fields):
    return [member(f"{gang}-{index}", count, cpu, gang, **fields) for index in range(count)]


def group(minimum):
    metadata = {"name": "job", "namespace": "default"}
    return {"kind": "PodGroup", "metadata": metadata, "spec": {"minMember": minimum}}


@pytest.mark.parametrize("sizes", [(30, 50), (50, 30)])
def test_unequal_members_fit_in_either_order(sizes):
    world = World(node("big", 53), node("small", 31))
    assert world.add(member(f"m{sizes[0]}", 2, sizes[0])).run() == {}
    assert world.add(member(f"m{sizes[1]}", 2, sizes[1])).run() == {"m50": "big", "m30": "small"}


def test_members_start_in_order_of_arrival_after_a_failed_trial():
    world = World(node("n", 4), pod("old", 1, node="n"), *(member(name, 2, 2) for name in "pqr"))
    assert world.run() == {}
    assert set(world.remove("old").run()) == {"p", "q"}


def test_a_gang_that_fits_only_when_packed():
    sizes = [5, 5, 4, 3, 3]
    world = World(node("a", 10), node("b", 10), *(member(f"m{i}", 5, cpu) for i, cpu in enumerate(sizes)))
    assert len(world.run()) == 5


def test_a_small_member_with_one_choice_gets_it():
    world = World(node("ssd", 4, labels={"disk": "ssd"}), node("plain", 4))
    world.add(member("large", 2, 4), member("picky", 2, 1, nodeSelector={"disk": "ssd"}))
    assert world.run() == {"large": "plain", "picky": "ssd"}


def test_members_that_must_share_a_zone_get_the_one_with_room():
    term = {"labelSelector": {"matchLabels": {NAME_LABEL: "job"}}, "topologyKey": ZONE}
    together = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    world = World(
        node("roomy", 5, labels={ZONE: "a"}), *(node(f"b{i}", 2, labels={ZONE: "b"}) for i in range(3))
    )
    assert sorted(world.add(*members(3, 2, affinity=together)).run().values()) == ["b0", "b1", "b2"]


def test_of_two_interleaved_gangs_one_starts_whole_and_the_other_holds_nothing():
    world, placed = World(node("n", 4)), {}
    for pair in zip(members(3, gang="a"), members(3, gang="b"), strict=True):
        for each in pair:
            placed |= world.add(each).run()
    assert sorted(placed) == ["a-0", "a-1", "a-2"]
    assert world.add(pod("lone", "1")).run() == {"lone": "n"}


def repelling(labels):
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": ZONE}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def labelled(each, **labels):
    each["metadata"]["labels"] |= labels
    return each


PORT = [{"containerPort": 1, "hostPort": 80}]
ODD_MEMBERS = {
    "names a missing claim": (member("odd", 2, volumes=named_volumes(["missing"])), {}, []),
    "has a label that a placed pod repels": (
        labelled(member("odd", 2), role="bad"),
        {},
        [pod("placed", node="n", affinity=repelling({"role": "bad"}))],
    ),
    "has a label that a nominated pod repels": (
        labelled(member("odd", 2), role="bad"),
        {},
        [
            pod("victim", node="n", priority=1, ports=PORT),
            pod("nominee", priority=9, ports=PORT, affinity=repelling({"role": "bad"})),
        ],
    ),
    "has a label that the others repel": (
        labelled(member("odd", 2, affinity=repelling({"role": "bad"})), role="bad"),
        {"affinity": repelling({"role": "bad"})},
        [],
    ),
}


@pytest.mark.parametrize(("odd", "fields", "objects"), ODD_MEMBERS.values(), ids=ODD_MEMBERS)
@pytest.mark.parametrize("position", range(3))
def test_the_others_start_when_a_member_of_equal_spec(odd, fields, objects, position):
    arrivals = [member("p", 2, **fields), member("q", 2, **fields)]
    arrivals.insert(position, odd)
    world = World(node("n", labels={ZONE: "z"}), *objects)
    world.run()
    assert world.add(*arrivals).run() == {"p": "n", "q": "n"}


def test_members_are_unlike_if_only_a_sibling_reads_the_label_that_they_differ_in():
    term = {"labelSelector": {"matchLabels": {"role": "x"}}, "topologyKey": "kubernetes.io/hostname"}
    shy = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    for roles in set(itertools.permutations("xxxy")):
        world = World(
            node("a", 5),
            node("b", 6),
            *(labelled(member(f"m{i}", 5, 2), role=role) for i, role in enumerate(roles)),
        )
        assert len(world.add(member("shy", 5, 1, affinity=shy)).run()) == 5, roles


def test_members_that_differ_only_in_labels_that_nothing_reads_are_refused_as_one(monkeypatch):
    evaluations, original = [], Evaluation.__init__
    monkeypatch.setattr(Evaluation, "__init__", lambda *args: evaluations.append(1) or original(*args))
    world = World(node("n", 1), *(labelled(each, index=str(i)) for i, each in enumerate(members(200))))
    assert world.run() == {}
    assert len(evaluations) < 10


def test_nine_places_for_ten():
    world = World(node("n", 9), *members(10))
    assert world.run() == {}
    assert [wait.reason for wait in world.waits.values()] == ["Unschedulable"] * 10
    assert all("9 of its minimum of 10 would" in wait.message for wait in world.waits.values())
    assert world.add(pod("lone", "1")).run() == {"lone": "n"}
    assert len(world.add(node("new", 2)).run()) == 10


def test_members_beyond_the_minimum_go_one_by_one():
    world = World(node("n", 3), *(member(f"m{i}", 2) for i in range(4)))
    assert len(world.run()) == 3
    assert world.waits["m3"].message.startswith("0/1 nodes are available: 1 Insufficient cpu.")


def test_an_incomplete_gang_says_so_and_says_it_again_when_a_member_goes():
    world = World(node("n", 1), *members(3)[:2])
    world.run()
    assert {wait.reason for wait in world.waits.values()} == {"WaitingForGangMembers"}
    world.add(members(3)[2]).run()
    assert {wait.reason for wait in world.waits.values()} == {"Unschedulable"}
    world.remove("job-2").run()
    assert {world.waits[name].reason for name in ("job-0", "job-1")} == {"WaitingForGangMembers"}


def test_a_succeeded_member_counts_and_a_failed_one_does_not():
    phases = {"m0": "Running", "m1": "Succeeded", "m2": "Failed"}
    world = World(
        node("n"), *(member(name, 3, node="n", status={"phase": phase}) for name, phase in phases.items())
    )
    assert world.add(member("again", 3)).run() == {"again": "n"}
    world.add(member("m0", 3, node="n", status={"phase": "Failed"})).remove("again")
    assert world.add(member("alone", 3)).run() == {}


def owned_by(job):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": job, "controller": True}
    return {"ownerReferences": [owner]}


def ended(job, minimum, *phases):
    return [
        member(f"{job}-{index}", minimum, node="n", metadata=owned_by(job), status={"phase": phase})
        for index, phase in enumerate(phases)
    ]


@pytest.mark.parametrize("last", ["Succeeded", "Failed"])
def test_an_earlier_run_under_the_same_name_does_not_count(last):
    world = World(node("n", 2), *ended("monday", 3, "Succeeded", "Succeeded", last))
    for index in range(3):
        assert world.add(member(f"tuesday-{index}", 3, metadata=owned_by("tuesday"))).run() == {}
    assert "2 of its minimum of 3 would" in world.waits["tuesday-0"].message
    assert world.cluster.gangs.by_key["default/job"].outcomes(3) == (0, 0)
    assert len(world.add(node("new", 1)).run()) == 3


@pytest.mark.parametrize(
    "finished",
    [ended("train", 3, *["Succeeded"] * 3), ended("prepare", 3, *["Succeeded"] * 2)],
    ids=["a later completion of one Job", "a later stage of one gang"],
)
def test_succeeded_members_of_the_same_run_count(finished):
    world = World(node("n"), *finished, member("last", 3, metadata=owned_by("train")))
    assert world.run() == {"last": "n"}


def test_a_deleted_member_that_exits_cleanly_does_not_count():
    deleted = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
    world = World(node("n"), member("old", 2, node="n", metadata=deleted, status={"phase": "Succeeded"}))
    assert world.add(member("new", 2)).run() == {}


def test_the_rest_of_a_begun_gang_goes_before_a_higher_priority():
    world = World(node("n", 3), pod("urgent", "2", priority=9, preemptionPolicy="Never"))
    world.add(member("m1", 3), member("m2", 3), member("m0", 3, node="n"))
    assert world.run() == {"m1": "n", "m2": "n"}


def test_the_rest_wait_together_if_they_no_longer_fit():
    world = World(node("n", 2), member("m0", 3, node="n"), member("m1", 3), member("m2", 3))
    assert world.run() == {}
    assert "1 of the 2 more that it needs would" in world.waits["m1"].message


def test_the_rest_go_first_when_room_comes_free():
    early = pod("early", 2, priority=9, preemptionPolicy="Never")
    world = World(node("n", 3), pod("busy", 2, node="n"), early)
    assert world.add(member("m0", 3, node="n"), member("m1", 3), member("m2", 3)).run() == {}
    assert world.remove("busy").run() == {"m1": "n", "m2": "n"}


def test_refused_members_keep_their_room_until_the_last_has_backed_off():
    world = World(node("n", 3), *members(3))
    world.run()
    world.engine.not_bound(world.pod("job-1"), refused=True)
    world.run(0.6)
    world.engine.not_bound(world.pod("job-2"), refused=True)
    assert world.add(pod("lone", "1")).run(0.6) == {}
    assert world.run() == {"job-1": "n", "job-2": "n"}


@pytest.mark.parametrize("priority", [0, 5], ids=["reserved", "nominated"])
def test_a_begun_gang_that_loses_a_waiting_member_gives_up_its_room(priority):
    first, *rest = members(4, priority=priority)
    first["spec"]["nodeName"] = "n"
    world = World(policy(gangReserveAfterSeconds=60), node("n", 4), pod("busy", 3, node="n"), first, *rest)
    world.run()
    world.run(61)
    assert len(world.cluster.holds) == 3
    world.remove("job-3").remove("busy").add(pod("lone", 3))
    assert world.run() | world.run() == {"lone": "n"}


def test_a_refused_member_keeps_its_room_while_it_backs_off():
    world = World(node("n", 2), *members(2))
    world.run()
    world.engine.not_bound(world.pod("job-1"), refused=True)
    assert world.add(pod("lone", "1")).run(0) == {}
    assert world.run() == {"job-1": "n"}


@pytest.mark.parametrize(("size", "victims"), [(2, ["low-a", "low-b"]), (3, [])])
def test_a_gang_preempts_only_if_all_of_it_then_fits(size, victims):
    world = World(node("a", 1), node("b", 1), pod("low-a", "1", node="a"), pod("low-b", "1", node="b"))
    assert world.add(*members(size, priority=5)).run() == {}
    assert sorted(world.evicted) == victims
    if victims:
        assert world.remove("low-a").add(pod("lone", "1")).run() == {}
        assert sorted(world.remove("low-b").run()) == ["job-0", "job-1"]
        assert sorted(world.evicted) == victims


@pytest.mark.parametrize(
    ("mode", "fields", "victims"),
    [
        ("OwnPods", {}, []),
        ("All", {}, ["theirs"]),
        ("All", {"preemptionPolicy": "Never"}, []),
        ("Never", {}, []),
    ],
)
def test_a_gang_preempts_only_whom_it_may(mode, fields, victims):
    world = World(policy(preemption=mode), node("n", 2), pod("theirs", 2, node="n", scheduler="other"))
    world.add(*members(2, priority=5, **fields)).run()
    assert world.evicted == victims


def test_a_large_gang_takes_the_lowest_victims_without_a_search_for_each_member(monkeypatch):
    tried, on = [], Search.on
    monkeypatch.setattr(Search, "on", lambda search, slot: tried.append(slot) or on(search, slot))
    world = World(*(node(f"n{i}", 1) for i in range(100)))
    world.add(*(pod(f"low-{i}", 1, node=f"n{i}", priority=i * 37 % 100) for i in range(100)))
    world.add(*members(80, priority=100)).run()
    assert sorted(world.pod(name).priority for name in world.evicted) == list(range(80))
    assert len(tried) < 1500


def test_a_large_gang_breaks_as_few_gangs_as_it_can():
    world = World(*(node(f"n{i}", 1) for i in range(60)))
    world.add(*(member(f"g{i % 12}-{i}", 5, gang=f"g{i % 12}", node=f"n{i}") for i in range(60)))
    world.add(*members(30, priority=5)).run()
    assert len(world.evicted) == 30
    assert len({name.partition("-")[0] for name in world.evicted}) == 6


def test_a_large_gang_that_preempts_keeps_its_spread():
    selector = {"matchLabels": {NAME_LABEL: "job"}}
    spread = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": selector,
    }
    world = World(*(node(f"n{i}", 1, labels={ZONE: f"z{i // 20}"}) for i in range(60)))
    world.add(*(pod(f"low-{i}", 1, node=f"n{i}", priority=i) for i in range(60)))
    world.add(*members(30, priority=100, topologySpreadConstraints=[spread])).run()
    assert set(world.evicted) == {f"low-{i}" for i in range(60) if i % 20 < 10}


def test_a_gang_is_held_to_the_policy_as_a_whole():
    licence = "example.com/license"
    world = World(policy(clusterResources={licence: 2}), node("n"), *members(3, requests={licence: 1}))
    assert world.run() == {}
    assert {wait.reason for wait in world.waits.values()} == {"SharedLimitReached"}
    assert len(world.add(policy(clusterResources={licence: 3})).run()) == 3


def test_preemption_spares_a_running_gang():
    world = World(node("a", 1), node("b", 1), node("c", 1), pod("lone", "1", node="c", priority=3))
    world.add(member("m0", 2, node="a"), member("m1", 2, node="b"), pod("high", "1", priority=5)).run()
    assert world.evicted == ["lone"]


def starved(**spec):
    full = [pod(f"{name}{i}", "1", node=name) for name in "abc" for i in range(2)]
    world = World(policy(**spec), node("a", 2), node("b", 2), node("c", 2), *full, *members(2, 2))
    world.run()
    return world


def test_nothing_is_reserved_by_default():
    world = starved()
    world.run(1000)
    assert world.remove("a0").add(pod("small", "1")).run() == {"small": "a"}


def test_a_reservation_keeps_freed_room_on_its_own_nodes_and_is_named():
    world = starved(gangReserveAfterSeconds=60)
    world.run(30)
    assert not world.cluster.holds
    world.run(31)
    first, second = sorted(hold.node for hold in world.cluster.holds.values())
    (other,) = set("abc") - {first, second}
    assert world.remove(f"{first}0").add(pod("small", "1")).run() == {}
    assert "Room is reserved for gang default/job." in world.waits["small"].message
    assert world.waits["job-0"].nominated_to == ""
    assert world.remove(f"{other}0").run() == {"small": other}
    assert world.add(pod("higher", "1", priority=1)).run() == {"higher": first}
    for name in ("higher", f"{first}1", f"{second}0", f"{second}1"):
        world.remove(name)
    assert sorted(world.run().values()) == [first, second]


def test_a_reservation_of_a_shared_counter_is_named():
    one = {"example.com/license": 1}
    world = World(policy(gangReserveAfterSeconds=60, clusterResources={"example.com/license": 2}), node("n"))
    world.add(*(pod(name, node="n", requests=one) for name in "xy"), *members(2, requests=one)).run()
    world.run(61)
    assert world.remove("x").add(pod("small", requests=one)).run() == {}
    assert "Room is reserved for gang default/job." in world.waits["small"].message
    assert sorted(world.remove("y").run()) == ["job-0", "job-1"]


def test_a_reservation_is_no_longer_named_once_its_gang_has_started():
    world = World(policy(gangReserveAfterSeconds=60), node("n", 2), pod("busy", 2, node="n"), pod("early", 1))
    world.add(*members(2)).run()
    world.run(61)
    assert sorted(world.remove("busy").run() | world.run()) == ["job-0", "job-1"]
    assert "reserved" not in world.waits["early"].message


def test_a_reservation_lapses():
    world = starved(gangReserveAfterSeconds=60)
    world.run(61)
    reserved = next(iter(world.cluster.holds.values())).node
    assert world.remove(f"{reserved}0").add(pod("small", "1")).run() == {}
    assert world.run(RESERVATION_SECONDS - 10) == {}
    assert world.run(10) | world.run() == {"small": reserved}


def remade(world):
    world.remove("job-0").remove("job-1").run(3600)
    world.add(*members(2, 2))


def remade_beside_an_earlier_run(world):
    world.add(*ended("monday", 2, "Succeeded", "Succeeded"))
    remade(world)


def remade_during_a_gap_in_the_watch(world):
    world.now += 3600
    world.add(*members(2, 2, metadata={"uid": "new"}))


def gated_meanwhile(world):
    world.add(*members(2, 2, schedulingGates=[{"name": "queue"}])).run(3600)
    world.add(*members(2, 2))


def led_by_another_meanwhile(world):
    world.now += 3600
    world.engine.take_over()


@pytest.mark.parametrize(
    "interruption",
    [
        remade,
        remade_beside_an_earlier_run,
        remade_during_a_gap_in_the_watch,
        gated_meanwhile,
        led_by_another_meanwhile,
    ],
)
def test_a_gang_waits_its_whole_time_again(interruption):
    world = starved(gangReserveAfterSeconds=300)
    interruption(world)
    world.run(0)
    world.run(299)
    assert not world.cluster.holds
    world.run(2)
    assert len(world.cluster.holds) == 2


def test_a_gang_with_volumes_keeps_its_reservation():
    world = World(policy(gangReserveAfterSeconds=60), node("n", 2), pod("busy", 2, node="n"), *bound("data"))
    world.add(*members(2, volumes=named_volumes(["data"]))).run()
    world.run(61)
    world.run(301)
    assert len(world.cluster.holds) == 2


def test_a_fault_in_choosing_a_reservation_leaves_the_rivals_holds(monkeypatch):
    world = World(policy(gangReserveAfterSeconds=60), node("n", 2), pod("busy", 2, node="n"))
    world.add(*members(3, gang="older")).run()
    world.add(*members(2, gang="younger")).run()
    world.run(61)
    before = dict(world.cluster.holds)
    monkeypatch.setattr(Search, "best", lambda *_: 1 / 0)
    with pytest.raises(DecisionError):
        world.add(node("new", 1)).add(pod("busy-too", 1, node="new")).run()
    assert world.cluster.holds == before != {}


def test_a_reservation_moves_off_a_node_that_the_gang_can_no_longer_use():
    world = starved(gangReserveAfterSeconds=60)
    world.run(61)
    cordoned = next(iter(world.cluster.holds.values())).node
    world.add(node(cordoned, 2, unschedulable=True)).remove(f"{cordoned}0").run()
    assert {hold.node for hold in world.cluster.holds.values()} == set("abc") - {cordoned}


def test_the_reservation_goes_to_the_oldest_gang_that_could_fit():
    world = World(policy(gangReserveAfterSeconds=60), node("a", 2), pod("busy", "2", node="a"))
    for gang, size in (("vast", 3), ("older", 2), ("younger", 2)):
        world.add(*members(size, gang=gang)).run()
    world.run(100)
    assert {hold.reserved_by for hold in world.cluster.holds.values()} == {"default/older"}


BAD = {
    "unreadable minimum": ([member("m", "many")], f'{MINIMUM_LABEL}="many"'),
    "zero": ([member("m", 0)], "not a positive whole number"),
    "disagreement": ([member("m", 2), member("other", 3)], "disagree on its minimum: 2, 3"),
    "missing PodGroup": ([pod("m", labels={GROUP_LABEL: "job"})], "PodGroup default/job was not found"),
    "bad PodGroup": ([pod("m", labels={GROUP_LABEL: "job"}), group("two")], "spec.minMember"),
}


@pytest.mark.parametrize(("objects", "cause"), BAD.values(), ids=BAD)
def test_a_gang_with_no_clear_minimum_waits_and_says_why(objects, cause):
    world = World(node("n"), *objects)
    assert world.run() == {}
    assert all(wait.reason == "InvalidGang" and cause in wait.message for wait in world.waits.values())
    assert "m" in world.waits


def test_a_late_pod_group_wakes_its_members():
    world = World(node("n"), *(pod(name, labels={GROUP_LABEL: "job"}) for name in "ab"))
    assert world.run() == {}
    assert sorted(world.add(group(2)).run()) == ["a", "b"]
