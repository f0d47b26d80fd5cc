"""A change wakes the pods that it could help and no others, and retries starve nobody."""

import random

import pytest

from scheduler.engine.eviction.rights import evictable_by
from scheduler.engine.eviction.search import Search
from scheduler.engine.placement import evaluation
from scheduler.engine.waiting import parked
from tests.engine import crowded
from tests.engine.histories import TAINT, History
from tests.support.engine import World
from tests.support.objects import ZONE, node, pod

WEB = {"app": "web"}


def overslept(world):
    """The parked pods that a try would place, or would find victims for."""
    found = []
    for waiting in [each for each in world.engine.queue.entries if not each.placed]:
        verdict = world.engine.evaluate(waiting)
        search = Search(verdict, evictable_by(world.cluster, waiting))
        if verdict.fits or (waiting not in world.cluster.holds and search.best(random.Random(0))):
            found.append(waiting.name)
    return found


@pytest.mark.parametrize("most_pairs", [parked._MAX_PAIRS, 1], ids=["node by node", "in groups"])
def test_no_pod_sleeps_through_a_change_that_helps_it(monkeypatch, most_pairs):
    monkeypatch.setattr(parked, "_MAX_PAIRS", most_pairs)
    monkeypatch.setattr(parked, "_MAX_BANDS", min(most_pairs, parked._MAX_BANDS))
    for seed in range(100):
        history = History(random.Random(seed))
        for turn in range(40):
            for _ in range(history.rng.choice([1, 1, 3])):
                history.step()
            history.settle()
            assert (seed, turn, overslept(history.world)) == (seed, turn, [])


def full(*more):
    return World(node("a", 4), *(pod(f"o{i}", 1, node="a") for i in range(4)), *more)


# What there is, and a change that must not bring "p" back: an object to add, or a pod's name to delete.
NO_HELP = {
    "too little comes free": (lambda: full(pod("p", 2)), "o0"),
    "the wrong resource comes free": (
        lambda: full(pod("m", memory="8Gi", node="a"), pod("p", 1, "1Gi")),
        "o0",
    ),
    "room comes free where it may not go": (
        lambda: full(
            node("b", 1, labels={ZONE: "b"}), pod("q", 1, node="b"), pod("p", 1, nodeSelector={ZONE: "b"})
        ),
        "o0",
    ),
    "the room is held for another": (
        lambda: full(
            pod("holder", 1, priority=1, status={"nominatedNodeName": "a"}, schedulingGates=[{"name": "g"}]),
            pod("p", 1),
        ),
        "o0",
    ),
    "a small node comes": (lambda: full(pod("p", 2)), node("b", 1)),
    "a tainted node gets a label": (
        lambda: World(node("a", taints=[TAINT]), pod("p")),
        node("a", taints=[TAINT], labels=WEB),
    ),
    "a stranger goes": (
        lambda: full(pod("peer", node="a", labels=WEB), pod("p", affinity=crowded.apart(WEB, required=True))),
        "o0",
    ),
    "a peer comes": (
        lambda: full(pod("peer", node="a", labels=WEB), pod("p", affinity=crowded.apart(WEB, required=True))),
        pod("another", node="a", labels=WEB),
    ),
    "a peer goes, but there is no room": (
        lambda: full(
            pod("peer", node="a", labels=WEB), pod("p", 1, affinity=crowded.apart(WEB, required=True))
        ),
        "peer",
    ),
    "another's victim goes": (
        lambda: full(node("b", 1), pod("v", 1, node="b"), pod("p", 4, priority=1), pod("q", 1, priority=1)),
        "v",
    ),
}


@pytest.mark.parametrize(("build", "change"), NO_HELP.values(), ids=NO_HELP)
def test_a_waiting_pod_sleeps_on_when(build, change):
    world = build()
    world.run()
    world.terminate(*world.evicted).run()
    entry = world.engine.queue.entries[world.pod("p")]
    attempts = entry.attempts
    (world.remove if isinstance(change, str) else world.add)(change)
    world.run()
    assert entry.attempts == attempts


@pytest.fixture
def slow(monkeypatch):
    """Makes each evaluation in a world take a millisecond, and returns the names of the pods evaluated."""

    def slow_down(world):
        checks_of, names = evaluation.checks_of, []

        def slowly(attempt):
            world.now += 0.001
            names.append(attempt.pod.name)
            return checks_of(attempt)

        monkeypatch.setattr(evaluation, "checks_of", slowly)
        return names

    return slow_down


def settle(world):
    while world.decide() is not None:
        pass


@pytest.mark.parametrize("waiting", [200, 2000])
def test_room_for_one_costs_a_backlog_two_tries_and_goes_to_the_oldest(slow, waiting):
    world = full(*(pod(f"w{i}", 1, f"{i}Ki") for i in range(waiting)))
    world.run()
    tried = slow(world)
    assert world.remove("o0").add(pod("newer", 1)).run() == {"w0": "a"}
    assert tried == ["w0", "w1", "newer"]


def test_a_pod_that_rests_after_a_slow_refusal_still_gets_freed_room():
    world = full(pod("waits", 1))
    world.run()
    world.engine.queue.rest([world.pod("waits")], 10)
    assert world.remove("o0").add(pod("newer", 1)).run() == {"waits": "a"}


def flooded(waiting):
    """Each time that the one web pod is replaced, every waiting pod could have taken its place."""
    apart = crowded.apart(WEB, required=True)
    world = World(node("a", 100), pod("w", node="a", labels=WEB))
    world.add(*(pod(f"w{i}", memory=f"{i}Ki", labels=WEB, affinity=apart) for i in range(waiting))).run()
    return world, apart


def test_in_a_flood_of_retries_new_pods_bind_at_once_and_the_oldest_still_comes_first(slow):
    world, apart = flooded(3000)
    tried, began, occupant = slow(world), world.now, "w"
    for turn in range(20):
        world.remove(occupant).add(pod(f"newer{turn}", labels=WEB, affinity=apart), pod(f"fits{turn}"))
        created = world.now
        while not world.pod(f"fits{turn}").placed:
            assert world.decide() is not None
        assert world.now - created < 0.2
        occupant = f"w{turn}"
        assert world.pod(occupant).placed
        while world.now < created + 0.5:
            world.now += 0.01 * (world.decide() is None)
    assert 0.2 < len(tried) * 0.001 / (world.now - began) < 0.3


def test_a_flood_does_not_keep_the_newest_waiting_pod_from_its_retry(slow):
    world, _ = flooded(3000)
    world.add(pod("last", nodeSelector={ZONE: "z"})).run()
    slow(world)
    for turn in range(6):
        world.remove(f"w{turn - 1}" if turn else "w")
        if turn == 5:
            world.add(node("a", 100, labels={ZONE: "z"}))
        settle(world)
        world.now += 0.5
    settle(world)
    assert world.pod("last").placed


def test_a_new_leader_does_not_make_a_new_pod_wait_for_its_whole_backlog(slow):
    world = full(*(pod(f"w{i}", 1, f"{i}Ki") for i in range(2000)))
    tried = slow(world)
    world.engine.take_over()
    world.add(pod("fits"))
    settle(world)
    assert 0 < tried.index("fits") < 200
    assert len(world.engine.queue.entries) == len(tried)
