"""Which pods form a gang, and how far along each gang is."""

import re
from collections import Counter
from dataclasses import dataclass, field

from scheduler.cache.columns import bump
from scheduler.model.meta import Owner
from scheduler.model.record import PodRecord
from scheduler.model.workloads import PodGroup

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
NAME_LABEL = "pod-group.scheduling.sigs.k8s.io/name"
MINIMUM_LABEL = "pod-group.scheduling.sigs.k8s.io/min-available"

_COUNT = re.compile(r"[0-9]{1,9}")


class GangError(ValueError):
    """A gang whose minimum cannot be told."""


def gang_key(pod: PodRecord) -> str | None:
    name = pod.labels.get(GROUP_LABEL) or pod.labels.get(NAME_LABEL)
    return f"{pod.namespace}/{name}" if name else None


def stated_minimum(pod: PodRecord) -> str | None:
    """None if the pod leaves it to the PodGroup."""
    return None if pod.labels.get(GROUP_LABEL) else pod.labels.get(MINIMUM_LABEL)


@dataclass(eq=False)
class Gang:
    key: str
    waiting: dict[PodRecord, None] = field(default_factory=dict)
    placed: set[PodRecord] = field(default_factory=set)
    evicting: set[PodRecord] = field(default_factory=set)
    """Those of `placed` that Loadline is evicting."""
    finished: set[PodRecord] = field(default_factory=set)
    live: Counter[Owner | None] = field(default_factory=Counter)
    succeeded: Counter[Owner | None] = field(default_factory=Counter)
    failed: Counter[Owner | None] = field(default_factory=Counter)
    minimums: Counter[str | None] = field(default_factory=Counter)
    """What the live members' labels say."""

    def outcomes(self, minimum: int) -> tuple[int, int]:
        """How many members of this run succeeded, and how many failed.

        Runs may share a name, as a CronJob's do. If the owners with no live member had a whole minimum
        of their own, theirs was an earlier run.
        """
        succeeded, failed = (
            sum(count for owner, count in ended.items() if owner in self.live)
            for ended in (self.succeeded, self.failed)
        )
        if self.live and len(self.finished) - succeeded - failed >= minimum:
            return succeeded, failed
        return self.succeeded.total(), self.failed.total()

    def started(self, minimum: int) -> int:
        """Members that count towards the minimum already."""
        return len(self.placed) + (self.outcomes(minimum)[0] if self.finished else 0)


class Gangs:
    def __init__(self) -> None:
        self.by_key: dict[str, Gang] = {}
        self.groups: dict[str, PodGroup] = {}

    def of(self, pod: PodRecord) -> Gang | None:
        key = gang_key(pod) if self.by_key else None
        return self.by_key.get(key) if key else None

    def count(self, pod: PodRecord, sign: int) -> None:
        """Called with -1 before a pod changes, and with 1 after."""
        key = gang_key(pod)
        if key is None or pod.terminating or pod.gated:
            return
        gang = self.by_key.get(key) or self.by_key.setdefault(key, Gang(key))
        if pod.finished:
            bump(gang.succeeded if pod.phase == "Succeeded" else gang.failed, pod.owner, sign)
        else:
            bump(gang.live, pod.owner, sign)
            bump(gang.minimums, stated_minimum(pod), sign)
        if pod.finished:
            (gang.finished.add if sign > 0 else gang.finished.remove)(pod)
        else:
            _file(gang, pod, sign > 0)
        if not (gang.live or gang.finished):
            del self.by_key[key]

    def refile(self, pod: PodRecord) -> None:
        """A pod was placed, unplaced or chosen as a victim, and is otherwise as it was counted."""
        if (gang := self.of(pod)) and not (pod.terminating or pod.gated):
            _file(gang, pod, True)

    def minimum(self, gang: Gang) -> int:
        stated = {self._read(gang, each) for each in gang.minimums or [None]}
        if len(stated) > 1:
            values = ", ".join(map(str, sorted(stated)))
            raise GangError(f"the members of gang {gang.key} disagree on its minimum: {values}")
        return stated.pop()

    def shortfall(self, gang: Gang) -> int | None:
        """How many more members must be placed; below zero, how many it can spare. None if unknown."""
        try:
            minimum = self.minimum(gang)
        except GangError:
            return None
        return minimum - gang.started(minimum)

    def _read(self, gang: Gang, label: str | None) -> int:
        if label is not None:
            if not _COUNT.fullmatch(label) or int(label) < 1:
                raise GangError(
                    f"the minimum of gang {gang.key} is not a positive whole number: "
                    f'{MINIMUM_LABEL}="{label}"'
                )
            return int(label)
        group = self.groups.get(gang.key)
        if group is None:
            raise GangError(
                f"PodGroup {gang.key} was not found: create it, "
                f"or use the labels {NAME_LABEL} and {MINIMUM_LABEL}"
            )
        minimum = group.spec.min_member
        if type(minimum) is not int or minimum < 1:
            raise GangError(
                f"spec.minMember of PodGroup {gang.key} is not a positive whole number: {minimum!r}"
            )
        return minimum


def _file(gang: Gang, pod: PodRecord, present: bool) -> None:
    (gang.placed.add if present and pod.placed else gang.placed.discard)(pod)
    (gang.evicting.add if present and pod.placed and pod.evicting else gang.evicting.discard)(pod)
    if present and not pod.placed:
        gang.waiting[pod] = None
    else:
        gang.waiting.pop(pod, None)
