"""Two pods cannot listen on the same port of a node."""

from collections.abc import Iterable, Iterator

from scheduler.cache.changes import Change
from scheduler.cache.columns import NodeCounts, Vector
from scheduler.cache.presence import Crowd, Presence
from scheduler.model.record import PodRecord, Standing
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

    def clashing(presence: Presence) -> dict[tuple[HostPort, Standing], NodeCounts]:
        return {
            key: counts
            for key, counts in presence.ports.items()
            if key[0].number in numbers and clashes(key[0])
        }

    def summed(counts: Iterable[NodeCounts]) -> Vector:
        return sum((each.vector(cluster.slots) for each in counts), cluster.slots.zeros.values)

    def total(crowd: Crowd) -> Vector:
        return summed(counts for key, counts in clashing(crowd.presence).items() if key[1] in crowd.standings)

    numbers = {each.number for each in wanted}
    taken = clashing(cluster.placed)

    def detail(slot: int) -> str:
        ports = sorted(
            {
                f"{port.number}/{port.protocol}"
                for (port, _), counts in taken.items()
                if slot in counts.by_slot
            }
        )
        return f"already serves host port {', '.join(ports)}" if ports else "has a host port set aside"

    yield Check.of_room(Room(-summed(taken.values()), 0, share, total=total), REASON, detail)


FILTER = Filter("NodePorts", checks, Change.POD_LEFT)
