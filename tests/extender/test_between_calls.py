"""What the engine remembers: pods that passed and are not bound yet, and pods that it refused."""

import random

import pytest

from scheduler.extender.answers import PROMISED
from scheduler.extender.evictions import Eviction
from scheduler.extender.promises import PROMPT_SECONDS, SLOW_SECONDS
from tests.extender.desk import LIMITS, Desk, limited, theirs
from tests.support.objects import node, policy

CLAIM = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
LICENSE = "example.com/license"


def test_an_answer_that_depends_on_a_coming_bind_waits_for_it():
    desk = Desk(node("a"), node("b"), LIMITS)
    assert desk.passing(limited("first", "5Gi"), "a", "b") == ["a", "b"]
    assert desk.filter(limited("second", "5Gi"), "a", "b", can_wait=True) is None
    desk.bind("first", "b")
    assert desk.filter(limited("second", "5Gi"), "a", "b", can_wait=True).passed == [0]


def test_an_answer_that_holds_either_way_does_not_wait():
    desk = Desk(node("a"), node("b"), LIMITS)
    desk.filter(limited("first", "4Gi"), "a", "b")
    assert desk.filter(limited("second", "4Gi"), "a", "b", can_wait=True).passed == [0, 1]


def test_room_is_left_only_where_the_pod_could_go():
    desk = Desk(node("a"), node("b"), node("c"), LIMITS)
    desk.filter(limited("first", "5Gi"), "a", "b")
    answer = desk.filter(limited("second", "5Gi"), "a", "b", "c")
    assert answer.passed == [2]
    assert [reason.endswith(PROMISED) for reason in answer.failed.values()] == [True, True]


def test_a_shared_counter_is_promised_once_for_all_nodes():
    desk = Desk(node("a"), node("b"), node("c"), policy(clusterResources={LICENSE: 5}))
    passing = [desk.passing(theirs(f"p{n}", requests={LICENSE: 2}), "a", "b", "c") for n in range(3)]
    assert passing == [["a", "b", "c"], ["a", "b", "c"], []]


ENDINGS = {
    "no bind comes": lambda desk: setattr(desk, "now", PROMPT_SECONDS),
    "it is bound elsewhere by someone else": lambda desk: desk.add(limited("first", "5Gi", node="b")),
    "it is asked about again": lambda desk: desk.filter(limited("first", "5Gi"), "b"),
}


@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
def test_a_promise_ends(ending):
    desk = Desk(node("a"), node("b"), LIMITS)
    desk.filter(limited("first", "5Gi"), "a", "b")
    assert desk.passing(limited("second", "5Gi"), "a") == []
    ending(desk)
    assert desk.due() == ["second"]
    assert desk.passing(limited("second", "5Gi"), "a") == ["a"]


def test_a_pod_that_waits_for_a_volume_keeps_its_room_and_delays_no_call():
    desk = Desk(node("a"), LIMITS)
    desk.filter(limited("first", "5Gi", volumes=CLAIM), "a")
    desk.now = SLOW_SECONDS - 1
    assert desk.filter(limited("second", "5Gi"), "a", can_wait=True).passed == []
    assert desk.due() == []
    desk.now = SLOW_SECONDS
    assert desk.due() == ["second"]


def test_a_promise_ends_when_the_guard_counts_the_pod():
    desk = Desk(node("a"), node("b"), LIMITS)
    assert desk.passing(limited("first", "6Gi"), "a", "b") == ["a", "b"]
    assert desk.passing(limited("second", "6Gi"), "a", "b") == []
    desk.engine.counts.add(desk.pod("first"), "a")
    assert desk.passing(limited("second", "6Gi"), "a", "b") == ["b"]
    # Should its binding fail, it is not in its own way.
    assert desk.passing(limited("first", "6Gi"), "a") == ["a"]


@pytest.mark.parametrize("seed", range(20))
def test_no_order_of_binds_can_be_refused(seed):
    """An ignorable extender's refusal of a /bind counts for nothing, so there must be no cause for one."""
    rng, names = random.Random(seed), ["a", "b", "c", "d"]
    pool = {"name": "all", "podsPerCore": 1, "reserved": {"cpu": "1"}, "maxLimitRatio": {"memory": 1}}
    rules = policy(
        nodePools=[pool], clusterResources={LICENSE: 9}, budgets=[{"name": "b", "requests": {"cpu": "10"}}]
    )
    desk, on_their_way, bound = Desk(*map(node, names), rules), {}, 0
    for number in range(60):
        requests = {
            "cpu": f"{rng.choice([100, 900, 1500])}m",
            "memory": "1Mi",
            LICENSE: rng.choice([0, 1, 2]),
        }
        wanted = theirs(f"p{number}", requests=requests, limits={"memory": f"{rng.randint(1, 5)}Gi"})
        if passing := desk.passing(wanted, *rng.sample(names, rng.randint(1, 4))):
            on_their_way[f"p{number}"] = rng.choice(passing)
        while on_their_way and (number == 59 or rng.random() < 0.3):
            name = rng.choice(list(on_their_way))
            bound += desk.bind(name, on_their_way.pop(name)).assumed
    assert 4 <= bound < 60
    assert sum(map(len, desk.cluster.pods_on.values())) == bound


