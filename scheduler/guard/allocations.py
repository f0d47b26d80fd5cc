"""Admits or refuses another scheduler's allocation of devices, and counts what it admits."""

from collections.abc import Callable

from cachetools import TTLCache

from scheduler.cache.devices.store import Incoming
from scheduler.engine.counts import FORGIVEN_AFTER_SECONDS
from scheduler.engine.engine import Engine
from scheduler.guard.verdicts import Result, Verdict
from scheduler.model.devices.asks import MOST_DEVICES
from scheduler.model.devices.claims import Claim, Grant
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

    def review(self, written: Claim, stored: Claim | None, *, dry_run: bool) -> Verdict:
        """`written` has the version that it replaces. `stored` is the claim as the API server has it."""
        grants = written.allocation.grants if written.allocation else ()
        # There is no room for a disagreement here: two pods would share a device.
        if clash := next(clashes(self._devices, grants, self._is_ours), None):
            return Verdict(Result.COLLISION, f"claim {written.key} collides with Loadline: {told(clash)}")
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
        if not (claim and claim.allocation):
            return False
        pods = [devices.pod_of(claim, each) for each in claim.consumers]
        return any(each and self._engine.takes(each) for each in pods)
