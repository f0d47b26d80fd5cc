"""A search that outlasts its limit runs on a copy, and its finding is checked again before any action."""

import random
from functools import partial

import pytest

from scheduler.cache import peers
from scheduler.engine.decisions import Bind, Evict
from scheduler.engine.searches import LongSearch
from scheduler.engine.waiting.entry import State
from tests.engine import crowded
from tests.engine.histories import History
from tests.engine.waiting.test_retries import overslept
from tests.support.engine import World
from tests.support.fingerprint import fingerprint
from tests.support.objects import REQUIRED, ZONE, disruption_budget, gang_labels, node, pod


def run_slowly(world, meanwhile=lambda: None, between_steps=lambda: None, check=lambda decision: None):
    """Every search is a long one. `meanwhile` happens while it runs, and other pods are decided then too."""
    engine, placed, found = world.engine, {}, []
    engine.search_limit.seconds = -1
    world.now += 2
    while (begun := engine.decide()) or found:
        if not begun:
            engine.search_line.finish(found.pop())
            continue
        for step in begun[1]:
            if isinstance(step, LongSearch):
                found.append(step.run())
                if step.is_exclusive:
                    engine.search_line.finish(found.pop())
                else:
                    meanwhile()
            elif step:
                check(step)
                world.note(step)
                placed |= {step.pod.name: step.node} if isinstance(step, Bind) else {}
            else:
                between_steps()
    return placed


def once(happen):
    calls = iter([happen])
    return lambda: next(calls, lambda: None)()


def two_nodes(*more):
    lesser = pod("x", 2, node="a", priority=1, labels={"app": "x"}), pod("y", 2, node="b", priority=2)
    return World(node("a", 2), node("b", 2), disruption_budget("x", 1, {"app": "x"}), *lesser, *more)


def members(count, cpu=2, **fields):
    return [pod(f"m{i}", cpu, priority=9, labels=gang_labels("g", count), **fields) for i in range(count)]


# What happens during the search, and who is evicted then.
MEANWHILE = {
    "nothing": (lambda world: None, ["x"]),
    "the victim goes": (lambda world: world.remove("x"), []),
    "room comes free elsewhere": (lambda world: world.remove("y"), []),
    "a node comes": (lambda world: world.add(node("c", 2)), []),
    "the node goes": (lambda world: world.remove("a", "Node"), ["y"]),
    "the node is cordoned": (lambda world: world.add(node("a", 2, unschedulable=True)), ["y"]),
    "another scheduler fills the node": (
        lambda world: world.add(pod("t", 1, node="a", scheduler="t")),
        ["y"],
    ),
    "the allowance is used up": (lambda world: world.add(disruption_budget("x", 0, {"app": "x"})), ["y"]),
    "the preemptor goes": (lambda world: world.remove("m0"), []),
    "the preemptor loses its rights": (
        lambda world: world.add({"kind": "SchedulingPolicy", **NEVER}),
        [],
    ),
}
# With this, any change to a member's node calls for mending.
APART = crowded.apart({"app": "foe"}, required=True)
NEVER = {
    "apiVersion": "loadline.dev/v1alpha1",
    "metadata": {"name": "loadline"},
    "spec": {"preemption": "Never"},
}


@pytest.mark.parametrize("preemptor", [pod("m0", 2, priority=9), *members(1)], ids=["a lone pod", "a gang"])
@pytest.mark.parametrize(("happen", "victims"), MEANWHILE.values(), ids=MEANWHILE)
def test_victims_are_checked_again_when(preemptor, happen, victims):
    world = two_nodes(preemptor)
    run_slowly(world, once(lambda: happen(world)))
    assert world.evicted == victims


def next_search(world):
    """Goes through the next decision, which may end in a long search."""
    steps = list(filter(None, world.engine.decide()[1]))
    for step in steps:
        if not isinstance(step, LongSearch):
            world.note(step)
    return next((step for step in steps if isinstance(step, LongSearch)), None)


def in_a_copy(world, search):
    """As in another process, the search leaves the cache's version as it was."""
    revision, result = world.cluster.revision, search.run()
    world.cluster.revision = revision
    world.engine.search_line.finish(result)


@pytest.mark.parametrize("mendings", [0, 1, 2])
@pytest.mark.parametrize(("happen", "victims"), MEANWHILE.values(), ids=MEANWHILE)
def test_a_gangs_victims_are_checked_after_each_search_until_the_moment_of_use(mendings, happen, victims):
    world = two_nodes(*members(1, affinity=APART))
    world.engine.search_limit.seconds = -1
    for index in range(mendings):
        in_a_copy(world, next_search(world))
        world.add(pod(f"passing{index}", node="a", scheduler="t"))
    search = next_search(world)
    assert search.is_exclusive == (mendings == 2)
    in_a_copy(world, search)
    happen(world)
    run_slowly(world)
    assert world.evicted == victims


def test_a_change_that_cannot_bear_on_a_gangs_victims_costs_no_second_search():
    world = two_nodes(*members(1))
    world.engine.search_limit.seconds = -1
    in_a_copy(world, next_search(world))
    world.add(pod("elsewhere", node="b", scheduler="t"), pod("beside", node="a", scheduler="t"))
    assert (next_search(world), world.evicted) == (None, ["x"])


