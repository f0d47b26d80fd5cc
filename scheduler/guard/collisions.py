"""Whether a pod breaks a rule on a node only because of pods that its scheduler may not have seen."""

from itertools import islice
from typing import NamedTuple

from scheduler.cache.peers import PodQuery
from scheduler.engine.engine import Engine
from scheduler.model.record import PodRecord
from scheduler.rules.profile import Profile, checks_of
from scheduler.rules.rule import Check, Watched

# Of the pods on other nodes, only so many of the newest are looked at. A race is about the last few.
_NEWEST = 1000


class Collision(NamedTuple):
    reasons: list[str]
    pods: list[PodRecord]


class Findings(NamedTuple):
    collision: Collision | None
    suits_node: bool
    """Whether the node would take the pod, but for Loadline's new pods and those that are only counted.

    Rules that span nodes are left out, since the bindings of a burst come in any order.
    """


def examine(engine: Engine, profile: Profile, pod: PodRecord, slot: int) -> Findings:
    broken = _broken(engine, profile, pod, slot)
    if not broken:
        return Findings(None, True)
    collision, rest = _without_ours(engine, profile, pod, slot, broken)
    counted = [each for each in engine.counts.stand_ins() if each.slot == slot]
    if rest and counted:
        # A count that comes to nothing must not hide a collision.
        with engine.cluster.trial(without=counted):
            hidden, rest = _without_ours(engine, profile, pod, slot, _broken(engine, profile, pod, slot))
        collision = collision or hidden
    return Findings(collision, all(each.watched for each in rest))


def _broken(engine: Engine, profile: Profile, pod: PodRecord, slot: int) -> list[Check]:
    return [check for _, check in checks_of(profile.attempt(engine.cluster, pod)) if check.refused[slot]]


def _without_ours(
    engine: Engine, profile: Profile, pod: PodRecord, slot: int, broken: list[Check]
) -> tuple[Collision | None, list[Check]]:
    """Gives what is still broken, too."""
    ours = _suspects(engine, pod, slot, broken)
    if not ours:
        return None, broken
    with engine.cluster.trial(without=ours):
        rest = _broken(engine, profile, pod, slot)
    remaining = {each.reason for each in rest}
    mended = list(dict.fromkeys(each.reason for each in broken if each.reason not in remaining))
    return Collision(mended, ours) if mended else None, rest


def _suspects(engine: Engine, pod: PodRecord, slot: int, broken: list[Check]) -> list[PodRecord]:
    """A check that spans nodes says which pods it watches. Any other looks at this node alone."""
    there = engine.cluster.pods_on[slot]
    suspects = {} if all(each.watched for each in broken) else dict(there)
    if watched := [each for check in broken for each in check.watched or ()]:
        for other in (*there, *islice(engine.recent.newest_first(), _NEWEST)):
            if any(_concerns(each, other) for each in watched):
                suspects[other] = None
    return [each for each in suspects if _may_be_unseen(engine, each, pod)]


def _may_be_unseen(engine: Engine, other: PodRecord, pod: PodRecord) -> bool:
    """Whether Loadline placed `other`, and perhaps after the pod's node was chosen.

    That can be long ago, since a binding may wait minutes for its scheduler's rate limit or for a volume.
    """
    if other.assumed:
        return other in engine.queue.entries
    return other in engine.recent or (engine.takes(other) and other.since >= pod.since > "")


def _concerns(watched: Watched, pod: PodRecord) -> bool:
    if isinstance(watched.pods, PodQuery):
        return watched.pods.matches(pod)
    return watched.pods in pod.shape.constraints.anti_affinity
