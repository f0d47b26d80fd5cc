"""What the columns say of holds and victims is what going through the pods would say."""

import random
from collections import Counter

import pytest

from scheduler.engine.eviction.rights import evictable_by
from scheduler.engine.eviction.search import Search
from scheduler.rules.profile import checks_of
from tests.engine import crowded
from tests.engine.histories import History
from tests.support.engine import World
from tests.support.objects import disruption_budget, pod


def waiting_pods():
    for seed in range(60):
        history = History(random.Random(seed), gangs=True)
        for _ in range(30):
            history.step()
            history.world.run()
            yield from (
                (history.world, each) for each in history.world.engine.queue.entries if not each.placed
            )


def test_the_columns_rule_out_just_what_the_pods_would_and_for_the_same_reasons():
    seen = Counter()
    for world, waiting in waiting_pods():
        verdict, removable = world.engine.evaluate(waiting), evictable_by(world.cluster, waiting)
        by_column, by_pod = Search(verdict, removable), Search(verdict, removable._replace(crowd=None))
        assert list(by_column.candidates()) == list(by_pod.candidates())
        assert by_column.reasons == by_pod.reasons
        seen["ruled out"] += by_pod.nodes_tried - by_column.nodes_tried

        cluster, holds = world.cluster, world.cluster.holds
        for (_, held), (_, free) in zip(verdict.checks, checks_of(verdict.attempt), strict=True):
            for slot in holds.on.keys() & cluster.nodes.records if held.room else ():
                taken = sum(free.room.share(each, slot) for each in holds.against(waiting, holds.on[slot]))
                assert held.room.spare[slot] == free.room.spare[slot] - taken
                seen[held.reason] += bool(taken)
    assert len(+seen) >= 9, seen


def varied(rng, size=300):
    world = World(
        *crowded.nodes(size, 16), *(disruption_budget(f"b{i}", i % 2, {"app": f"a{i}"}) for i in range(20))
    )
    for index in range(size):
        left = 16_000
        while left > 500:
            cpu = min(left, rng.choice([250, 500, 500, 1000, 1000, 2000, 4000]))
            labels, priority = {"app": f"a{rng.randrange(60)}"}, rng.choice([0, 10, 10, 20, 100, 100])
            world.add(pod(f"p{index}-{left}", f"{cpu}m", node=f"n{index}", labels=labels, priority=priority))
            left -= cpu
    return world


def test_on_a_large_cluster_the_victims_cost_no_more_than_the_best_of_kube_schedulers_sample():
    rng, outcomes = random.Random(0), Counter()
    world = varied(rng)
    for _ in range(150):
        verdict = world.evaluate(pod("urgent", f"{rng.randrange(600, 7000)}m", priority=50))
        search = Search(verdict, evictable_by(world.cluster, verdict.pod))
        ours, everyone = search.best(rng), list(search.candidates())
        theirs = min(each.harm for each in rng.sample(everyone, min(100, len(everyone))))
        outcomes[(ours.harm > theirs) - (ours.harm < theirs)] += 1
        assert ours.budget_violations == min(each.budget_violations for each in everyone)
    assert outcomes[1] <= outcomes[-1], outcomes


LOOSENINGS = {
    "its status allows one": lambda world: world.add(disruption_budget("late", 2, {"app": "late"})),
    "it is deleted": lambda world: world.remove("default/late", "PodDisruptionBudget"),
    "an eviction is called off": lambda world: world.cluster.set_evicting(world.pod("sibling"), False),
    "the pod is relabelled": lambda world: world.add(pod("late", 4, node="n200", priority=5)),
}


@pytest.mark.parametrize("loosen", LOOSENINGS.values(), ids=LOOSENINGS)
def test_a_pod_that_a_spent_budget_shielded_is_the_best_victim_once(loosen):
    world = crowded.full(200, 1, 1).add(
        *crowded.nodes(201, 4)[200:], disruption_budget("late", 1, {"app": "late"})
    )
    world.add(pod("late", 4, node="n200", priority=5, labels={"app": "late"}))
    world.add(pod("sibling", node="n0", priority=99, labels={"app": "late"}))
    world.cluster.set_evicting(world.pod("sibling"), True)

    def best():
        verdict = world.evaluate(pod("urgent", 1, priority=9))
        return Search(verdict, evictable_by(world.cluster, verdict.pod)).best(random.Random(0))

    assert best().budget_violations
    loosen(world)
    assert [each.name for each in best().victims] == ["late"]
