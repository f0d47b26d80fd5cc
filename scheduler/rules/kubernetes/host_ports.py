"""Two pods cannot listen on the same port of a node."""

from collections.abc import Iterator

import numpy as np

from scheduler.cache.changes import Change
from scheduler.model.record import PodRecord
from scheduler.model.shape import HostPort
from scheduler.rules.rule import Attempt, Check, Filter, Room

REASON = "node(s) didn't have free ports for the requested pod ports"


def checks(attempt: Attempt) -> Iterator[Check]:
    cluster, wanted = attempt.cluster, attempt.pod.shape.host_ports
    if not wanted:
        return

    def clashes(port: HostPort) -> bool:
        return any(map(port.clashes_with, wanted))

    def share(other: PodRecord, _: int) -> int:
        return sum(map(clashes, other.shape.host_ports))

    numbers = {each.number for each in wanted}
    taken = {
        port: counts for port, counts in cluster.ports.items() if port.number in numbers and clashes(port)
    }
    spare = np.zeros(cluster.slots.size, np.int64)
    for counts in taken.values():
        spare -= counts.vector(cluster.slots)

    def detail(slot: int) -> str:
        ports = sorted(
            {f"{port.number}/{port.protocol}" for port, counts in taken.items() if slot in counts.by_slot}
        )
        return f"already serves host port {', '.join(ports)}" if ports else "has a host port set aside"

    yield Check.of_room(Room(spare, 0, share), REASON, detail)


FILTER = Filter("NodePorts", checks, Change.POD_LEFT)