def test_a_victim_is_spared_if_another_pod_left_its_node_meanwhile():
    others = pod("x", 1, node="a", priority=1), pod("y", 1, node="a", priority=2)
    world = World(node("a", 3), *others, pod("high", 1, node="a", priority=99), *members(1))
    run_slowly(world, once(lambda: world.remove("high")))
    assert world.evicted == ["x"]


def test_nobody_is_evicted_for_a_place_that_a_pod_on_another_node_has_closed():
    apart = {"labelSelector": {"matchLabels": {"app": "foe"}}, "topologyKey": ZONE}
    world = World(node("a", 2, labels={ZONE: "z"}), node("b", 1, labels={ZONE: "z"}), pod("x", 2, node="a"))
    world.add(*members(1, affinity={"podAntiAffinity": {REQUIRED: [apart]}}))
    run_slowly(world, once(lambda: world.add(pod("foe", node="b", priority=99, labels={"app": "foe"}))))
    assert world.evicted == []


def test_a_gang_evicts_in_the_end_however_its_nodes_churn():
    world = two_nodes(*members(1, affinity=APART))
    world.engine.search_limit.seconds = -1
    for index in range(5):
        if search := next_search(world):
            in_a_copy(world, search)
            world.add(pod(f"passing{index}", node="a", scheduler="t"))
        else:
            break
    assert world.evicted == ["x"]


def test_a_gang_is_not_bound_into_room_that_was_taken_after_its_search_ended():
    world = World(node("a", 2), node("b", 2), *members(2))
    world.engine.search_limit.seconds = -1
    in_a_copy(world, next_search(world))
    assert run_slowly(world.add(pod("theirs", 2, node="a", scheduler="t"))) == {}


def test_a_gang_is_not_bound_if_the_node_of_a_member_that_it_has_placed_is_filled():
    world, filled = World(node("a", 2), node("b", 2), *members(2)), []

    def fill():
        for member in [each for each in map(world.pod, ["m0", "m1"]) if each.placed and not filled]:
            filled.append(world.add(pod("theirs", 2, node=world.cluster.node_of(member), scheduler="t")))

    assert run_slowly(world, between_steps=fill) == {}
    assert filled


def line_of(count):
    """The first pod's search is under way, and the others await theirs."""
    world = World(
        *(each for i in range(count) for each in (node(f"n{i}", 2), pod(f"v{i}", 2, node=f"n{i}"))),
        *(pod(f"p{i}", 2, f"{i + 1}Mi", priority=9) for i in range(count)),
    )
    world.engine.search_limit.seconds = -1
    [search, *_] = [next_search(world) for _ in range(count)]
    return world, search


def test_the_line_passes_over_pods_that_are_gone():
    world, search = line_of(4)
    in_a_copy(world, search)
    for name in ("p0", "p1", "p2"):
        world.remove(name)
    assert next_search(world)


def test_a_pod_in_line_gets_freed_room_before_a_newer_one():
    world, _ = line_of(2)
    world.remove("v1").add(pod("newer", 2, priority=9))
    assert [each.pod.name for each in world.decide() if isinstance(each, Bind)] == ["p0"]


def test_urgent_pods_that_keep_coming_do_not_keep_the_line_to_themselves():
    world, search = line_of(3)
    for index in range(2):
        world.add(pod(f"urgent{index}", 2, f"{index + 1}Gi", priority=99))
        assert next_search(world) is None
    world.remove("p0")
    served = []
    for _ in range(2):
        in_a_copy(world, search)
        served.append(world.engine.decide())
        [search] = served[-1][1]
        world.remove(served[-1][0].name)
    assert [each.name for each, _ in served] == ["urgent0", "p1"]


def test_a_selector_that_matches_many_is_counted_in_steps_while_pods_come_and_go(monkeypatch):
    monkeypatch.setattr(peers, "_PODS_IN_A_HURRY", 50)
    monkeypatch.setattr(peers, "_PODS_A_STEP", 5)
    web = {"labels": {"app": "web"}}
    world = World(*crowded.nodes(40), *(pod(f"w{i}", node=f"n{i % 40}", **web) for i in range(80)))
    world.engine.search_limit.seconds = 1
    world.add(pod("p", affinity=crowded.apart(web["labels"], required=True)))
    steps = 0
    for steps, step in enumerate(world.engine.decide()[1]):
        assert step is None
        if steps == 5:
            world.remove("w0").remove("w40").remove("w1").remove("w41").remove("w39").remove("w79")
            world.add(pod("early", node="n1", **web), pod("late", node="n39", **web))
    assert steps > 10
    assert world.run() == {"p": "n0"}
    assert world.feasible(pod("q", affinity=crowded.apart(web["labels"], required=True))) == {"n0"}


