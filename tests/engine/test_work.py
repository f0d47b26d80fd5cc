"""On a cluster ten times the size, a decision does no more work in Python. Work is counted, not timed."""

import sys
from collections import Counter

import pytest

from scheduler.cache import label_index
from scheduler.engine.eviction.search import Search
from scheduler.model.selectors import Selector
from tests.engine import crowded
from tests.support.objects import pod

NAMED = {Selector.matches.__code__: "selector matches", Search.on.__code__: "nodes visited"}


def work_of(action):
    """Every call of a function counts, so a loop over nodes, pods or holds shows wherever it is."""
    work = Counter()

    def count(frame, event, _):
        if event in ("call", "c_call"):
            work["calls"] += 1
        if event == "call" and frame.f_code in NAMED:
            work[NAMED[frame.f_code]] += 1

    sys.setprofile(count)
    try:
        action()
    finally:
        sys.setprofile(None)
    return work


def assert_level(small, large):
    assert small["calls"]
    assert all(large[kind] <= 1.25 * small[kind] for kind in large), (small, large)


@pytest.mark.parametrize("case", crowded.COSTLY, ids=lambda case: case.__name__)
def test_a_decision_costs_the_same_at_ten_times_the_size_and_at_most_twice_a_clean_one(case):
    def work(size, clean=False):
        world, make = case(size, clean=clean)
        world.add(*map(make, range(10))).run()
        return work_of(world.add(*map(make, range(10, 30))).run)

    large = work(500)
    assert_level(work(50), large)
    assert large["calls"] <= 2 * work(500, clean=True)["calls"]


def test_replicas_keep_their_streak_beside_holds():
    def work(clean):
        world, _ = crowded.nominations(500, clean=clean)
        return work_of(world.add(*(pod(f"replica{i}", "100m") for i in range(50))).run)["calls"]

    assert work(clean=False) < 1.25 * work(clean=True)


def test_a_pod_is_matched_against_its_own_disruption_budget_alone():
    def work(budgets):
        world = crowded.full(30, 30, budgets).add(pod("urgent", 3, priority=9))
        return work_of(world.run)["selector matches"]

    assert max(work(150), work(1500)) < 1.1 * 30 * 30


@pytest.mark.parametrize("allowed", [0, 100], ids=["budgets that allow nothing", "generous budgets"])
def test_a_preemptor_visits_as_few_nodes_at_ten_times_the_size(allowed):
    def work(size):
        world = crowded.full(size, 4, 40, allowed)
        world.add(pod("first", 3, priority=9)).run()
        return work_of(world.add(*(pod(f"u{i}", 3, f"{i}Mi", priority=9) for i in range(10))).run)

    assert_level(work(150), work(1500))


def test_a_gang_of_differing_members_does_not_search_the_cluster_for_each():
    def visited(size, members):
        world = crowded.full(size, 4).add(*crowded.differing_members(members))
        work = work_of(world.run)
        assert len(world.evicted) == 3 * members
        return work["nodes visited"] / members

    assert visited(2000, 100) <= visited(200, 10) < 20


def test_churn_costs_the_same_beside_ten_times_the_backlog():
    def work(waiting):
        world = crowded.backlog(waiting, 10)
        world.run()
        world.remove("low10").add(pod("first", 1)).run()

        def churn():
            for i in range(5):
                assert list(world.remove(f"low{i}").add(pod(f"new{i}", 1)).run()) == [f"new{i}"]

        return work_of(churn)

    assert_level(work(300), work(3000))


def test_indexes_shrink_with_the_pods_and_queries_that_filled_them(monkeypatch):
    monkeypatch.setattr(label_index, "_MAX_KEYS", 4)
    world = crowded.full(10, 30, 100)
    for i in range(20):
        labels = {f"key{i}": "x"}
        world.add(crowded.node("n0", 99, resources={f"example.com/r{i}": 1}))
        world.add(pod("p", requests={f"example.com/r{i}": 1}, labels=labels, affinity=crowded.apart(labels)))
        assert world.run()
        world.remove("p")
    assert set(world.cluster.shared.total) == {"cpu", "memory", "pods"}
    assert len(world.cluster.placed.peers._index._by_label) == 4
