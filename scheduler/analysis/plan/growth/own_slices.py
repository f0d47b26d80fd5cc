"""The devices that belong to one node, and the same as a new node's drivers would publish them."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from scheduler.model.devices.slices import PoolId, Reach, ResourceSlice
from scheduler.model.meta import Meta, Object


def own_slices(objects: Iterable[Object], is_own: Callable[[Reach], bool]) -> list[ResourceSlice]:
    """Of each pool's newest generation, cut down to the node's devices, so that they make a whole pool."""
    pools: dict[PoolId, list[ResourceSlice]] = defaultdict(list)
    for obj in objects:
        if isinstance(obj, ResourceSlice) and (part := _own_part(obj, is_own)):
            pools[obj.spec.driver, obj.spec.pool.name].append(part)
    found = []
    for slices in pools.values():
        generation = max(each.spec.pool.generation for each in slices)
        newest = [each for each in slices if each.spec.pool.generation == generation]
        pool = replace(newest[0].spec.pool, resource_slice_count=len(newest))
        if any(each.spec.devices for each in newest):
            found += [replace(each, spec=replace(each.spec, pool=pool)) for each in newest]
    return found


def republished(own: ResourceSlice, node: str) -> ResourceSlice:
    pool = replace(own.spec.pool, name=f"{own.spec.pool.name}/{node}")
    spec = replace(own.spec, pool=pool, node_name=node, all_nodes=False, per_device_node_selection=False)
    return ResourceSlice(Meta(f"{node}/{own.metadata.name}"), spec)


def _own_part(written: ResourceSlice, is_own: Callable[[Reach], bool]) -> ResourceSlice | None:
    spec = written.spec
    if not spec.per_device_node_selection:
        return written if is_own(spec.reach) else None
    devices = tuple(each for each in spec.devices or () if is_own(each.reach))
    return replace(written, spec=replace(spec, devices=devices)) if devices or spec.shared_counters else None
