"""After any trial, however it ends, the cache is its old self."""

import dataclasses
import random
from contextlib import suppress

import msgspec
import pytest

from scheduler.analysis.rehearsal import offline_engine, rehearsal
from scheduler.cache import peers
from scheduler.cache.holds import Hold
from scheduler.cache.storage.store import Storage
from scheduler.model.storage import CSINode
from tests.cache.test_equivalence import POLICY, random_node, random_pod, state, step
from tests.cache.test_storage import History
from tests.support.engine import World
from tests.support.fingerprint import fingerprint
from tests.support.objects import disruption_budget, namespace, node, pod
from tests.support.storage import DRIVER, csi_node


class Interrupted(Exception):
    pass


def meddle(rng, world, depth=0):
    """Everything that a trial can undo, with trials inside it."""
    cluster = world.cluster
    for _ in range(rng.randrange(25)):
        some = rng.choice(list(cluster.pods.values()) or [None])
        slot = rng.choice(list(cluster.nodes.records) or [None])
        waits = some and not (some.placed or some.finished or some.terminating) and slot is not None
        match rng.choice(
            [
                "move",
                "move",
                "hold",
                "evict",
                "pod",
                "change",
                "no pod",
                "nodes",
                "no node",
                "decide",
                "trial",
            ]
        ):
            case "move" if some and some.placed:
                cluster.unplace(some)
            case "move" if waits and world.engine.evaluate(some).feasible[slot]:
                cluster.place(some, slot)
            case "hold" if some in cluster.holds:
                cluster.release_hold(some)
            case "hold" if waits:
                cluster.hold(some, Hold(cluster.slots.names[slot]))
            case "evict" if some and some.placed:
                cluster.set_evicting(some, not some.evicting)
            case "pod":
                world.add(
                    random_pod(
                        rng,
                        f"p{rng.randrange(40)}",
                        node=rng.choice([None, "n1", "nowhere"]),
                        metadata={"uid": str(rng.random())},
                    )
                )
            case "change" if some:
                change = rng.choice(
                    [{"terminating": True}, {"phase": "Succeeded"}, {"version": "2"}, {"labels": {}}]
                )
                world.engine.observe_pod(dataclasses.replace(some, **change))
            case "no pod" if some:
                world.remove(some.key)
            case "nodes":
                world.add(*(random_node(rng, f"n{rng.randrange(60)}") for _ in range(rng.choice([1, 20]))))
            case "no node" if slot is not None:
                world.remove(cluster.slots.names[slot], "Node")
            case "decide" if waits and some in world.engine.queue.entries:
                world.engine.decide_pod(some)
            case "trial" if depth < 2:
                check_a_trial(rng, world, depth + 1)


def check_a_trial(rng, world, depth=0):
    engine, before = world.engine, fingerprint(world.cluster)
    with suppress(Interrupted), rehearsal(engine, engine.queue.entries) as world.engine:
        meddle(rng, world, depth)
        if rng.random() < 0.3:
            raise Interrupted
    world.engine = engine
    assert fingerprint(world.cluster) == before


@pytest.mark.parametrize("seed", range(30))
def test_with_gangs_affinity_and_budgets(seed, monkeypatch):
    monkeypatch.setattr(peers, "_FEW_PODS", 32 * (seed % 2))
    rng, world, truth = random.Random(seed), World(POLICY, disruption_budget("x", 1, {"app": "x"})), {}
    probes = [random_pod(rng, "probe") for _ in range(4)]
    for _ in range(5):
        for _ in range(40):
            step(rng, world, truth)
        answers = state(world, probes)
        check_a_trial(rng, world)
        assert state(world, probes) == answers


@pytest.mark.parametrize("seed", range(6))
def test_with_volumes(seed):
    history = History(random.Random(seed))
    for _ in range(10):
        for _ in range(30):
            history.step()
        check_a_trial(history.rng, history.world)


def test_the_comparison_sees_a_step_that_is_not_undone(monkeypatch):
    world = World(node("n"), pod("p", 1, node="n"))
    before = fingerprint(world.cluster)
    with world.cluster.trial():
        monkeypatch.setattr(world.cluster._undo, "record", lambda *_: None)
        world.cluster.set_evicting(world.pod("p"), True)
    assert fingerprint(world.cluster) != before


def test_what_a_trial_cannot_undo_is_refused():
    world = World()
    with world.cluster.trial(), pytest.raises(AssertionError, match="cannot undo"):
        world.add(namespace("new"))


def test_an_allocators_objects_are_put_back():
    engine = offline_engine("loadline")
    limits = engine.cluster.allocator(Storage).attached.limits

    def limit(name, most):
        engine.observe(msgspec.convert(csi_node(name, {DRIVER: most}), CSINode))

    limit("old", 1)
    before = dict(limits[DRIVER].by_place)
    with engine.cluster.trial():
        limit("old", 2)
        limit("new", 3)
        assert limits[DRIVER].by_place.keys() == {"old", "new"}
    assert limits[DRIVER].by_place == before
