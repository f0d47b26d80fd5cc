"""Devices beside other pods: sharing, gangs, preemption, budgets, scores and waking."""

import random

import pytest

from scheduler.cache.devices.claim_book import Incoming
from scheduler.extender.answers import Extender
from scheduler.model.cel.selector import DeviceSelector
from scheduler.model.devices.claims import Grant
from scheduler.rules.devices.search import Search
from tests.engine.test_long_searches import once, run_slowly
from tests.support.device_world import DeviceWorld
from tests.support.devices import (
    DRIVER,
    FINALIZER,
    GPUS,
    allocated,
    asking,
    attribute,
    claim,
    device,
    device_class,
    gpus,
    in_rack,
    option,
    resource_slice,
    running,
    using,
)
from tests.support.fingerprint import fingerprint
from tests.support.objects import REQUIRED, gang_labels, node, pod, policy

URGENT = {"priority": 100}


def slices(devices, *nodes):
    return [resource_slice(each, devices) for each in nodes]


def gang(size, *requests, name="g", **fields):
    labels = gang_labels(name, size)
    return [
        each for index in range(size) for each in asking(f"{name}{index}", *requests, labels=labels, **fields)
    ]


def filling(name, count):
    return [each for index in range(count) for each in running(f"{name}{index}", name, f"gpu-{index}")]


def budget(devices):
    return policy(budgets=[{"name": "team", "requests": {GPUS: devices}}])


def sharers(name, *nodes, device="gpu-0", **where):
    names = [f"{name}{index}" for index in range(len(nodes))]
    pods = [
        pod(each, node=at, metadata={"uid": each}, **using(name))
        for each, at in zip(names, nodes, strict=True)
    ]
    return [
        allocated(claim(name), where.get("on", nodes[0]), device, pods=names, pool=where.get("pool")),
        *pods,
    ]


def test_a_burst_gives_each_device_once_and_a_freed_one_wakes_the_next():
    world = DeviceWorld(*slices(2, "a", "b"), *(each for index in range(5) for each in asking(f"p{index}")))
    assert list(world.run()) == ["p0", "p1", "p2", "p3"]
    assert world.taken() == ["a/gpu-0", "a/gpu-1", "b/gpu-0", "b/gpu-1"]
    assert not world.land("p0").remove("p0").run()
    assert list(world.clear_abandoned().run()) == ["p4"]


def test_a_pod_waits_quietly_for_its_claim_and_wakes_with_it():
    own, its_pod = asking("p")
    world = DeviceWorld(*slices(1, "a"), its_pod)
    assert not world.run() and not world.waits
    assert world.add(own).run(0) == {"p": "a"}


def test_a_shared_claim_counts_once_on_its_node_and_in_a_budget():
    world = DeviceWorld(
        *slices(2, "a", "b"), budget(1), claim("x"), *(pod(each, **using("x")) for each in "pqr")
    )
    assert len(set(world.run().values())) == 1 and len(world.taken()) == 1 and not world.waits
    assert not world.add(*asking("s")).run()
    assert world.waits["s"].reason == "SharedLimitReached"
    assert list(world.add(budget(2)).run()) == ["s"]


def test_a_gang_shares_one_unallocated_claim():
    members = [pod(f"g{index}", "1", labels=gang_labels("g", 3), **using("x")) for index in range(3)]
    world = DeviceWorld(*slices(1, "a", "b"), budget(1), claim("x"), *members)
    placed = world.run()
    assert len(placed) == 3 and len(set(placed.values())) == 1 and len(world.taken()) == 1


def test_a_gang_shares_a_claim_on_the_one_node_that_holds_it():
    members = [pod(f"g{index}", "10", labels=gang_labels("g", 3), **using("x")) for index in range(3)]
    roomy = [node(name, "25", "900Gi") for name in "abc"]
    taken = pod("there", "60", node="d")
    world = DeviceWorld(*slices(1, *"abcd"), *roomy, node("d", "100"), taken, claim("x"), *members)
    assert list(world.run().values()) == ["d"] * 3


def test_a_gang_shares_a_claim_in_the_one_rack_that_holds_it():
    racks = {"a": "1", "b": "1", "c": "2", "d": "2", "e": "2"}
    nodes = [node(name, "64" if rack == "1" else "4", labels={"rack": rack}) for name, rack in racks.items()]
    links = [resource_slice(None, 1, pool=each, driver="net.example.com", **in_rack(each)) for each in "12"]
    members = [
        pod(f"g{index}", "1", labels=gang_labels("g", 3), **using(f"g{index}", "link")) for index in range(3)
    ]
    claims = [claim("link", option(of="net")), *(claim(f"g{index}") for index in range(3))]
    world = DeviceWorld(
        *slices(1, *racks), *nodes, *links, device_class("net", driver="net.example.com"), *claims, *members
    )
    assert sorted(world.run().values()) == ["c", "d", "e"]


