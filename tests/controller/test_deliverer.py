"""How the wait for a volume ends when its request is already on the object, so that nothing is sent."""

import asyncio
from contextlib import nullcontext

import pytest

from scheduler.cache.allocator import DeliveryError
from scheduler.cache.storage.store import Storage
from scheduler.controller import deliverer
from tests.support.engine import World
from tests.support.objects import node
from tests.support.storage import DRIVER, bound, claim, reference, selected, storage_class, user, volume

UID = {"uid": "x1"}
BINDING = [claim("x", metadata=UID), volume("pv-x", claimRef=reference("x", **UID))]
PROVISIONING = [claim("x", of="made", metadata=UID | selected("a"))]
BOUND_CLAIM, BOUND_VOLUME = bound("x", metadata=UID)
TIMED_OUT = 'PVC "x" was not bound within 0.05 s'

CASES = {
    "bound": (BINDING, [BOUND_CLAIM], None),
    "provisioned": (PROVISIONING, [BOUND_CLAIM, BOUND_VOLUME], None),
    "bound to another volume that the node reaches": (
        BINDING,
        [BOUND_CLAIM | {"spec": {"volumeName": "w"}}, volume("w")],
        None,
    ),
    "nothing happens": (PROVISIONING, [], TIMED_OUT),
    "the new volume is never seen": (PROVISIONING, [BOUND_CLAIM], TIMED_OUT),
    "the binding is never completed": (BINDING, [claim("x", metadata=UID, volumeName="pv-x")], TIMED_OUT),
    "the binding is undone": (BINDING, [volume("pv-x")], 'pv "pv-x" is no longer free for PVC "x"'),
    "the volume is deleted": (BINDING, ["pv-x"], 'pv "pv-x" was deleted'),
    "the claim is replaced": (BINDING, bound("x", metadata={"uid": "x2"}), 'PVC "x" was deleted'),
    "another node is selected": (
        PROVISIONING,
        [claim("x", of="made", metadata=UID | selected("b"))],
        'provisioning failed for PVC "x"',
    ),
}


async def outcome(world, changes):
    sender, delivery = (
        deliverer.Deliverer(None, lambda: None),
        world.cluster.allocator(Storage).delivery(world.cluster, world.pod("p")),
    )
    task = asyncio.create_task(sender.deliver(delivery, lambda: True, nullcontext))
    await asyncio.sleep(0)
    assert not task.done()
    for each in changes:
        if isinstance(each, str):
            world.remove(each, "PersistentVolume")
        else:
            world.add(each)
    sender.notice()
    try:
        return await task
    except DeliveryError as error:
        return str(error)


@pytest.mark.parametrize(("objects", "changes", "problem"), CASES.values(), ids=CASES)
def test_the_wait_ends(monkeypatch, objects, changes, problem):
    monkeypatch.setattr(deliverer, "TIMEOUT_SECONDS", 0.05 if problem == TIMED_OUT else 60)
    world = World(node("a"), storage_class("local"), storage_class("made", DRIVER), *objects, user("p", "x"))
    assert world.run() == {"p": "a"}
    assert asyncio.run(outcome(world, changes)) == problem
