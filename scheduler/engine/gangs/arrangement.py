"""Where a gang's members would go, and who would have to leave."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain

from scheduler.cache.cluster import Cluster
from scheduler.cache.holds import Hold
from scheduler.engine.placement.refusal import Refusal
from scheduler.model.devices.claims import Grant
from scheduler.model.record import PodRecord


@dataclass
class Arrangement:
    slots: dict[PodRecord, int] = field(default_factory=dict)
    """In an order in which the members can be placed."""
    victims: dict[PodRecord, list[PodRecord]] = field(default_factory=dict)
    """By the member that evicts them."""
    refusal: Refusal | None = None
    """Of the first member that did not fit."""
    wakes: int = 0
    devices: dict[PodRecord, tuple[Grant, ...]] = field(default_factory=dict)
    """What each member got when it was confirmed."""

    @property
    def all_victims(self) -> list[PodRecord]:
        return list(chain.from_iterable(self.victims.values()))


@contextmanager
def holds_lifted(cluster: Cluster, pods: Iterable[PodRecord]) -> Iterator[dict[PodRecord, Hold]]:
    """A trial without these pods' holds, which it gives. Members must not be kept out by each other's."""
    held = {each: cluster.holds[each] for each in pods if each in cluster.holds}
    with cluster.trial():
        for pod in held:
            cluster.pace()
            cluster.release_hold(pod)
        yield held