def test_members_have_a_gpu_each_and_share_a_claim_that_every_node_reaches():
    fabric = [
        resource_slice(None, 1, driver="net.example.com"),
        device_class("net", driver="net.example.com"),
    ]
    members = [
        pod(f"g{index}", labels=gang_labels("g", 3), **using(f"g{index}", "link")) for index in range(3)
    ]
    own = [claim(f"g{index}") for index in range(3)]
    world = DeviceWorld(*slices(1, *"abc"), *fabric, *own, claim("link", option(of="net")), *members)
    assert sorted(world.run().values()) == ["a", "b", "c"]
    assert world.taken() == ["a/gpu-0", "b/gpu-0", "c/gpu-0", "network/gpu-0"]


def test_a_gang_that_does_not_fit_leaves_no_device_taken():
    world = DeviceWorld(*slices(3, "a"), *filling("b", 1), *slices(2, "b"), *gang(3, option(2), **URGENT))
    before = fingerprint(world.cluster)
    assert not world.run() and not world.evicted
    assert fingerprint(world.cluster) == before


def test_a_member_counts_once_its_claim_exists():
    *others, late, member = gang(2)
    world = DeviceWorld(*slices(2, "a"), *others, member)
    assert not world.run() and world.waits["g0"].reason == "WaitingForGangMembers"
    assert len(world.add(late).run()) == 2


@pytest.mark.parametrize("wanting", [asking("p", **URGENT), gang(1, name="p", **URGENT)], ids=["pod", "gang"])
def test_one_is_evicted_for_one_device_however_long_its_claim_takes(wanting):
    world = DeviceWorld(*slices(2, "a", "b"), *filling("a", 2), *filling("b", 2), *wanting)
    world.run()
    (victim,) = world.evicted
    world.terminate(victim).run(400)
    world.finish_evictions().add(*asking("small"))
    assert not any(world.run(400) for _ in range(3))
    assert world.evicted == [victim] and list(world.nominations().values()) == [victim[0]]
    assert list(world.clear_abandoned().run().items()) == [(wanting[-1]["metadata"]["name"], victim[0])]


def test_a_gang_keeps_its_nodes_when_no_victim_is_left():
    world = DeviceWorld(*slices(1, "a", "b"), *filling("a", 1), *filling("b", 1), *gang(2, **URGENT))
    world.run()
    world.finish_evictions().run(400)
    assert len(world.evicted) == len(world.nominations()) == 2
    assert len(world.clear_abandoned().run()) == 2


@pytest.mark.parametrize("remote", [False, True])
def test_a_preemptor_holds_the_devices_that_are_free_already(remote):
    pool = {"pool": "network"} if remote else {}
    offered = [node("a"), node("b"), resource_slice(None, 2)] if remote else slices(2, "a")
    own, its_pod = running("low", "a", "gpu-0")
    own = allocated(own, None if remote else "a", "gpu-0", pods=["low"], **pool)
    world = DeviceWorld(*offered, own, its_pod, *asking("p", option(2), **URGENT))
    world.run()
    assert world.evicted == ["low"]
    assert not world.add(*asking("small")).run()
    assert not world.finish_evictions().run()
    assert list(world.clear_abandoned().run()) == ["p"]


def test_a_victims_replacement_does_not_take_its_claim_back():
    world = DeviceWorld(*slices(1, "a"), *filling("a", 1), *asking("p", **URGENT))
    world.run()
    assert not world.finish_evictions().add(pod("again", **using("a0"))).run()
    assert list(world.clear_abandoned().run()) == ["p"]


@pytest.mark.parametrize("wanting", [asking("p", **URGENT), gang(1, **URGENT)], ids=["pod", "gang"])
def test_nobody_is_evicted_from_a_shared_claim(wanting):
    world = DeviceWorld(*slices(1, "a"), *sharers("x", "a", "a"), *wanting)
    assert not world.run() and not world.evicted
    world.remove("x1").add(sharers("x", "a")[0]).run()
    assert world.evicted == ["x0"]


def test_nobody_is_evicted_for_a_device_that_is_about_to_be_free():
    world = DeviceWorld(*slices(2, "a"), *filling("a", 2)).remove("a0").add(*asking("p", **URGENT))
    assert not world.run() and not world.evicted
    world.add(*asking("q", option(2), priority=200)).run()
    assert world.evicted == ["a1"]


