"""After any history, the storage counts and the answers drawn from them equal those built afresh."""

import copy
import random
from collections import Counter

import pytest

from scheduler.cache.storage.store import Storage
from tests.parity.subject import key_of
from tests.support.engine import World
from tests.support.objects import ZONE, node, pod
from tests.support.random_storage import cluster_storage, pod_volumes

NAMES = [f"n{i}" for i in range(12)]


def universe(rng):
    """Every universe has the same names, so an object of one is an update of its namesake in another."""
    nodes = [node(name, labels={ZONE: f"z{rng.randrange(4)}"}) for name in NAMES]
    storage = cluster_storage(rng, nodes)
    pods = [pod(f"p{i}", node=rng.choice(NAMES) if i < 20 else None) for i in range(50)]
    for each in pods:
        each["metadata"]["uid"] = each["metadata"]["name"]
        each["spec"]["volumes"], made = pod_volumes(rng, storage, each)
        storage += made
        for owner in (owner for obj in made for owner in obj["metadata"].get("ownerReferences", ())):
            owner["uid"] = owner["name"]
    return nodes + storage + pods


class History:
    def __init__(self, rng):
        self.rng, self.world, self.objects = rng, World(), {}
        first = universe(rng)
        self.pool = first + universe(rng)
        for each in rng.sample(first, len(first) * 3 // 4):
            self.put(each)

    def put(self, obj):
        identity = obj["kind"], key_of(obj)
        if obj["kind"] == "Pod":
            self.remove(identity)
        self.objects[identity] = obj
        self.world.add(obj)

    def remove(self, identity):
        self.objects.pop(identity, None)
        self.world.engine.remove(*identity)

    def step(self):
        rng, world, roll = self.rng, self.world, self.rng.random()
        assumed = [each for each in world.cluster.pods.values() if each.assumed]
        if roll < 0.55:
            self.put(rng.choice(self.pool))
        elif roll < 0.75:
            self.remove(rng.choice(list(self.objects)))
        elif roll < 0.85 or not assumed:
            world.run()
        elif roll < 0.95:
            world.engine.not_bound(rng.choice(assumed), refused=True)
        else:
            record = rng.choice(assumed)
            seen = self.objects["Pod", record.key] = copy.deepcopy(self.objects["Pod", record.key])
            seen["spec"]["nodeName"] = world.cluster.node_of(record)
            world.add(seen)

    def afresh(self):
        objects, old = list(self.objects.values()), self.world.cluster
        world = World(*self.rng.sample(objects, len(objects)))
        for record in old.pods.values():
            if record.assumed:
                placed = copy.deepcopy(self.objects["Pod", record.key])
                placed["spec"]["nodeName"] = old.node_of(record)
                world.add(placed)
        for allocation in old.allocator(Storage).allocations.values():
            world.cluster.allocator(Storage).take(allocation)
        return world


def counts(world):
    storage, names = world.cluster.allocator(Storage), world.cluster.slots.names

    def by_name(tally):
        return {key: {names[slot]: n for slot, n in each.by_slot.items()} for key, each in tally.items()}

    return {
        "claims": by_name(storage.claim_users),
        "disks": by_name(storage.disk_users),
        "mounts": storage.attached.mounts,
        "attachments": storage.attached.attachments,
        "used": {driver: each.by_place for driver, each in storage.attached.used.items()},
        "limits": {driver: each.by_place for driver, each in storage.attached.limits.items()},
        "free": storage.free.by_class,
        "in flight": {name: each.by_place for name, each in storage.capacities.in_flight.items()},
    }


def answers(world, pods):
    found = {}
    for each in pods:
        evaluation = world.evaluate(each)
        for slot, record in world.cluster.nodes.records.items():
            found[key_of(each), record.name] = [reason[:2] for reason in evaluation.reasons(slot)]
    return found


@pytest.mark.parametrize("seed", range(6))
def test_counts_and_answers_equal_those_built_afresh(seed):
    history = History(random.Random(seed))
    world, allocated_seen = history.world, 0
    for _ in range(12):
        for _ in range(30):
            history.step()
        fresh = history.afresh()
        assert counts(world) == counts(fresh)
        waiting = [history.objects["Pod", key] for key, each in world.cluster.pods.items() if not each.placed]
        assert answers(world, waiting) == answers(fresh, waiting)
        allocated = {
            each
            for own in world.cluster.allocator(Storage).allocations.values()
            for each in own
            if each.volume
        }
        assert max(Counter(each.volume for each in allocated).values(), default=1) == 1
        allocated_seen += len(allocated)
    assert allocated_seen

    for identity in list(history.objects):
        history.remove(identity)
    assert not any(counts(world).values())
    empty = vars(Storage(world.cluster.slots))
    assert all(
        value == empty[name]
        for name, value in vars(world.cluster.allocator(Storage)).items()
        if isinstance(value, dict)
    )
