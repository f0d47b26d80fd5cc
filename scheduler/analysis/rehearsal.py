"""What would happen if: trials in the live cache, each of which is undone."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.cache.gangs import gang_key
from scheduler.cache.nodes import NodeRecord
from scheduler.engine.decisions import Bind, Evict, Wait
from scheduler.engine.engine import Engine
from scheduler.engine.gangs.arranger import Arrangement, Arranger
from scheduler.engine.gangs.placer import GangPlacer
from scheduler.engine.placer import Placer
from scheduler.engine.queue import Queue
from scheduler.model.pod import PodSpec
from scheduler.model.record import PodRecord
from scheduler.model.shape import shape_of
from scheduler.rules.volumes import filters

# As in a plan, so that the two break a tie alike.
_SEED = 0


class Rehearsal(NamedTuple):
    decision: Bind | Wait
    victims: list[PodRecord]


@contextmanager
def unnoticed(engine: Engine) -> Iterator[None]:
    """Trials inside this wake no waiting pod."""
    engine.queue.notice(engine.cluster.take_changes())
    try:
        yield
    finally:
        engine.cluster.take_changes()


def waiting_with(cluster: Cluster, pod: PodRecord) -> list[PodRecord]:
    """The pods that its scheduler decides in one step with this one, itself included, in order of arrival."""
    gang = cluster.gangs.of(pod)
    if gang is None:
        return [pod]
    members = filter(gang.waiting.__contains__, cluster.pods.values())
    return [each for each in members if each.scheduler_name == pod.scheduler_name]


def rehearse(cluster: Cluster, pod: PodRecord) -> Rehearsal:
    """The decision of the placers that `run` uses, on a queue of their own."""
    queue, holds = Queue(lambda: 0.0), dict(cluster.holds)
    placer = Placer(cluster, queue, lambda: 0.0, random.Random(_SEED))
    gang_placer, members = GangPlacer(placer), waiting_with(cluster, pod)
    for member in members:
        queue.add(member)
    victims: list[PodRecord] = []
    try:
        # A member that is left over when its gang starts is decided on the second turn.
        while True:
            gang = cluster.gangs.of(pod)
            decisions = gang_placer.decide(gang, pod) if gang else placer.decide(pod)
            victims += [each.victim for each in decisions if isinstance(each, Evict)]
            for decision in decisions:
                if not isinstance(decision, Evict) and decision.pod is pod:
                    return Rehearsal(decision, victims)
    finally:
        for member in members:
            if member.placed:
                cluster.forget(member)
        for victim in victims:
            victim.evicting = False
        cluster.holds.clear()
        cluster.holds.update(holds)


def try_gang(cluster: Cluster, members: list[PodRecord], need: int) -> Arrangement:
    with holds_lifted(cluster, members) as preferred:
        return Arranger(cluster, members, need, random.Random(_SEED)).best(preferred)


@contextmanager
def holds_lifted(cluster: Cluster, members: list[PodRecord]) -> Iterator[dict[PodRecord, str]]:
    """Members are not kept out of the room that is held for each other. Gives the nodes that were held."""
    holds = dict(cluster.holds)
    try:
        yield {each: cluster.holds.pop(each).node for each in members if each in holds}
    finally:
        cluster.holds.clear()
        cluster.holds.update(holds)


@contextmanager
def placed(cluster: Cluster, slots: Mapping[PodRecord, int]) -> Iterator[None]:
    try:
        for pod, slot in slots.items():
            cluster.move(pod, slot)
            if pod.volumes:
                filters.reserve(cluster, pod)
        yield
    finally:
        for pod in slots:
            cluster.forget(pod)


@contextmanager
def respecified(specs: Mapping[PodRecord, PodSpec]) -> Iterator[None]:
    """For waiting pods only: the cache counts nothing of theirs that a filter reads."""
    before = {pod: (pod.shape, pod.demand) for pod in specs}
    try:
        for pod, spec in specs.items():
            pod.shape = shape_of(spec, pod.namespace)
            pod.demand = pod.shape.demand
        yield
    finally:
        for pod, (shape, demand) in before.items():
            pod.shape, pod.demand = shape, demand


@contextmanager
def ungated(cluster: Cluster, pod: PodRecord) -> Iterator[None]:
    """A gang's gates are taken to open together, as a queueing controller opens them."""
    key = gang_key(pod)
    peers = cluster.pods.values() if key and pod.gated else [pod]
    gated = [each for each in peers if each.gated and gang_key(each) == key and not each.terminating]
    with respecified({each: replace(each.shape.spec, scheduling_gates=()) for each in gated}):
        # A gated pod is in no gang.
        for each in gated:
            cluster.gangs.count(each, 1)
        try:
            yield
        finally:
            for each in gated:
                cluster.gangs.count(each, -1)


@contextmanager
def node_replaced(cluster: Cluster, slot: int, node: NodeRecord) -> Iterator[None]:
    def put(record: NodeRecord) -> None:
        if cluster.nodes.put(slot, record):
            cluster.daemon_memo.clear()

    before = cluster.nodes.records[slot]
    put(node)
    try:
        yield
    finally:
        put(before)