def test_nobody_is_evicted_on_account_of_an_allocation_that_is_only_counted():
    world = DeviceWorld(*slices(2, "a"), *filling("a", 1), claim("theirs"))
    grant = Grant("default/theirs", (DRIVER, "a", "gpu-1"), "gpu")
    world.cluster.devices.expect(Incoming(grant.claim, "1", (grant,), is_foreign=True))
    assert not world.add(*asking("p", **URGENT)).run() and not world.evicted
    landed = allocated(claim("theirs"), "a", "gpu-1")
    world.add(landed | {"metadata": landed["metadata"] | {"resourceVersion": "2"}}).run(5)
    assert world.evicted == ["a0"]


def test_only_the_pod_with_the_right_device_is_evicted():
    models = [device(f"gpu-{index}", {"model": model}) for index, model in enumerate(["T4", "A100", "T4"])]
    wanted = option(1, f'{attribute("model")} == "A100"')
    world = DeviceWorld(
        *slices(models, "a"), *filling("a", 3), pod("idle", node="a"), *asking("p", wanted, **URGENT)
    )
    world.run()
    assert world.evicted == ["a1"]


def test_an_urgent_pod_evicts_once_for_a_budget_of_devices():
    world = DeviceWorld(*slices(4, "a"), *filling("a", 2), budget(2), *asking("p", **URGENT))
    world.run()
    world.finish_evictions().run(400)
    assert len(world.evicted) == 1
    assert list(world.clear_abandoned().run()) == ["p"]


@pytest.mark.parametrize("strategy", ["Pack", "LeastFragmentation"])
def test_a_strategy_leaves_whole_nodes_of_devices_free(strategy):
    small = [each for index in range(8) for each in asking(f"p{index}")]
    world = DeviceWorld(*slices(4, *"abcd"), policy(strategy=strategy), *small, *gang(2, option(4)))
    assert len(world.run()) == 10


def test_a_selector_runs_once_for_each_distinct_device(monkeypatch):
    runs, matches = [], DeviceSelector.matches
    offered = [
        resource_slice(
            f"n{index}", [device(f"gpu-{at}", {"uuid": f"{index}-{at}", "size": at % 2}) for at in range(8)]
        )
        for index in range(20)
    ]
    wanting = [
        each for index in range(50) for each in asking(f"p{index}", option(1, f"{attribute('size')} == 1"))
    ]
    world = DeviceWorld(*offered, *wanting)
    monkeypatch.setattr(DeviceSelector, "matches", lambda *arguments: runs.append(1) or matches(*arguments))
    assert len(world.run()) == 50
    # Each of the two selectors has a trial run, and the claim's meets two sizes.
    assert 3 <= len(runs) <= 5


def test_a_selector_that_must_see_every_device_is_run_in_slices():
    offered = [
        resource_slice(f"n{index}", [device(f"gpu-{at}", {"uuid": f"{index}-{at}"}) for at in range(8)])
        for index in range(300)
    ]
    world = DeviceWorld(*offered, *asking("p", option(1, f'{attribute("uuid")} == "299-7"')), pod("next"))
    world.engine.search_limit.seconds = 0.02
    slices_taken = 0
    while (decisions := world.decide()) == []:
        slices_taken += 1
    assert slices_taken > 5 and decisions[0].node == "n299"


def test_without_the_api_only_pods_with_claims_wait():
    world = DeviceWorld(*slices(1, "a"), *asking("p"), pod("plain"))
    world.cluster.note_devices(world.cluster.devices.set_unavailable("there is no API"))
    assert list(world.run()) == ["plain"]
    assert "there is no API, which device claims need" in world.waits["p"].message
    world.cluster.note_devices(world.cluster.devices.set_unavailable(""))
    assert list(world.run()) == ["p"]


def test_the_extender_holds_a_budget_of_devices_in_a_burst():
    theirs = [each for name in "pqr" for each in asking(name, scheduler="default-scheduler")]
    world = DeviceWorld(*slices(4, "a"), budget(2), *theirs)
    extender = Extender(world.engine, lambda: world.now)
    assert [bool(extender.filter(world.pod(name), ["a"]).passed) for name in "pqr"] == [True, True, False]


def test_alike_pods_each_hear_of_their_own_claim():
    erring = option(1, f"{attribute('absent')} == 1")
    world = DeviceWorld(*slices(1, "a"), *asking("p", erring), *asking("q", erring))
    world.run()
    assert all(f"claim default/{name}:" in world.waits[name].message for name in "pq")


