"""Evictions on random clusters with priorities, gangs, budgets and disruption budgets."""

import random
from collections import Counter
from typing import NamedTuple

import pytest

from scheduler.analysis.rehearsal import rehearsal
from tests.engine.eviction.scenes import Scene
from tests.support.engine import World
from tests.support.fingerprint import fingerprint

SEEDS = range(1500)


class Played(NamedTuple):
    seed: int
    scene: Scene
    victims: set
    later_victims: list
    bound: dict
    trial_left_a_trace: bool


def play(seed):
    scene = Scene(random.Random(seed))
    world = World(*scene.manifests(), seed=seed)
    waiting, before = list(world.engine.queue.entries), fingerprint(world.cluster)
    with rehearsal(world.engine, waiting) as understudy:
        while begun := understudy.decide():
            list(begun[1])
    trace = fingerprint(world.cluster) != before
    # Only the first decision, since members beyond a gang's minimum go on to preempt for themselves.
    for decision in world.decide():
        world.note(decision)
    first = [each for each in scene.placed if each.name in world.evicted]
    world.evicted.clear()
    # The victims end one at a time, and the preemptor is woken for each.
    world.terminate(*(f"{each.namespace}/{each.name}" for each in first))
    later, bound = [], {}
    for each in first:
        later += world.evicted if not bound else []
        bound |= world.remove(f"{each.namespace}/{each.name}").run()
    return Played(seed, scene, set(first), later, bound, trace)


@pytest.fixture(scope="module")
def played():
    return list(map(play, SEEDS))


def seeds_where(played, is_wrong):
    return [each.seed for each in played if is_wrong(each)]


def test_each_eviction_lets_its_preemptor_in(played):
    assert seeds_where(played, lambda it: it.victims and not it.scene.fits(it.victims)) == []
    assert seeds_where(played, lambda it: it.victims and len(it.bound) < it.scene.minimum) == []
    assert seeds_where(played, lambda it: it.later_victims) == []


def test_only_those_are_evicted_who_may_be(played):
    assert seeds_where(played, lambda it: it.victims - it.scene.evictable) == []


def test_no_victim_could_have_been_spared(played):
    assert (
        seeds_where(played, lambda it: any(it.scene.fits(it.victims - {each}) for each in it.victims)) == []
    )


def test_an_allowance_is_overrun_only_when_nothing_else_would_do(played):
    assert (
        seeds_where(played, lambda it: it.scene.overruns(it.victims) and it.scene.fits_within_allowances())
        == []
    )


def test_nobody_waits_who_could_evict(played):
    def waits_in_vain(it):
        return not (it.victims or it.scene.fits(set())) and it.scene.fits(it.scene.evictable)

    assert seeds_where(played, waits_in_vain) == []


def test_the_cache_is_its_old_self_after_a_trial(played):
    assert seeds_where(played, lambda it: it.trial_left_a_trace) == []


def test_the_scenes_cover(played):
    seen = Counter()
    for it in filter(lambda it: it.victims, played):
        kind = (
            "a lone pod"
            if len(it.scene.waiting) == 1
            else "like members"
            if it.scene.alike
            else "unlike members"
        )
        seen[kind] += 1
        seen[kind, "overruns"] += it.scene.overruns(it.victims)
        seen[kind, "evicts on another node"] += bool(
            {each.node for each in it.victims} - set(it.bound.values())
        )
    assert len(seen) == 9 and min(seen.values()) >= 10
