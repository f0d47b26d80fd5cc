"""Leader election on a Lease, by the same protocol as kube-scheduler's.

No two clocks are compared. A leader stops `renew_deadline` after it *sent* its last good renewal. A
standby waits the longer `lease_duration` after it *saw* that renewal.
"""

import asyncio
import logging
import math
import random
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec

from scheduler.kube.client import ApiClient, Lane, NoReply, OutcomeUnknown, Refused
from scheduler.kube.resources import LEASES
from scheduler.model.errors import UserError
from scheduler.telemetry import api_metrics

log = logging.getLogger(__name__)

_RELEASE_TIMEOUT = 3.0


class Listener(StrEnum):
    """Each is the Lease's annotation that says where the leader serves it."""

    MAIN = "loadline.dev/leader-address"
    ADMISSION = "loadline.dev/leader-admission-address"


class Term(NamedTuple):
    """One holder's time with the Lease, as the API server knows it."""

    lease_uid: str
    number: int

    def __str__(self) -> str:
        return f"{self.lease_uid}/{self.number}"


@dataclass(frozen=True)
class Timings:
    lease_duration: float = 15.0
    renew_deadline: float = 10.0
    retry_period: float = 2.0

    def __post_init__(self) -> None:
        if not self.lease_duration > self.renew_deadline > self.retry_period > 0:
            raise UserError(
                "leader election needs a lease duration above the renew deadline, and that above the retry "
                f"period, not {self.lease_duration:g}s, {self.renew_deadline:g}s and {self.retry_period:g}s"
            )


class _Lease(msgspec.Struct):
    """Whole, since an update replaces the object and must keep what others put there."""

    metadata: dict[str, Any]
    spec: dict[str, Any] = {}

    @property
    def holder(self) -> str:
        return self.spec.get("holderIdentity") or ""


