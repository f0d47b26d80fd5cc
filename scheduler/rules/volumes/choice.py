"""Which free volume each of a pod's claims would take, worked out for every node at once."""

from itertools import chain

import numpy as np

from scheduler.cache.columns import Mask, Vector
from scheduler.cache.nodes import Nodes
from scheduler.cache.storage.places import unchanged_token
from scheduler.cache.storage.supply import Stock
from scheduler.model.storage import PersistentVolumeClaim
from scheduler.rules.volumes.reach import locate

_NONE = np.iinfo(np.int64).max


class Choice:
    """The claims choose in the order given. Each takes the smallest volume that the node has left."""

    def __init__(self, nodes: Nodes, stock: Stock, claims: list[PersistentVolumeClaim]) -> None:
        self._stock = stock
        self._chosen: dict[str, Vector] = {}
        """By claim, the rank of its volume on each node."""
        serving = [stock.serving(claim) for claim in claims]
        # The other claims take one volume each, so a claim never gets further down any one reach than this.
        contenders = np.any([stock.first_of_each_reach(mask, len(claims)) for mask in serving], axis=0)
        rows, slots = _with_their_slots(nodes, stock, contenders.nonzero()[0])
        # Between equal sizes, a claim leaves the volume that more of the others could use.
        demand = np.sum(serving, axis=0)[rows]
        ranks = (stock.first_of_size[rows] * (len(claims) + 1) + demand) * len(stock.volumes) + rows
        for claim, mask in zip(claims, serving, strict=True):
            best = self._chosen[claim.metadata.key] = np.full(nodes.slots.size, _NONE)
            np.minimum.at(best, slots, np.where(mask[rows], ranks, _NONE))
            ranks[ranks == best[slots]] = _NONE

    def unmatched(self, claim_key: str) -> Mask:
        return np.equal(self._chosen[claim_key], _NONE)

    def volume_on(self, claim_key: str, slot: int) -> str:
        volumes = self._stock.volumes
        return volumes[int(self._chosen[claim_key][slot]) % len(volumes)].metadata.name


def _with_their_slots(nodes: Nodes, stock: Stock, rows: Vector) -> tuple[Vector, Vector]:
    """Each row, repeated beside each slot that is within its reach."""

    def located() -> tuple[Vector, Vector, Vector]:
        slots = [locate(nodes, reach) for reach in stock.reaches]
        lengths = np.array(list(map(len, slots)), np.int64)
        return np.fromiter(chain.from_iterable(slots), np.int64), lengths, lengths.cumsum()

    all_slots, lengths, ends = stock.memo.get(unchanged_token(nodes), located)
    reaches = stock.reach_numbers[rows]
    copies = lengths[reaches]
    shifts = np.repeat(ends[reaches] - copies.cumsum(), copies)
    return np.repeat(rows, copies), all_slots[np.arange(len(shifts)) + shifts]