def test_a_claim_with_too_many_selectors_is_refused_before_any_is_compiled():
    requests = [option(1, *(f"{index} > {at}" for at in range(32))) for index in range(17)]
    world = DeviceWorld(*slices(1, "a"), *asking("p", *requests))
    assert not world.run() and "over 512 different selectors" in world.waits["p"].message
    assert not world.cluster.devices.selectors.find("0 > 0")


def test_a_gang_reserves_devices_as_they_come_free():
    world = DeviceWorld(*slices(2, "a"), *filling("a", 2), policy(gangReserveAfterSeconds=10), *gang(2))
    world.run()
    world.run(20)
    assert not world.remove("a0").clear_abandoned().add(*asking("small")).run()
    assert "Room is reserved for gang default/g" in world.waits["small"].message
    assert sorted(world.remove("a1").clear_abandoned().run()) == ["g0", "g1"]


def test_each_preemptor_evicts_for_devices_of_its_own():
    urgent = [each for index in range(4) for each in asking(f"p{index}", **URGENT)]
    world = DeviceWorld(
        *slices(4, "a", "b"),
        *filling("a", 4),
        *running("dear", "b", *(f"gpu-{at}" for at in range(4)), priority=50),
        *urgent,
    )
    world.run()
    assert sorted(world.evicted) == ["a0", "a1", "a2", "a3"]