class Elector:
    """`on_change` is called with True at the start of each term, and with False at its end."""

    def __init__(
        self,
        api: ApiClient,
        namespace: str,
        name: str,
        identity: str,
        timings: Timings,
        addresses: Mapping[Listener, str],
        on_change: Callable[[bool], None] = lambda leading: None,
    ) -> None:
        self.spell = 0
        """Rises each time that this replica begins to lead, even within one term."""
        self.on_change = on_change
        self._api = api
        self._namespace = namespace
        self._name = name
        self._identity = identity
        self._timings = timings
        self._addresses = addresses
        self._lease: _Lease | None = None
        self._expires = self._read_at = 0.0
        self._deadline = 0.0
        self._term_end: asyncio.TimerHandle | None = None
        self._released = False
        self._turn = asyncio.Lock()
        self._gauge = api_metrics.LEADER.labels(name)

    def is_leader(self) -> bool:
        """Right even in the first instant after a freeze, before any callback has run."""
        return time.monotonic() < self._deadline

    @property
    def term(self) -> Term | None:
        """The latest that this replica knows of."""
        lease = self._lease
        return Term(lease.metadata["uid"], lease.spec.get("leaseTransitions", 0)) if lease else None

    def address_of_leader(self, listener: Listener) -> str | None:
        """None unless another replica is known to lead."""
        if self._lease is None or not self._held_by_another():
            return None
        address: str | None = self._lease.metadata.get("annotations", {}).get(listener)
        # A replica that restarted finds its own address there, and must not forward to itself.
        return None if address == self._addresses.get(listener) else address

    async def look_again(self) -> None:
        """For a standby. Callers that wait together share one read."""
        asked = time.monotonic()
        async with self._turn:
            if self._read_at < asked and not self.is_leader():
                with suppress(NoReply, Refused):
                    await self._read()

    async def run(self) -> None:
        """Runs until cancelled. Raises `UserError` if the first round shows that it can never succeed."""
        checked, failing = False, False
        try:
            while True:
                pause = self._timings.retry_period
                try:
                    async with self._turn:
                        if not checked:
                            await self._check_access()
                        if not self._released:
                            await self._contend()
                    checked, failing = True, False
                except (NoReply, Refused) as error:
                    status = error.status if isinstance(error, Refused) else None
                    if not checked and status in (400, 403, 404, 422):
                        raise UserError(
                            f"cannot use the Lease {self._namespace}/{self._name}: {error}"
                        ) from error
                    # A conflict is how a race for the Lease is lost.
                    if not failing and status != 409:
                        log.warning("Cannot reach the Lease %s/%s: %s", self._namespace, self._name, error)
                    failing = True
                    if self.is_leader():
                        pause /= 4
                await asyncio.sleep(pause * random.uniform(0.8, 1))
        finally:
            self._end_term()

    async def release(self) -> None:
        """Stops leading for good, and lets a standby take over without waiting for the Lease to expire."""
        self._released = True
        self._end_term()
        try:
            async with asyncio.timeout(_RELEASE_TIMEOUT), self._turn:
                if (lease := await self._read()) and lease.holder == self._identity:
                    spec = lease.spec | {"holderIdentity": "", "leaseDurationSeconds": 1}
                    self._lease = await self._call("PUT", _Lease(_advertising(lease.metadata, {}), spec))
        except (NoReply, Refused, TimeoutError) as error:
            log.warning("Cannot release the Lease, so it will expire: %s", str(error) or "timed out")

    async def _check_access(self) -> None:
        """A standby would otherwise learn that it may not update the Lease only when it is needed."""
        lease = await self._read() or _Lease({"name": self._name})
        try:
            await self._call("PUT", lease, dryRun="All")
        except Refused as error:
            if error.status != 409:
                raise

    async def _contend(self) -> None:
        if self.is_leader():
            try:
                return await self._claim(self._lease)
            except Refused as error:
                if error.status not in (404, 409):
                    raise
        lease = await self._read()
        # If the Lease was deleted, its holder may not know yet, so the last record seen still stands.
        if self._held_by_another():
            return self._end_term()
        return await self._claim(lease)

    def _held_by_another(self) -> bool:
        held = self._lease is not None and self._lease.holder not in ("", self._identity)
        return held and time.monotonic() < self._expires

    async def _claim(self, lease: _Lease | None) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        metadata = _advertising(lease.metadata if lease else {"name": self._name}, self._addresses)
        spec = dict(lease.spec) if lease else {}
        if lease is None or lease.holder != self._identity:
            # Another replica may have led meanwhile.
            self._end_term()
            spec |= {
                "acquireTime": now,
                "leaseTransitions": spec.get("leaseTransitions", 0) + 1 if lease else 0,
            }
        duration = math.ceil(self._timings.lease_duration)
        spec |= {"holderIdentity": self._identity, "renewTime": now, "leaseDurationSeconds": duration}
        sent = time.monotonic()
        self._lease = await self._call("PUT" if lease else "POST", _Lease(metadata, spec))
        self._lead_until(sent + self._timings.renew_deadline)

    def _lead_until(self, deadline: float) -> None:
        if not self.is_leader():
            self._end_term()
        left = deadline - time.monotonic()
        if self._released or left <= 0:
            return
        previous, self._term_end = self._term_end, asyncio.get_running_loop().call_later(left, self._end_term)
        self._deadline = deadline
        if previous:
            previous.cancel()
        else:
            self.spell += 1
            self._gauge.set(1)
            log.info("Leading", extra={"identity": self._identity})
            self.on_change(True)

    def _end_term(self) -> None:
        self._deadline = 0.0
        if self._term_end:
            self._term_end.cancel()
            self._term_end = None
            self._gauge.set(0)
            log.info("No longer leading", extra={"identity": self._identity})
            self.on_change(False)

    async def _read(self) -> _Lease | None:
        self._read_at = time.monotonic()
        try:
            lease = await self._call("GET")
        except Refused as error:
            if error.status != 404:
                raise
            return None
        if self._lease is None or lease.spec != self._lease.spec:
            self._expires = time.monotonic() + lease.spec.get(
                "leaseDurationSeconds", self._timings.lease_duration
            )
        self._lease = lease
        return lease

    async def _call(self, method: str, lease: _Lease | None = None, **params: str) -> _Lease:
        reply = await self._api.send(
            method,
            LEASES.path(self._namespace, None if method == "POST" else self._name),
            msgspec.json.encode(lease) if lease else None,
            params=params,
            lane=Lane.LEASE,
            # A call that hangs must leave time for another.
            timeout=self._timings.renew_deadline / 2,
        )
        if not reply.ok:
            raise Refused(reply)
        try:
            return msgspec.json.decode(reply.body, type=_Lease)
        except ValueError as error:
            raise OutcomeUnknown(f"the reply is not a Lease ({error})") from error


def _advertising(metadata: dict[str, Any], addresses: Mapping[Listener, str]) -> dict[str, Any]:
    others = {
        key: value for key, value in metadata.get("annotations", {}).items() if key not in list(Listener)
    }
    return metadata | {"annotations": others | {key.value: address for key, address in addresses.items()}}
