"""What to do about a gang that is complete: start it, evict for it, reserve for it, or let it wait.

Proposing changes nothing, so it can be done on a copy of the cache.
"""

from dataclasses import dataclass, field

from scheduler.cache.holds import Hold
from scheduler.engine.eviction.harm import overruns
from scheduler.engine.gangs.arrangement import Arrangement, holds_lifted
from scheduler.engine.gangs.arranger import Arranger
from scheduler.engine.gangs.clearing import clear_for, mended
from scheduler.engine.gangs.reservation import Reservations, Turn
from scheduler.engine.placer import Placer
from scheduler.model.record import PodRecord


@dataclass
class Proposal:
    arrangement: Arrangement
    """With nobody evicted."""
    fits: bool = False
    cleared: Arrangement | None = None
    overruns: int = 0
    mendings: int = 0
    reserved: dict[PodRecord, Hold] = field(default_factory=dict)
    turn: Turn | None = None


def propose(
    placer: Placer,
    reservations: Reservations,
    key: str,
    members: list[PodRecord],
    need: int,
    earlier: Proposal | None,
) -> Proposal:
    """With an `earlier` one that evicts, it only mends that. If it cannot, it proposes nothing."""
    cluster = placer.cluster
    with holds_lifted(cluster, members) as held:
        arranger = Arranger(cluster, placer.profile, members, need, placer.rng)
        arrangement = arranger.best(held)
        if len(arrangement.slots) >= need:
            return Proposal(arrangement, fits=True)
        if arrangement.refusal and arrangement.refusal.stranding:
            return Proposal(arrangement, turn=reservations.due(key, arranger, held, placer.clock())[1])
        if earlier and earlier.cleared:
            cleared = mended(arranger, earlier.cleared)
            if not cleared or overruns(cluster, cleared.all_victims) > earlier.overruns:
                return Proposal(arrangement)
            return Proposal(
                arrangement, cleared=cleared, overruns=earlier.overruns, mendings=earlier.mendings + 1
            )
        if cleared := clear_for(arranger, held):
            return Proposal(arrangement, cleared=cleared, overruns=overruns(cluster, cleared.all_victims))
        reserved, turn = reservations.due(key, arranger, held, placer.clock())
        return Proposal(arrangement, reserved=reserved, turn=turn)
