"""Choosing nodes as arithmetic alone. A load is how many pods of each size one node takes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scheduler.analysis.plan.growth.linear import Rows, minimise
from scheduler.cache.columns import Reals


class Load(NamedTuple):
    type: int
    pods: Reals


@dataclass(frozen=True)
class Problem:
    sizes: Reals
    """By size and dimension."""
    counts: Reals
    most: Reals
    """By size and type, the most that one node may take, which is 0 for a type that the pod cannot use."""
    capacities: Reals
    """By type and dimension."""
    prices: Reals

    def of(self, counts: Reals) -> "Problem":
        return replace(self, counts=counts)

    def among(self, sizes: np.ndarray) -> "Problem":
        return replace(self, sizes=self.sizes[sizes], counts=self.counts[sizes], most=self.most[sizes])

    @cached_property
    def fitting(self) -> Reals:
        """By size and type, how many of the pods one node could take, were it to take no others."""
        with np.errstate(divide="ignore", invalid="ignore"):
            by_dimension = np.where(
                self.sizes[:, None] > 0, self.capacities[None] // self.sizes[:, None], np.inf
            )
        fitting: Reals = np.minimum(np.minimum(by_dimension.min(axis=2), self.most), self.counts[:, None])
        return fitting

    def cost(self, loads: list[Load]) -> float:
        return float(sum(self.prices[each.type] for each in loads))

    def filled(self, type_: int, left: Reals, values: Reals | None = None) -> Load:
        """A good load from what is `left`: pods that suit the free room, or that are worth most for it."""
        pods, free = np.zeros(len(left)), self.capacities[type_].copy()
        scale = np.maximum(free, 1)
        takes = np.minimum(left, self.most[:, type_])
        open_ = np.flatnonzero(takes * (1 if values is None else values) > 0)
        sizes, takes = self.sizes[open_], takes[open_]
        while (fit := (takes > 0) & (sizes <= free).all(axis=1)).any():
            open_, sizes, takes = open_[fit], sizes[fit], takes[fit]
            if values is None:
                best = int((sizes @ (free / scale**2)).argmax())
            else:
                best = int((values[open_] / (sizes @ (1 / np.maximum(free, 1)))).argmax())
            room = min(
                spare // size for spare, size in zip(free.tolist(), sizes[best].tolist(), strict=True) if size
            )
            # A few at a time, since the room that is free may soon suit others better.
            number = min(takes[best], max(1, room // 3))
            pods[open_[best]] += number
            takes[best] -= number
            free -= number * sizes[best]
        return Load(type_, pods)

    def most_valuable(self, type_: int, values: Reals) -> tuple[Load | None, float]:
        """The best load that the solver finds, and a value that none exceeds."""
        scale = np.maximum(self.capacities[type_], 1)
        rows = Rows.dense(-(self.sizes / scale).T, -self.capacities[type_] / scale)
        if (best := minimise(-values, rows, at_most=self.fitting[:, type_], whole=True)) is None:
            return None, float(values @ self.fitting[:, type_])
        # The solver's tolerance can let a few bytes too many through.
        fits = (best.amounts @ self.sizes <= self.capacities[type_]).all()
        return Load(type_, best.amounts) if fits else None, -best.bound

    def values_if_divisible(self) -> Reals:
        """What each pod would cost if pods could be split. No load is worth more than its price."""
        sizes, types = self.fitting.nonzero()
        (kinds, dimensions), shares, nodes = (
            self.sizes.shape,
            np.arange(len(sizes)),
            np.arange(len(self.prices)),
        )
        scale = np.maximum(self.capacities, 1)
        room = kinds + nodes[:, None] * dimensions + np.arange(dimensions)
        rows = Rows(
            np.concatenate([sizes, room[types].ravel(), room.ravel()]),
            np.concatenate([shares, shares.repeat(dimensions), len(shares) + nodes.repeat(dimensions)]),
            np.concatenate(
                [np.ones(len(shares)), -(self.sizes[sizes] / scale[types]).ravel(), np.ones(room.size)]
            ),
            np.concatenate([self.counts, np.zeros(room.size)]),
        )
        optimum = minimise(np.concatenate([np.zeros(len(shares)), self.prices]), rows)
        return optimum.duals[:kinds] if optimum else np.zeros(kinds)
