"""Who has each device."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence

from scheduler.cache.devices.inventory import Inventory, Pool
from scheduler.cache.shared_use import SharedUse
from scheduler.model.devices.claims import Grant
from scheduler.model.devices.classes import counted_as
from scheduler.model.devices.slices import CounterId, Device, DeviceId


class Use:
    """A device can be granted twice here, since the API server allows that."""

    def __init__(self, inventory: Inventory) -> None:
        self.by_claim: dict[str, frozenset[Grant]] = {}
        self.by_device: dict[DeviceId, tuple[Grant, ...]] = {}
        self.shared = SharedUse()
        self._inventory = inventory

    def put(self, key: str, grants: frozenset[Grant]) -> tuple[bool, bool]:
        """Returns whether the claim lost any, and whether it gained any."""
        old = self.by_claim.pop(key, _NOTHING)
        if grants:
            self.by_claim[key] = grants
        lost, gained = old - grants, grants - old
        for changed, sign in ((lost, -1), (gained, 1)):
            for grant in changed:
                others = [each for each in self.by_device.pop(grant.device, ()) if each != grant]
                if holders := [*others, grant] if sign > 0 else others:
                    self.by_device[grant.device] = tuple(sorted(holders))
            if changed:
                self.touch(changed)
                self.shared.count(key.partition("/")[0], by_class(changed), sign)
        return bool(lost), bool(gained)

    def touch(self, grants: Iterable[Grant]) -> None:
        for grant in grants:
            self._inventory.use_changed(grant.device[:2], grant.device[2])


_NOTHING: frozenset[Grant] = frozenset()


def by_class(grants: Iterable[Grant]) -> Counter[str]:
    return Counter(counted_as(each.class_name) for each in grants)


class Stock:
    """The use of devices as one search sees it: `without` some sets of claims, and with `extra` grants."""

    def __init__(
        self,
        by_device: dict[DeviceId, tuple[Grant, ...]],
        without: Sequence[Collection[str]] = (),
        extra: Iterable[Grant] = (),
    ) -> None:
        self._by_device, self._without = by_device, without
        self._extra: dict[DeviceId, list[Grant]] = {}
        for grant in extra:
            self._extra.setdefault(grant.device, []).append(grant)

    def grants(self, device: DeviceId) -> Collection[Grant]:
        found: Collection[Grant] = self._by_device.get(device, ())
        for claims in self._without if found else ():
            found = [each for each in found if each.claim not in claims]
        return [*found, *self._extra[device]] if device in self._extra else found

    def left_of(self, device: Device) -> tuple[int, ...] | None:
        """Of each of its capacities. None if someone has it whole."""
        grants, traits = self.grants(device.id), device.traits
        if not traits.is_shareable:
            return None if grants else ()
        if not all(each.share_id for each in grants):
            return None
        used: Counter[str] = Counter()
        for name, amount in (pair for each in grants for pair in each.consumed):
            used[name] += amount
        return tuple(each.total - used[each.name] for each in traits.capacity)

    def state(self, device: Device) -> Hashable:
        """False for a device that nobody has."""
        return bool(self.grants(device.id)) and (self.left_of(device),)

    def counters_left(self, pool: Pool, generation: int) -> dict[CounterId, int]:
        left = pool.counters(generation)
        for device in pool.drawing(generation) if left else ():
            for counter, amount in device.traits.draws if self.grants(device.id) else ():
                if counter in left:
                    left[counter] -= amount
        return left
