"""A filter, a score and a kind of allocation that exist only here, and are added by a line each."""

import dataclasses

import numpy as np
import pytest

from scheduler.analysis.explain.explanation import explain
from scheduler.cache.allocator import Allocator
from scheduler.cache.changes import Change
from scheduler.extender.profile import as_extender
from scheduler.rules.registry import DEFAULT_PROFILE
from scheduler.rules.rule import MAX_SCORE, Check, Filter, Room, Score
from tests.support.engine import World
from tests.support.fingerprint import fingerprint
from tests.support.objects import gang_labels, node, pod

SEATS = ("window", "aisle")
NO_SEAT = "node(s) had no free seat"
TRAVELLER = {"traveller": "yes"}


class Seats(Allocator):
    """Each node has two named seats, and a pod with the label takes one."""

    def __init__(self, slots):
        super().__init__(slots)
        self.taken = set()

    def needs(self, pod):
        return "traveller" in pod.labels

    def choose(self, cluster, pod):
        return next((pod.slot, seat) for seat in SEATS if (pod.slot, seat) not in self.taken)

    def take(self, allocation):
        self.taken.add(allocation)

    def give_back(self, allocation):
        self.taken.remove(allocation)
        return True


def seat_checks(attempt):
    seats = attempt.cluster.allocator(Seats)
    free = len(SEATS) - np.bincount([slot for slot, _ in seats.taken], minlength=attempt.cluster.slots.size)
    yield Check.of_room(Room(free, 1, lambda other, _: seats.needs(other)), NO_SEAT, lambda _: "has no seat")


def not_on_strike(attempt):
    yield Check(attempt.cluster.nodes.label("strike").numbers > 0, "node(s) were on strike")


def scenic(attempt, _):
    return MAX_SCORE * (attempt.cluster.nodes.label("scenic").numbers > 0)


PROFILE = dataclasses.replace(
    DEFAULT_PROFILE,
    filters=(
        *DEFAULT_PROFILE.filters,
        Filter("Strike", not_on_strike, Change.NODE_LABELS, node_local=True),
        Filter("Seats", seat_checks, Change.SUPPLY, allocator=Seats),
    ),
    scores=(*DEFAULT_PROFILE.scores, Score("Scenic", scenic, 5, node_local=True)),
)


@pytest.fixture
def world():
    nodes = node("plain"), node("scenic", labels={"scenic": "yes"}), node("closed", labels={"strike": "yes"})
    return World(*nodes, profile=PROFILE)


def travellers(count, prefix="t", labels=TRAVELLER, **fields):
    return [pod(f"{prefix}{i}", labels=labels, **fields) for i in range(count)]


def test_they_place_refuse_and_wake(world):
    assert list(world.add(*travellers(5)).run().values()) == ["scenic", "scenic", "plain", "plain"]
    assert f"1 node(s) were on strike, 2 {NO_SEAT}." in world.waits["t4"].message
    assert world.add(pod("no-seat")).run() == {"no-seat": "scenic"}
    assert world.remove("t2").run() == {"t4": "plain"}


def test_a_gang_takes_all_of_its_seats_or_none(world):
    assert world.add(*travellers(5, labels=TRAVELLER | gang_labels("tour", 5))).run() == {}
    assert world.cluster.allocator(Seats).taken == set()
    assert len(world.add(node("closed")).run()) == 5


def test_a_seat_is_preempted_and_then_held(world):
    world.add(*travellers(4)).run()
    world.add(*travellers(1, "urgent", priority=9)).run()
    assert len(world.evicted) == 1
    assert list(world.finish_evictions().add(*travellers(1, "late")).run()) == ["urgent0"]


def test_explain_tells_of_them_and_leaves_no_seat_taken(world):
    before = fingerprint(world.add(*travellers(1)).cluster)
    told = explain(world.engine, world.pod("t0"))
    assert (told.node, told.nodes[0].scores["Scenic"]) == ("scenic", 500)
    assert told.groups[0].reasons == ["node(s) were on strike"]
    assert fingerprint(world.cluster) == before and not world.cluster.allocator(Seats).taken


def test_the_extender_applies_the_filter_and_leaves_allocation_to_kube_scheduler(world):
    world.add(*travellers(4)).run()
    assert world.feasible(*travellers(1, "theirs"), as_extender(PROFILE)) == {"plain", "scenic"}
