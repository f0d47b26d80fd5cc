"""The devices that are kept for the pods whose holds count against some pod."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.cache.devices.store import Pick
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
    holders = [each for each in holds.against(pod, holds.needy) if each.claims or devices.needs(each)]
    if not holders:
        return Held({}, (), [])
    on_slot: dict[int, list[PodRecord]] = {}
    for holder in sorted(holders, key=lambda each: each.key):
        on_slot.setdefault(holds.stand_ins[holder].slot, []).append(holder)
    known = devices.memo.get("held", dict[Hashable, tuple[int, list[Grant], list[Grant]]])
    if len(known) > 4 * len(holds) + _SPARE_ENTRIES:
        known.clear()
    stamps, local, remote = devices.inventory.stamps, {}, list[Grant]()
    # A claim that several of them share, or that the pod shares with them, is kept once.
    seen = {each.key for each in pod.claims}
    for slot, there in on_slot.items():
        cluster.pace()
        fresh = frozenset(ref.key for each in there for ref in each.claims) - seen
        seen |= fresh
        leaving = [each for each in cluster.pods_on[slot] if each.leaving] if cluster.leaving else []
        uids = [each.uid for each in (*there, *leaving)]
        key = slot, int(stamps.use.values[slot]), len(remote), fresh, *uids
        if key not in known or (known[key][2] and known[key][0] != stamps.any_remote):
            known[key] = stamps.any_remote, *_keep(cluster, slot, there, fresh, leaving, remote)
        local[slot] = tuple(known[key][1])
        remote += known[key][2]
    return Held({slot: each for slot, each in local.items() if each}, tuple(remote), holders)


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
    offers, now, left = offers_on(cluster, slot), Stock(devices.use.by_device), set(fresh)
    going = devices.abandoned | devices.freed_by(leaving)
    outlooks = [set(), going, going | devices.freed_by(cluster.pods_on[slot])]
    for holder in holders:
        named = {each.key for each in holder.claims}
        claims = [
            each for each in Wants(cluster, holder).on(slot) if each.key in left or each.key not in named
        ]
        left -= named
        for without in outlooks:
            stock, found = Stock(devices.use.by_device, without, [*others, *local, *remote]), None
            with suppress(AllocationError, TooHard):
                asks = [each.ask for each in claims]
                found = Search(devices, offers, stock, asks, lambda each: bool(now.grants(each.id))).run()
            if found is not None:
                for claim, picks in zip(claims, found, strict=True):
                    local += grants_of(claim, (each for each in picks if isinstance(each.device.reach, str)))
                    remote += grants_of(
                        claim, (each for each in picks if not isinstance(each.device.reach, str))
                    )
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
