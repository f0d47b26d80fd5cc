"""What one pod still needs of devices."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask
from scheduler.cache.memo import Memo
from scheduler.model.devices.asks import MOST_DEVICES, Option
from scheduler.model.devices.claims import MOST_CONSUMERS, Allocation, Claim
from scheduler.model.devices.classes import counted_as
from scheduler.model.record import PodRecord
from scheduler.rules.devices import extended
from scheduler.rules.devices.selection import Selection, selected
from scheduler.rules.devices.tally import tally
from scheduler.rules.rule import UNSCHEDULABLE, UNSUPPORTED

MOST_SELECTORS = 512


class Wants:
    def __init__(self, cluster: Cluster, pod: PodRecord) -> None:
        self._cluster, self._pod, devices = cluster, pod, cluster.devices
        named = dict.fromkeys(each.key for each in pod.claims if each.key in devices.claims)
        # A claim for its extended resources is its own from the moment that it is reserved.
        reserved = [devices.claims[key] for key in devices.reserved.get(pod.uid, ()) if key not in named]
        own = [each for each in reserved if each.owner_uid == pod.uid and each.allocation]
        self.made = own[0] if own and extended.supplied(cluster, pod) else None
        self.allocated: list[tuple[Claim, Allocation]] = []
        self.open: list[Claim] = []
        for claim in [*map(devices.claims.__getitem__, named), *filter(None, [self.made])]:
            if allocation := devices.allocation_of(claim):
                self.allocated.append((claim, allocation))
            else:
                self.open.append(claim)

    def on(self, slot: int) -> list[Claim]:
        """The claims to allocate there."""
        further = None if self.made else extended.claim_on(self._cluster, self._pod, slot)
        return [*self.open, further] if further else self.open

    def variants(self) -> Iterator[tuple[list[Claim], Mask]]:
        """The same for every node."""
        if self.made:
            yield self.open, self._cluster.nodes.present
        for further, nodes in () if self.made else extended.variants(self._cluster, self._pod):
            yield [*self.open, further] if further else self.open, nodes

    def problems(self) -> Iterator[tuple[str, str]]:
        """Why no node can serve the pod now, each with the reason for its condition."""
        devices, pod = self._cluster.devices, self._pod
        if devices.unavailable:
            yield f"{devices.unavailable}, which device claims need", UNSUPPORTED
        if missing := devices.missing(pod):
            yield missing, UNSCHEDULABLE
        for claim, _ in self.allocated:
            users = {each.uid for each in (*claim.consumers, *devices.assumed.get(claim.key, ()))}
            if len(users) >= MOST_CONSUMERS and pod.uid not in users:
                yield "resourceclaim in use", UNSCHEDULABLE
            if claim.key in devices.clearing:
                yield f"resource claim {claim.key} is being deallocated", UNSCHEDULABLE
        written = {each for claim in self.open for option in claim.ask.options for each in option.selectors}
        if len(written) > MOST_SELECTORS:
            yield f"its claims have over {MOST_SELECTORS} different selectors", UNSUPPORTED
        for claim in self.open:
            yield from self._problems_of(claim)

    def _problems_of(self, claim: Claim) -> Iterator[tuple[str, str]]:
        devices = self._cluster.devices
        if claim.key in devices.incoming:
            yield f"resource claim {claim.key} is in the process of being allocated", UNSCHEDULABLE
        if claim.ask.problem:
            yield f"Loadline cannot read resource claim {claim.key}: {claim.ask.problem}", UNSUPPORTED
        for option in claim.ask.options:
            if option.class_name not in devices.classes:
                yield (
                    f"request {option.name}: device class {option.class_name} does not exist",
                    UNSCHEDULABLE,
                )
            for title, _, verdicts in Selection(devices, option).selectors:
                if verdicts.problem:
                    yield (
                        f"{title.replace('{claim}', f'claim {claim.key}')}: {verdicts.problem}",
                        UNSUPPORTED,
                    )


def most_wanted(
    cluster: Cluster, pods: Iterable[PodRecord], without: Collection[str] = (), *, extended_too: bool = True
) -> Counter[str]:
    """By class, the most devices that these waiting pods could add. A claim that they share counts once."""
    claims: dict[str, Claim] = {}
    for pod in filter(cluster.devices.needs, pods):
        wants = Wants(cluster, pod)
        resources = extended.supplied(cluster, pod) if extended_too and not wants.made else []
        further = extended.claim_for(cluster, pod, resources)
        claims |= {each.key: each for each in (*wants.open, further) if each and each.key not in without}
    wanted: Counter[str] = Counter()
    for options in (options for claim in claims.values() for options in claim.ask.requests):
        most: Counter[str] = Counter()
        for option in (each for each in options if not each.is_admin):
            most |= Counter(
                {counted_as(option.class_name): option.count_or_all or _most_of(cluster, option.class_name)}
            )
        wanted += most
    return wanted


def _most_of(cluster: Cluster, class_name: str) -> int:
    devices = cluster.devices

    def count_remote() -> int:
        shelves = (shelf for shelves in devices.inventory.remote.values() for shelf in shelves)
        offers = devices.inventory.offers(shelves)
        return sum(1 for each in offers for _ in selected(devices, Option("", class_name), each))

    known = devices.memo.get(("remote", class_name), lambda: Memo(1))
    remote = known.get(devices.inventory.stamps.remote_offer, count_remote)
    return min(max(int(tally(cluster, class_name).total.max(initial=0)) + remote, 1), MOST_DEVICES)