def refusing(*more):
    desk = Desk(node("n"), LIMITS, limited("old", "5Gi", node="n"), *more)
    assert desk.passing(limited("p", "5Gi"), "n") == []
    assert desk.due() == []
    return desk


ROOM = {
    "a pod leaves": lambda desk: desk.remove("old"),
    "the policy is eased": lambda desk: desk.add(policy()),
    "a node grows": lambda desk: desk.add(node("n", memory="16Gi")),
    "a node comes": lambda desk: desk.add(node("new")),
}


@pytest.mark.parametrize("change", ROOM.values(), ids=ROOM)
def test_a_refused_pod_is_due_when_room_appears(change):
    desk = refusing()
    desk.add(theirs("bystander", node="n"))
    assert desk.due() == []
    change(desk)
    assert desk.due() == ["p"]


def test_a_node_that_kube_scheduler_did_not_offer_wakes_nobody():
    desk = refusing(node("in-another-zone"))
    desk.add(theirs("bystander", node="n"))
    assert desk.due() == []


def test_a_pod_refused_on_a_sample_is_tried_on_others_but_not_for_ever():
    small = [f"small-{number}" for number in range(199)]
    desk = Desk(LIMITS, node("large"), *(node(name, memory="1Gi") for name in small))
    tries = 0
    while tries < 100 and desk.passing(limited("p", "5Gi"), *small[:100]) == [] and desk.due():
        tries += 1
    assert tries == 6


def test_a_pod_whose_preemption_was_refused_is_due_when_it_would_do():
    desk = Desk(node("n"), LIMITS, theirs("low", "4", node="n"), limited("peer", "5Gi", node="n", priority=9))
    assert desk.preempt(limited("p", "5Gi", cpu="1", priority=9), {"n": Eviction(["uid-low"])}) == {}
    assert desk.due() == []
    assert desk.remove("peer").due() == ["p"]


@pytest.mark.parametrize(
    "end", [lambda desk: desk.remove("p"), lambda desk: desk.add(limited("p", "5Gi", node="n"))]
)
def test_a_pod_that_is_gone_or_bound_is_forgotten(end):
    desk = refusing()
    end(desk)
    desk.now = 60
    assert desk.due() == []
    assert desk.extender.set_aside == {}


def urgent(name="urgent", **status):
    return limited(name, "6Gi", cpu="3", priority=9, status=status)


def preempting():
    """kube-scheduler has nominated `urgent`, whose victim is on its way out."""
    victim = theirs("victim", "3", node="n")
    desk = Desk(node("n"), node("other"), LIMITS, victim)
    assert desk.preempt(urgent(), {"n": Eviction(["uid-victim"])})
    victim["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    return desk.add(urgent(nominatedNodeName="n"), victim)


@pytest.mark.parametrize(("priority", "passing"), [(0, ["other"]), (9, ["other"]), (10, ["n", "other"])])
def test_a_preemptors_room_is_kept_from_pods_of_no_higher_priority(priority, passing):
    desk = preempting()
    desk.now = 300
    assert desk.passing(limited("rival", "6Gi", priority=priority), "n", "other") == passing
    desk.now += PROMPT_SECONDS
    assert desk.remove("victim").passing(urgent(nominatedNodeName="n"), "n") == ["n"]


def test_preemptors_of_one_priority_do_not_wait_for_each_other():
    assert preempting().remove("victim").passing(urgent("twin", nominatedNodeName="n"), "n") == ["n"]


def test_a_preemptor_loses_its_room_with_its_nomination():
    desk = preempting().remove("victim")
    assert desk.passing(limited("rival", "6Gi"), "n") == []
    desk.add(node("other", memory="1Gi"))
    assert desk.due() == []
    assert desk.add(urgent()).due() == ["rival"]


def test_a_new_leader_keeps_a_preemptors_room():
    waiting = [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
    desk = Desk(node("n"), LIMITS, urgent(nominatedNodeName="n", conditions=waiting))
    desk.extender.adopt_waiting()
    assert desk.passing(limited("rival", "6Gi"), "n") == []


def test_a_new_leader_wakes_the_waiting_pods_that_fit_by_priority():
    waiting = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    desk = Desk(
        node("n"),
        theirs("low", status=waiting),
        theirs("high", status=waiting, priority=5),
        theirs("large", "9", status=waiting),
        theirs("untried"),
        theirs("own", status=waiting, schedulerName="loadline"),
    )
    desk.extender.adopt_waiting()
    assert desk.due() == ["high", "low"]

    # Another replica may have refused it again between two terms of this one.
    desk.extender.set_aside["default/low"].woken = True
    assert desk.due() == ["high"]
    desk.extender.adopt_waiting()
    assert desk.due() == ["high", "low"]