@pytest.mark.parametrize("as_gang", [False, True])
@pytest.mark.parametrize("new_leader", [False, True])
def test_a_preemptor_keeps_the_very_devices_that_it_evicted_for(as_gang, new_leader):
    models = [device(f"gpu-{index}", {"model": index // 2}) for index in range(4)]
    low = [each for index in (0, 1, 3) for each in running(f"a{index}", "a", f"gpu-{index}")]
    picky = asking(
        "p",
        option(2, f"{attribute('model')} == 0"),
        labels=gang_labels("g", 1) if as_gang else None,
        **URGENT,
    )
    world = DeviceWorld(*slices(models, "a"), *low, *picky, *asking("easy", option(2), **URGENT))
    world.run()
    world.terminate("a0", "a1", "a3")
    if new_leader:
        for name in ("p", "easy"):
            world.pod(name).nominated_to = "a"
        world.engine.take_over()
    world.run(4)
    assert sorted(world.finish_evictions().run(4) | world.clear_abandoned().run(4)) == ["easy", "p"]
    assert len(world.evicted) == 3


@pytest.mark.parametrize("seed", range(20))
def test_preemptors_of_any_kind_of_device_all_start_after_one_round(seed):
    rng = random.Random(seed)
    card, share = {"card": {"slices": 6}}, option(capacity={"memory": 1})
    offered, one = [
        (resource_slice(None, 6), option()),
        (resource_slice("a", gpus(9, draws={"card": {"slices": 1}}), counters=card), option()),
        (resource_slice("a", gpus(2, capacity={"memory": 3}, allowMultipleAllocations=True)), share),
    ][seed % 3]
    world = DeviceWorld(
        node("a"),
        node("b"),
        offered,
        *(each for at in range(6) for each in asking(f"low{at}", one)),
        seed=seed,
    )
    for name in world.run():
        world.land(name)
    counts = [rng.randint(1, 2), 1, 1]
    world.add(
        *(each for at, count in enumerate(counts) for each in asking(f"p{at}", *[one] * count, **URGENT))
    ).run()
    placed = {}
    for victim in rng.sample(world.evicted, len(world.evicted)):
        placed |= (
            world.terminate(victim).run(4) | world.remove(victim).run(4) | world.clear_abandoned().run(4)
        )
    assert len(placed) == 3 and len(world.evicted) == sum(counts)


def test_an_urgent_pod_wakes_when_the_pod_with_its_device_is_bound():
    own, low = asking("low")
    world = DeviceWorld(*slices(1, "a"), own, low)
    world.run()
    world.add(
        own | {"metadata": own["metadata"] | {"finalizers": [FINALIZER]}, "status": world.status_for("low")}
    )
    assert not world.add(*asking("p", **URGENT)).run() and not world.evicted
    world.add(low | {"spec": low["spec"] | {"nodeName": "a"}}).run()
    assert world.evicted == ["low"]


def test_a_gang_finds_the_one_rack_with_enough_devices():
    names = {f"r{rack}-{at}": str(rack) for rack in range(40) for at in range(3)}
    offered = slices(2, *(name for name, rack in names.items() if rack == "39" or name[-1] != "2"))
    term = {"topologyKey": "rack", "labelSelector": {"matchLabels": gang_labels("g", 3)}}
    members = gang(3, option(2), cpu="1", affinity={"podAffinity": {REQUIRED: [term]}})
    world = DeviceWorld(
        *offered, *(node(name, labels={"rack": rack}) for name, rack in names.items()), *members
    )
    assert sorted(world.run().values()) == ["r39-0", "r39-1", "r39-2"]


def test_members_have_a_gpu_each_and_share_another_of_the_node():
    members = [pod(f"g{at}", "1", labels=gang_labels("g", 3), **using(f"g{at}", "x")) for at in range(3)]
    claims = map(claim, ("x", "g0", "g1", "g2"))
    world = DeviceWorld(*slices(3, "a"), *slices(4, "b"), node("a", "64"), *claims, *members)
    assert list(world.run().values()) == ["b"] * 3


def test_a_budget_counts_only_the_devices_that_a_pod_could_be_given():
    others = resource_slice(None, 1, driver="net.example.com")
    assert DeviceWorld(*slices(8, "a"), others, budget(8), *asking("p", option("All"))).run() == {"p": "a"}
    supplier, listing = device_class(extendedResourceName="x.io/gpu"), node("b", resources={"x.io/gpu": 4})
    pods = [pod(name, requests={"x.io/gpu": 4}) for name in "pq"]
    assert DeviceWorld(*slices(8, "a"), supplier, listing, budget(2), *pods).run() == {"p": "b"}


def test_foreseeing_many_abandoned_claims_is_worked_out_once():
    names = [f"n{index}" for index in range(100)]
    world = DeviceWorld(
        *slices(2, *names, "z"), *(each for name in [*names, "z"] for each in filling(name, 1))
    )
    for name in names:
        world.remove(f"{name}0")
    world.add(*asking("p", option(2), **URGENT)).run()
    assert "about to be freed" in world.waits["p"].message
    with world.cluster.devices.work.hurried(0.001):
        world.run(5)
    assert world.engine.queue.entries[world.pod("p")].attempts == 2


def test_a_large_pool_is_not_gone_through_for_each_pod(monkeypatch):
    parts = [[device(f"{at}-{index}") for index in range(128)] for at in range(8)]
    pool = [resource_slice(None, each, name=f"s{at}", of=8) for at, each in enumerate(parts)]
    world = DeviceWorld(node("a"), *pool, *asking("p", option(2), option()))
    looks, run = [], Search.run
    monkeypatch.setattr(Search, "run", lambda search: (run(search), looks.append(search.work))[0])
    assert world.run() == {"p": "a"} and max(looks) < 20


def test_a_count_outlasts_the_deletion_of_an_earlier_claim_of_that_name():
    earlier = claim("x")
    earlier["metadata"]["resourceVersion"] = "1"
    world = DeviceWorld(*slices(1, "a"), earlier)
    grant = Grant("default/x", (DRIVER, "a", "gpu-0"), "gpu")
    world.cluster.devices.expect(Incoming(grant.claim, "3", (grant,), is_foreign=True))
    assert world.remove(grant.claim, "ResourceClaim").taken() == ["a/gpu-0"]


def test_a_shared_claim_that_strands_a_gang_is_freed():
    members = [pod(f"g{at}", "3", labels=gang_labels("g", 2), **using("x")) for at in range(2)]
    world = DeviceWorld(*slices(1, "a", "b"), node("b", "8"), allocated(claim("x"), "a", "gpu-0"), *members)
    assert not world.run() and world.waits["g0"].stranding == ("default/x",)


@pytest.mark.parametrize("wanting", [asking("p", **URGENT), gang(1, **URGENT)], ids=["pod", "gang"])
@pytest.mark.parametrize(
    ("happen", "victims"),
    [
        (lambda world: None, ["x"]),
        (lambda world: world.remove("y"), []),
        (lambda world: world.remove("y").clear_abandoned(), []),
        (lambda world: world.add(*sharers("x", "a", "a")), ["y"]),
        (lambda world: world.add(resource_slice("a", [])), ["y"]),
    ],
    ids=["nothing", "another holder goes", "its device is freed", "the claim is shared", "the device goes"],
)
def test_victims_from_a_long_search_are_checked_again_when(wanting, happen, victims):
    lesser = *running("x", "a", "gpu-0", priority=1), *running("y", "b", "gpu-0", priority=2)
    world = DeviceWorld(*slices(1, "a", "b"), *lesser, *wanting)
    run_slowly(world, once(lambda: happen(world)))
    assert world.evicted == victims
