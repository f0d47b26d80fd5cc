"""Admits or refuses another scheduler's allocation of devices, and counts what it admits."""

from collections.abc import Callable, Collection, Iterator

from cachetools import TTLCache

from scheduler.cache.devices.claim_book import Incoming
from scheduler.engine.counts import FORGIVEN_AFTER_SECONDS
from scheduler.engine.engine import Engine
from scheduler.guard.verdicts import Result, Verdict
from scheduler.model.devices.asks import MOST_DEVICES
from scheduler.model.devices.claims import Claim, Grant
from scheduler.model.record import PodRecord
from scheduler.rules.devices.soundness import clashes, told

MOST_COUNTS = 5
"""For one version of a claim, since anyone can forge a review."""
_MOST_CLAIMS = 100_000


class AllocationGuard:
    def __init__(
        self, engine: Engine, clock: Callable[[], float], on_count: Callable[[Incoming], None]
    ) -> None:
        self._engine, self._devices, self._on_count = engine, engine.cluster.devices, on_count
        self._counts: TTLCache[tuple[str, str], int] = TTLCache(_MOST_CLAIMS, FORGIVEN_AFTER_SECONDS, clock)

    def unattended(self, written: Claim) -> set[str]:
        """The claims in its way that have no pod to tell whose they are. As a rule they were just cleared."""
        keys = {each.claim for _, rivals in self._clashes(written) for each in rivals}
        claims = filter(None, map(self._devices.claims.get, keys))
        return {each.key for each in claims if each.allocation and not self._pods_of(each)}

    def review(
        self, written: Claim, stored: Claim | None, *, dry_run: bool, standing: Collection[Grant] = ()
    ) -> Verdict:
        """`written` has the version that it replaces. `stored` is the claim as the API server has it.

        `standing` is what the unattended claims have there. A pod of Loadline's could yet join one.
        """
        # There is no room for a disagreement here: two pods would share a device.
        for grant, rivals in self._clashes(written):
            # Shares and counters run out by everyone's grants together.
            if ours := [each for each in rivals if each in standing or self._is_ours(each)]:
                cause = told((grant, ours))
                return Verdict(Result.COLLISION, f"claim {written.key} collides with Loadline: {cause}")
        grants = written.allocation.grants if written.allocation else ()
        # The API server refuses a write on any other version by itself.
        if dry_run or not (grants and stored) or stored.allocation or stored.version != written.version:
            return Verdict(Result.ADMITTED)
        most = sum(
            max(each.count_or_all or MOST_DEVICES for each in options) for options in stored.ask.requests
        )
        counts = self._counts.get((stored.uid, stored.version), 0)
        if counts >= MOST_COUNTS or (len(grants) > most and not stored.ask.problem):
            return Verdict(Result.UNJUDGED)
        self._counts[stored.uid, stored.version] = counts + 1
        incoming = Incoming(stored.key, stored.version, grants, is_foreign=True)
        self._engine.cluster.note_devices(self._devices.expect(incoming))
        self._on_count(incoming)
        return Verdict(Result.ADMITTED)

    def _is_ours(self, grant: Grant) -> bool:
        devices, key = self._devices, grant.claim
        if key in devices.assumed or not all(each.is_foreign for each in devices.incoming.get(key, ())):
            return True
        claim = devices.claims.get(key)
        return bool(claim and claim.allocation and any(map(self._engine.takes, self._pods_of(claim))))

    def _pods_of(self, claim: Claim) -> list[PodRecord]:
        return [pod for each in claim.consumers if (pod := self._devices.pod_of(claim, each))]

    def _clashes(self, written: Claim) -> Iterator[tuple[Grant, list[Grant]]]:
        return clashes(self._devices, written.allocation.grants if written.allocation else ())
