"""A search that outlasts its limit runs on a copy, and its finding is checked again before any action."""

import random
from functools import partial

import pytest

from scheduler.engine.decisions import Bind, Evict
from scheduler.engine.searches import LongSearch
from scheduler.engine.waiting.entry import State
from tests.engine.histories import History
from tests.engine.waiting.test_retries import overslept
from tests.support.engine import World
from tests.support.fingerprint import fingerprint
from tests.support.objects import disruption_budget, gang_labels, node, pod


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
                if step.is_final:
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


def members(count, cpu=2):
    return [pod(f"m{i}", cpu, priority=9, labels=gang_labels("g", count)) for i in range(count)]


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
                found.append(search.is_final)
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
