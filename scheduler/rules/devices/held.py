"""The devices that are kept for the pods whose holds count against some pod."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.cache.devices.choices import Pick
from scheduler.cache.devices.use import Stock
from scheduler.model.devices.claims import Claim, Grant
from scheduler.model.record import PodRecord
from scheduler.rules.devices.reach import offers_on
from scheduler.rules.devices.search import AllocationError, Search, TooHard
from scheduler.rules.devices.wants import Wants

_SPARE_ENTRIES = 64


class Held(NamedTuple):
    local: dict[int, tuple[Grant, ...]]
    remote: tuple[Grant, ...]
    holders: list[PodRecord]

    def on(self, slot: int) -> tuple[Grant, ...]:
        return self.local.get(slot, ()) + self.remote


def held_against(cluster: Cluster, pod: PodRecord) -> Held:
    holds, devices = cluster.holds, cluster.devices
    holders = [each for each in holds.against(pod, holds.needy) if devices.needs(each)]
    if not holders:
        return Held({}, (), [])
    on_slot: dict[int, list[PodRecord]] = {}
    local: dict[int, tuple[Grant, ...]] = {}
    # A claim that several of them share, or that the pod shares with them, is kept once.
    seen, remote = {each.key for each in pod.claims}, list[Grant]()
    for holder in sorted(holders, key=lambda each: each.key):
        slot, chosen = holds.stand_ins[holder].slot, holds[holder].devices
        if not chosen:
            on_slot.setdefault(slot, []).append(holder)
        for grant in (
            each for each in chosen if each.claim not in seen and each.claim not in devices.use.by_claim
        ):
            if devices.inventory.is_local(grant.device):
                local[slot] = (*local.get(slot, ()), grant)
            else:
                remote.append(grant)
        seen.update(each.claim for each in chosen)
    known = devices.memo.get("held", dict[Hashable, tuple[int, list[Grant], list[Grant]]])
    if len(known) > 4 * len(holds) + _SPARE_ENTRIES:
        known.clear()
    stamps = devices.inventory.stamps
    for slot, there in on_slot.items():
        cluster.pace()
        fresh = frozenset(ref.key for each in there for ref in each.claims) - seen
        seen |= fresh
        leaving = [each for each in cluster.pods_on[slot] if each.leaving] if cluster.leaving else []
        uids = [each.uid for each in (*there, *leaving)]
        key = (
            slot,
            int(stamps.use.values[slot]),
            devices.foresight,
            len(remote),
            local.get(slot),
            fresh,
            *uids,
        )
        if key not in known or (known[key][2] and known[key][0] != stamps.any_remote):
            known[key] = (
                stamps.any_remote,
                *_keep(cluster, slot, there, fresh, leaving, [*remote, *local.get(slot, ())]),
            )
        local[slot] = (*local.get(slot, ()), *known[key][1])
        remote += known[key][2]
    return Held({slot: each for slot, each in local.items() if each}, tuple(remote), holders)


def name_held_devices(cluster: Cluster, holders: Iterable[PodRecord]) -> None:
    """For a new leader, which knows only their nodes. Those of one node are searched for together."""
    devices, holds, named = cluster.devices, cluster.holds, dict[str, Sequence[Grant]]()
    on_slot: dict[int, list[PodRecord]] = {}
    for holder in filter(devices.needs, holders):
        on_slot.setdefault(holds.stand_ins[holder].slot, []).append(holder)
    going, remote = devices.abandoned | devices.freed_by(cluster.leaving if on_slot else ()), list[Grant]()
    for slot, there in on_slot.items():
        wanted = {holder: Wants(cluster, holder).on(slot) for holder in there}
        claims = list(
            {each.key: each for own in wanted.values() for each in own if each.key not in named}.values()
        )
        found = _search(cluster, slot, claims, devices.stock(going, remote))
        for claim, picks in zip(claims, found or (), strict=False):
            named[claim.key] = grants_of(claim, picks)
            remote += grants_of(claim, (each for each in picks if not each.device.is_local))
        for holder, own in wanted.items() if found else ():
            grants = tuple(grant for each in own for grant in named[each.key])
            cluster.hold(holder, holds[holder]._replace(devices=grants))


def _search(cluster: Cluster, slot: int, claims: list[Claim], stock: Stock) -> list[list[Pick]] | None:
    """Devices that are free now come first."""
    devices, asks = cluster.devices, [each.ask for each in claims]
    with suppress(AllocationError, TooHard):
        return Search(
            devices, offers_on(cluster, slot), stock, asks, lambda each: each.id in devices.use.by_device
        ).run()
    return None


def _keep(
    cluster: Cluster,
    slot: int,
    holders: list[PodRecord],
    fresh: frozenset[str],
    leaving: list[PodRecord],
    others: list[Grant],
) -> tuple[list[Grant], list[Grant]]:
    """Each keeps free devices if those would do, else those of pods that are leaving, else any."""
    devices, local, remote = cluster.devices, list[Grant](), list[Grant]()
    left = set(fresh)
    going = devices.abandoned | devices.freed_by(leaving)
    outlooks = [set(), going, going | devices.freed_by(cluster.pods_on[slot])]
    for holder in holders:
        named = {each.key for each in holder.claims}
        claims = [
            each for each in Wants(cluster, holder).on(slot) if each.key in left or each.key not in named
        ]
        left -= named
        for without in outlooks:
            found = _search(cluster, slot, claims, devices.stock(without, [*others, *local, *remote]))
            if found is not None:
                for claim, picks in zip(claims, found, strict=True):
                    local += grants_of(claim, (each for each in picks if each.device.is_local))
                    remote += grants_of(claim, (each for each in picks if not each.device.is_local))
                break
    return local, remote


def grants_of(claim: Claim, picks: Iterable[Pick]) -> Sequence[Grant]:
    return [
        Grant(claim.key, device.id, option.class_name, share_id or "held", consumed)
        if device.traits.is_shareable
        else Grant(claim.key, device.id, option.class_name)
        for option, device, consumed, share_id in picks
        if not option.is_admin
    ]