def test_a_pod_with_more_such_selectors_than_can_be_kept_is_told_so(monkeypatch):
    monkeypatch.setattr(peers, "_PODS_IN_A_HURRY", 0)
    terms = [{"topologyKey": "k", "labelSelector": {"matchExpressions": [other_than(i)]}} for i in range(600)]
    world = World(node("n"), pod("w", node="n"), pod("p", affinity={"podAntiAffinity": {REQUIRED: terms}}))
    world.engine.search_limit.seconds = 1
    assert world.add(pod("next")).run(0) == {"next": "n"}
    assert "terms each select thousands of pods" in world.waits["p"].message


def other_than(number):
    return {"key": "app", "operator": "NotIn", "values": [str(number)]}


def test_other_pods_are_placed_while_a_search_runs():
    world, order = two_nodes(*members(2), pod("small")), []
    run_slowly(world, check=lambda decision: order.append(type(decision)))
    assert order[0] is Bind
    assert order.count(Evict) == 2


def test_only_the_member_that_lost_its_node_gets_other_victims():
    world = World(
        *(node(f"n{i}", 2) for i in range(4)), *(pod(f"v{i}", 2, node=f"n{i}", priority=i) for i in range(4))
    )
    run_slowly(world.add(*members(3)), once(lambda: world.add(pod("t", 1, node="n1", scheduler="t"))))
    assert sorted(world.evicted) == ["v0", "v2", "v3"]


def test_a_pod_that_was_refused_on_old_news_is_tried_again():
    world = World(node("a", 2), pod("x", 1, node="a", priority=1), pod("high", 1, node="a", priority=99))
    world.add(*members(1))
    run_slowly(world, once(lambda: world.remove("high").add(pod("passing")).decide()))
    run_slowly(world)
    assert world.evicted == ["x"]


@pytest.mark.parametrize("when", ["meanwhile", "between_steps"])
@pytest.mark.parametrize(("nodes", "starts"), [(4, True), (3, False)], ids=["a node to spare", "none"])
def test_a_gang_is_not_bound_into_room_that_another_scheduler_took(when, nodes, starts):
    world = World(*(node(f"n{i}", 2 + (i < 3)) for i in range(nodes)), *members(3))

    def take_a_node():
        empty = next(
            each for each in ("n0", "n1", "n2") if not world.cluster.pods_on[world.cluster.slots.index[each]]
        )
        world.add(pod("theirs", 2, node=empty, scheduler="t"))

    placed = run_slowly(world, **{when: once(take_a_node)})
    assert len(placed) == 3 * starts == sum(world.pod(f"m{i}").placed for i in range(3))
    assert world.cluster.node_of(world.pod("theirs")) not in placed.values()


def test_a_gang_that_loses_a_member_between_steps_evicts_nobody():
    world = two_nodes(*members(2))
    run_slowly(world, between_steps=once(lambda: world.remove("m0")))
    assert (world.evicted, world.cluster.leaving, world.cluster.holds) == ([], set(), {})


def test_a_search_that_is_given_up_leaves_no_trace():
    for steps in range(60):
        world = two_nodes(*members(2))
        ticks = iter([0.0] * steps)
        world.engine.search_limit._clock, world.engine.search_limit.seconds = (
            lambda ticks=ticks: next(ticks, 9.0),
            1,
        )
        before = fingerprint(world.cluster)
        if steps and isinstance(next(world.engine.decide()[1]), LongSearch):
            assert fingerprint(world.cluster) == before
            given_up = steps
    assert given_up > 20


@pytest.mark.parametrize("seeds", [range(60), range(60, 120)], ids=str)
def test_under_churn_no_node_is_overfilled_and_no_pod_is_forgotten(seeds):
    for seed in seeds:
        history = History(random.Random(seed), gangs=True)
        world, rng = history.world, history.rng

        def check(decision, world=world, seed=seed):
            if isinstance(decision, Bind) and decision.pod.placed:
                slot, cluster = decision.pod.slot, world.cluster
                assert cluster.requested["cpu"][slot] <= cluster.nodes.allocatable["cpu"][slot], seed

        def sometimes(history=history, rng=rng):
            return rng.random() < 0.5 and history.step()

        for _ in range(20):
            history.step()
            run_slowly(world, sometimes, check=check)
        for _ in range(4):
            history.settle(partial(run_slowly, check=check))
        waiting = [entry for pod, entry in world.engine.queue.entries.items() if not pod.placed]
        assert {entry.state for entry in waiting} <= {State.UNSCHEDULABLE}, seed
        assert [name for name in overslept(world) if name.startswith("p")] == [], seed


def test_a_gang_that_awaits_its_victims_is_not_searched_in_vain_and_holds_nobody_up():
    world = two_nodes(*members(2))
    run_slowly(world)
    assert sorted(world.evicted) == ["x", "y"]

    def searches():
        world.now += 2
        found = []
        while begun := world.engine.decide():
            for search in [step for step in begun[1] if isinstance(step, LongSearch)]:
                found.append(search.is_exclusive)
                result = search.run()
                if len(found) == 1:
                    world.add(node("tiny", "1m"))
                world.engine.search_line.finish(result)
        return found

    world.remove("x")
    assert searches() == []
    world.terminate("y")
    assert set(searches()) == {False}
    assert sorted(world.evicted) == ["x", "y"]
