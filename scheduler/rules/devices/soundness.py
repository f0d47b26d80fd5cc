"""Whether an allocation takes what other claims have."""

from collections.abc import Callable, Iterator, Sequence

from scheduler.cache.cluster import Cluster
from scheduler.cache.devices.store import Devices
from scheduler.cache.devices.use import Stock
from scheduler.model.devices.claims import Claim, Grant


def clashes(
    devices: Devices, grants: Sequence[Grant], counts: Callable[[Grant], bool] = lambda other: True
) -> Iterator[tuple[Grant, list[Grant]]]:
    """Each of one claim's grants that cannot stand beside the other claims' that count, with those."""

    def rivals(device: tuple[str, str, str]) -> list[Grant]:
        found = devices.use.by_device.get(device, ())
        return [each for each in found if each.claim != grants[0].claim and counts(each)]

    for grant in grants:
        pool = devices.inventory.pools.get(grant.device[:2])
        generation, device = next(iter(pool.named(grant.device[2]) if pool else ()), (0, None))
        if others := rivals(grant.device):
            left = Stock({}, extra=[*others, *grants]).left_of(device) if device else None
            if left is None or min(left, default=0) < 0:
                yield grant, others
        if pool and device and device.traits.draws:
            drawn = {counter for counter, _ in device.traits.draws}
            peers = [each for each in pool.drawing(generation) if drawn & dict(each.traits.draws).keys()]
            others = [other for each in peers for other in rivals(each.id)]
            counters = Stock({}, extra=[*others, *grants]).counters_left(pool, generation)
            if others and any(counters.get(each, 0) < 0 for each in drawn):
                yield grant, others


def flaw(cluster: Cluster, claim: Claim) -> str:
    """Why no pod may start with the devices that this claim has, or "". Use by a bound pod proves them."""
    devices = cluster.devices
    if claim.failure:
        return f"binding failed: {claim.failure}"
    consumers = (devices.pod_of(claim, each) for each in claim.consumers)
    if not claim.allocation or any(each and each.bound_to for each in consumers):
        return ""
    return told(
        next(clashes(devices, claim.allocation.grants, lambda other: is_written(devices, other)), None)
    )


def is_written(devices: Devices, grant: Grant) -> bool:
    claim = devices.claims.get(grant.claim)
    return bool(claim and claim.allocation and grant in claim.allocation.grants)


def told(clash: tuple[Grant, list[Grant]] | None) -> str:
    return f"device {'/'.join(clash[0].device)} is taken by claim {clash[1][0].claim}" if clash else ""
