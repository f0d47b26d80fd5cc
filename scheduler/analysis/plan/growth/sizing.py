"""Pods and node types put as a `Problem`. The amounts are those of the engine's own checks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import compress, count
from typing import NamedTuple

import numpy as np

from scheduler.analysis.plan.growth.device_sizes import DeviceSizes
from scheduler.analysis.plan.growth.node_types import NodeType
from scheduler.analysis.plan.growth.problem import Load, Problem
from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Mask
from scheduler.engine.placement.likeness import local_likeness
from scheduler.model.constraints import PodTerm
from scheduler.model.node import HOSTNAME_LABEL
from scheduler.model.record import PodRecord
from scheduler.rules.devices import filter as device_filter
from scheduler.rules.joint_room import JointRoom
from scheduler.rules.kubernetes import pod_affinity, spread
from scheduler.rules.profile import Profile, checks_of
from scheduler.rules.rule import Scope

_ANY_NUMBER = 2.0**31


class NewNode(NamedTuple):
    type: NodeType
    pods: Sequence[str] = ()
    """The keys of those that are meant for it."""


class _Size(NamedTuple):
    needs: tuple[tuple[Hashable, int], ...]
    most: tuple[float, ...]
    """How many such pods a node of each type may take, whatever its room."""
    apart: Hashable = None
    """Equal for pods that cannot share a node."""

    def only(self, types: Iterable[bool]) -> "_Size":
        """Unless that would leave it no type."""
        most = tuple(each * is_open for each, is_open in zip(self.most, types, strict=True))
        return self._replace(most=most) if any(most) else self


Bundles = list[list[list[str]]]
"""For each size, the keys of the pods that make up each item of that size."""


class Sizing:
    def __init__(
        self, cluster: Cluster, profile: Profile, empty_nodes: dict[NodeType, int], pods: Sequence[PodRecord]
    ) -> None:
        """`empty_nodes` has the slot of a new node of each type, which holds only its add-ons."""
        self.types, slots = list(empty_nodes), list(empty_nodes.values())
        self._devices = DeviceSizes(cluster, slots, pods)
        self._spare: dict[Hashable, np.ndarray] = dict(self._devices.spare)
        self._sizes: dict[str, _Size] = {}
        # What these say of an empty node depends on where the other pods end up.
        rules = profile.with_filters(
            lambda rule: rule.scope is not Scope.SHARED and rule not in (spread.FILTER, pod_affinity.FILTER)
        )
        alike = defaultdict(list)
        for pod in pods:
            alike[local_likeness(cluster, pod, rules)].append(pod)
        for first, *others in alike.values():
            needs, open_, seen = [], np.ones(len(slots), np.bool_), Counter[str]()
            for rule, check in checks_of(rules.attempt(cluster, first)):
                open_ &= ~check.refused[slots]
                seen[check.reason] += 1
                # Its room says only whether one more pod fits.
                if rule is device_filter.FILTER:
                    continue
                # Replicas that share a volume attach it once.
                if (room := check.room) and room.need > 0 and not (others and isinstance(room, JointRoom)):
                    dimension = check.reason, seen[check.reason]
                    self._spare[dimension] = np.maximum(self._spare.get(dimension, 0), room.spare[slots])
                    needs.append((dimension, room.need))
            size = _Size(tuple(needs), tuple((open_ * _ANY_NUMBER).tolist()))
            self._sizes |= {pod.key: size for pod in (first, *others)}
        for key, further in self._devices.needs.items():
            self._sizes[key] = self._sizes[key]._replace(needs=self._sizes[key].needs + further)

    def can_help(self, pod: PodRecord) -> bool:
        return pod.key in self._sizes and any(self._size(pod).most)

    def one_each(self, pods: Sequence[PodRecord]) -> list[NewNode]:
        return [
            NewNode(min(compress(self.types, size.most), key=_price))
            for size, bundles in self._as_they_must_go(pods, ()).items()
            for _ in bundles
        ]

    def problem(self, pods: Sequence[PodRecord], among: Collection[NodeType] = ()) -> tuple[Problem, Bundles]:
        """A pod keeps to the types `among`, if it can use one."""
        groups = self._as_they_must_go(pods, among)
        return self._problem({size: len(bundles) for size, bundles in groups.items()}), list(groups.values())

    def relaxed(self, pods: Sequence[PodRecord]) -> Problem:
        """With nothing assumed of where pods go, so that a bound on it holds."""
        return self._problem(Counter(map(self._size, pods)))

    def nodes(self, loads: Sequence[Load], bundles: Bundles) -> Iterator[NewNode]:
        left = [some[::-1] for some in bundles]
        for load in loads:
            sizes = np.repeat(np.arange(len(bundles)), load.pods.astype(np.int64)).tolist()
            if pods := [key for size in sizes if left[size] for key in left[size].pop()]:
                yield NewNode(self.types[load.type], pods)

    def shrunk(self, node: NewNode) -> NewNode:
        """As the cheapest type in its zone that holds its pods."""
        if not all(key in self._sizes for key in node.pods):
            return node
        sizes = [self._sizes[key] for key in node.pods]
        needs = sum((Counter(dict(each.needs)) for each in sizes), Counter[Hashable]())
        fits = self._holding(needs.items()) & np.all([each.most for each in sizes], axis=0)
        alike = (each for each in compress(self.types, fits) if each.like.zone == node.type.like.zone)
        return node._replace(type=min([node.type, *alike], key=_price))

    def _holding(self, needs: Iterable[tuple[Hashable, int]]) -> Mask:
        return np.asarray(np.all([self._spare[dimension] >= amount for dimension, amount in needs], axis=0))

    def _problem(self, counts_by_size: Mapping[_Size, int]) -> Problem:
        needs = (dict(size.needs) for size in counts_by_size)
        sizes = np.array([[each.get(dimension, 0) for dimension in self._spare] for each in needs], float)
        counts = np.array(list(counts_by_size.values()), float)
        capacities = np.minimum(np.array(list(self._spare.values()), float).T, counts @ sizes)
        prices = np.array([float(each.price / unit(self.types)) for each in self.types])
        return Problem(sizes, counts, np.array([size.most for size in counts_by_size]), capacities, prices)

    def _size(self, pod: PodRecord) -> _Size:
        size, constraints = self._sizes[pod.key], pod.shape.constraints
        needed = {each.topology_key for each in constraints.hard_spread}
        needed |= {each.topology_key for each in constraints.affinity}
        shunned = _own_keys(pod, constraints.anti_affinity) + [HOSTNAME_LABEL] * bool(pod.shape.host_ports)
        if not (needed or shunned):
            return size
        most = (
            0
            if not needed <= each.label_keys
            else most
            if each.label_keys.isdisjoint(shunned)
            else min(most, 1)
            for each, most in zip(self.types, size.most, strict=True)
        )
        return _Size(size.needs, tuple(most), pod.shape.key if shunned else None)

    def _as_they_must_go(
        self, pods: Sequence[PodRecord], among: Collection[NodeType]
    ) -> dict[_Size, list[list[str]]]:
        """Pods that must spread are dealt out to domains, and those that share a node are one item."""
        groups, together, turns = defaultdict(list), defaultdict(list), count()
        for pod in pods:
            size, constraints = self._size(pod), pod.shape.constraints
            size = size.only(each in among for each in self.types) if among else size
            keys = [each.topology_key for each in constraints.hard_spread] + _own_keys(
                pod, constraints.anti_affinity
            )
            if keys := [each for each in keys if each != HOSTNAME_LABEL]:
                domains = [tuple(map(each.like.metadata.labels.get, keys)) for each in self.types]
                open_ = list(dict.fromkeys(compress(domains, size.most)))
                size = size.only(map(open_[next(turns) % len(open_)].__eq__, domains))
            has_affinity = HOSTNAME_LABEL in _own_keys(pod, constraints.affinity)
            if tie := pod.shape if has_affinity else self._devices.shared.get(pod.key):
                together[size, tie].append(pod.key)
            else:
                groups[size].append([pod.key])
        for (size, _), keys in together.items():
            needs = tuple((dimension, amount * len(keys)) for dimension, amount in size.needs)
            if any(compress(size.most, fits := self._holding(needs).tolist())):
                groups[size._replace(needs=needs).only(fits)].append(keys)
            else:
                groups[size] += ([key] for key in keys)
        return groups


def unit(types: Sequence[NodeType]) -> Decimal:
    """The price that counts as 1 in a problem."""
    return min(map(_price, types))


def _price(node_type: NodeType) -> Decimal:
    return node_type.price


def _own_keys(pod: PodRecord, terms: Sequence[PodTerm]) -> list[str]:
    """The node labels of those of its terms that are about its own replicas."""
    return [each.topology_key for each in terms if each.matches(pod.namespace, {}, pod.labels)]
