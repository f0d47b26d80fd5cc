"""What would happen if: decisions and changes in the live cache, inside a trial."""

import dataclasses
import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from scheduler.cache.cluster import Cluster
from scheduler.engine.engine import Engine
from scheduler.engine.gangs.arrangement import Arrangement, holds_lifted
from scheduler.engine.gangs.arranger import Arranger
from scheduler.model.pod import PodSpec
from scheduler.model.record import PodRecord
from scheduler.model.shape import shape_of
from scheduler.rules.profile import Profile
from scheduler.rules.registry import DEFAULT_PROFILE


def seeded() -> random.Random:
    """Every analysis breaks a tie alike, and the same way each time."""
    return random.Random(0)


def offline_engine(
    scheduler_name: str, profile: Profile = DEFAULT_PROFILE, cluster: Cluster | None = None
) -> Engine:
    """It takes any scheduler's pods, and its clock stands still."""
    return Engine(
        scheduler_name,
        clock=lambda: 0.0,
        rng=seeded(),
        takes=lambda pod: True,
        profile=profile,
        cluster=cluster,
    )


@contextmanager
def rehearsal(
    engine: Engine, waiting: Iterable[PodRecord], profile: Profile | None = None
) -> Iterator[Engine]:
    """An engine on the same cache, with these pods in a queue of its own. All that it does is undone."""
    understudy = offline_engine(engine.scheduler_name, profile or engine.profile, engine.cluster)
    for pod in waiting:
        understudy.queue.add(pod)
    with engine.cluster.trial():
        yield understudy


def try_gang(engine: Engine, members: list[PodRecord], need: int) -> Arrangement:
    with holds_lifted(engine.cluster, members) as held:
        return Arranger(engine.cluster, engine.profile, members, need, seeded()).best(held)


def respecify(cluster: Cluster, pod: PodRecord, spec: PodSpec) -> None:
    """For a waiting pod, inside a trial."""
    shape = shape_of(spec, pod.namespace)
    cluster.put_pod(dataclasses.replace(pod, shape=shape, demand=shape.demand))
