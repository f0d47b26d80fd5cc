"""The run loop: watch, decide while leading, and act on each decision."""

import asyncio
import logging
import random
import socket
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from prometheus_client import REGISTRY

from scheduler.cache.daemon_sets import DEFAULTING_KINDS
from scheduler.cache.devices.store import Devices
from scheduler.controller import events
from scheduler.controller.binder import Binder, Signature
from scheduler.controller.decider import Decider
from scheduler.controller.evictor import Evictor
from scheduler.controller.feed import Feed
from scheduler.controller.memory import keep_tidy
from scheduler.controller.operator import run_operator
from scheduler.controller.permissions import check_write_permissions
from scheduler.controller.policy_store import POLICY_KIND, Rejection
from scheduler.controller.reporter import Reporter
from scheduler.controller.status_source import EngineStatus
from scheduler.engine.counts import Count
from scheduler.engine.decisions import Bind, Decision, Evict, Wait
from scheduler.engine.engine import Engine
from scheduler.kube.client import ApiClient
from scheduler.kube.connection.credentials import Credentials
from scheduler.kube.lease import Elector, Listener, Term, Timings
from scheduler.model.errors import UserError
from scheduler.model.policy import Policy
from scheduler.model.record import PodRecord
from scheduler.telemetry import metrics
from scheduler.telemetry.cluster_metrics import ClusterCollector
from scheduler.telemetry.loop_lag import measure_lag

log = logging.getLogger(__name__)

# Both within a pod's default grace period of 30 s.
_BINDING_DRAIN_SECONDS = 10.0
_EVENT_DRAIN_SECONDS = 10.0
# A replica that answers in place of the leader must bind at once, since another may begin to lead.
_STANDBY_BINDING_SECONDS = 1.0


@dataclass(frozen=True)
class Election:
    namespace: str | None
    name: str
    timings: Timings
    addresses: dict[Listener, str]


@dataclass(frozen=True)
class Settings:
    scheduler_name: str
    policy: Policy | None
    qps: float
    watch_timeout: float
    audit_period: float
    election: Election | None


class Companion(Protocol):
    """Work that goes along with the controller's, as the guard's does."""

    async def run(self) -> None: ...
    async def before_ready(self) -> None: ...
    async def before_term(self) -> None: ...
    async def during_term(self) -> None: ...
    async def before_release(self) -> None: ...


class Controller:
    def __init__(self, credentials: Credentials, settings: Settings) -> None:
        self.api = api = ApiClient(credentials, settings.qps)
        self.engine = engine = Engine(settings.scheduler_name, clock=time.monotonic, rng=random.Random())
        if settings.policy:
            engine.set_policy(settings.policy)
        self._settings = settings
        self._news = asyncio.Event()
        self._leadership_changed = asyncio.Event()
        self._pods_moved = asyncio.Event()
        self._companion: Companion | None = None
        self.synced = self._stopping = False
        self._missed: dict[str, list[str]] = {}
        self._announced: Rejection | None = None
        self._permit: Callable[[], bool] = lambda: False
        """Whether what is decided now may still be sent. Each term has its own, which never comes back."""
        self._reporter = Reporter(api, engine, lambda: self._permit())
        self._binder = Binder(api, engine, self._reporter, self._signature, self._news.set)
        self.claims = self._binder.claims
        self._evictor = Evictor(api, engine, self._reporter, self._news.set)
        self._feed = Feed(
            api,
            engine,
            follow_policy=settings.policy is None,
            watch_timeout=settings.watch_timeout,
            audit_period=settings.audit_period,
            on_change=self._changed,
        )
        self.elector = self._elector_for(settings.election) if settings.election else None

    @property
    def ready(self) -> bool:
        """A short gap, or a relist that is getting on, is no reason to drop a replica."""
        return self.synced and not self._stopping and self._feed.stalled_for < self._settings.watch_timeout

    @property
    def deciding(self) -> bool:
        return self._feed.live and not self._stopping and self._permit()

    @property
    def current(self) -> bool:
        return self.synced and self._feed.live

    @property
    def is_level(self) -> bool:
        """Whether it leads, and has proved since that its cache is as new as the API server."""
        return self._permit()

    @property
    def can_answer(self) -> bool:
        return self.current and (self.is_level or not self.leads)

    @property
    def leads(self) -> bool:
        return self.elector is None or self.elector.is_leader()

    @property
    def term(self) -> Term | None:
        return self.elector.term if self.elector else None

    async def bind_assumed(self, bind: Bind) -> str:
        """For the extender. Gives "" or the refusal, and goes on if the caller is cancelled."""
        self._news.set()
        self.note_move()
        until = time.monotonic() + _STANDBY_BINDING_SECONDS
        permit = self._permit if self._permit() else lambda: time.monotonic() < until
        return await asyncio.shield(self._binder.start(bind, permit, own=False))

    def withdraw(self, pods: Iterable[PodRecord]) -> None:
        self._binder.withdraw(pods)

    def end_count(self, count: Count) -> None:
        self.engine.counts.end(count)
        self._news.set()

    def note_move(self) -> None:
        self._pods_moved.set()
        self._pods_moved.clear()

    async def next_move(self) -> None:
        """Waits until some pod has changed, or is assumed for the extender, or has been reviewed."""
        await self._pods_moved.wait()

    async def run(self, stop: asyncio.Event, companion: Companion | None = None) -> None:
        self._companion = companion
        metrics.start_at_zero(self.engine.scheduler_name)
        REGISTRY.register(
            ClusterCollector(
                self.engine,
                backlog=lambda: self._reporter.backlog,
                leading=lambda: self._permit(),
                policy_rejected=lambda: self._feed.policy.rejection is not None,
            )
        )
        try:
            async with self.api, asyncio.TaskGroup() as tasks:
                jobs = [keep_tidy(), measure_lag(), self._feed.run(), self._reporter.run(), self._work()]
                jobs.append(self.claims.run())
                jobs += [companion.run()] if companion else []
                running = [tasks.create_task(each) for each in jobs]
                await stop.wait()
                await self._finish()
                for task in running:
                    task.cancel()
        except BaseExceptionGroup as errors:
            error: BaseException | None = errors.subgroup(UserError)
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            raise error or errors from None

    def _elector_for(self, election: Election) -> Elector:
        return Elector(
            self.api,
            election.namespace or self.api.credentials.namespace,
            election.name,
            f"{socket.gethostname()}_{uuid.uuid4()}",
            election.timings,
            election.addresses,
            on_change=lambda _: self._leadership_changed.set(),
        )

    def _signature(self) -> Signature:
        return Signature(self.term, by_standby=not self.leads)

    def _changed(self, kind: str) -> None:
        self._news.set()
        if kind == "Pod":
            self._binder.pods_changed()
            self.note_move()
        elif kind == "Node" or any(kind in each.kinds for each in self.engine.cluster.allocators):
            self._binder.deliverer.notice()
        elif kind in ("", POLICY_KIND) and self.synced:
            self._name_missing_permissions()
            self._announce_rejection()

    def _announce_rejection(self) -> None:
        rejection = self._feed.policy.rejection
        if rejection and rejection is not self._announced and self._permit():
            self._announced = rejection
            self._reporter.record(events.policy_rejected(*rejection))

    def _name_missing_permissions(self) -> None:
        reserves = self.engine.cluster.policy.reserve_for_daemon_sets
        effects = {
            "reserveForDaemonSets leaves out what they add to a DaemonSet's pods": DEFAULTING_KINDS
            if reserves
            else (),
            "pods with device claims wait": Devices.needed_kinds,
            "such rules taint no device": () if self.engine.cluster.devices.unavailable else Devices.kinds,
        }
        for effect, kinds in effects.items():
            if (missed := self._feed.forbidden(kinds)) and missed != self._missed.get(effect):
                log.warning(
                    "Loadline has no permission to list and watch %s, so %s. Apply the current ClusterRole",
                    " and ".join(missed),
                    effect,
                )
            self._missed[effect] = missed

    async def _work(self) -> None:
        await self._feed.synced()
        await check_write_permissions(self.api)
        if self._companion:
            await self._companion.before_ready()
        self.synced = True
        self._name_missing_permissions()
        cluster = self.engine.cluster
        log.info("Following %d nodes and %d pods", len(cluster.nodes), len(cluster.pods))
        if self._companion is None:
            log.info(
                "The guard is off, so another scheduler can race with Loadline. --admission-listen serves it"
            )
        if self.elector is None:
            return await self._lead(lambda: True)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.elector.run())
            while True:
                self._leadership_changed.clear()
                term = tasks.create_task(self._serve_term(self.elector))
                await self._leadership_changed.wait()
                term.cancel()
                self._binder.give_up_deliveries()

    async def _serve_term(self, elector: Elector) -> None:
        spell = elector.spell
        if elector.is_leader():
            await self._lead(lambda: elector.is_leader() and elector.spell == spell)

    async def _lead(self, permit: Callable[[], bool]) -> None:
        # In this order, what other schedulers bind before the guard is reached is in the cache.
        if self._companion:
            await self._companion.before_term()
        if self.elector:
            await self._feed.catch_up(permit)
        self.engine.take_over()
        self._permit = permit
        self._announce_rejection()
        status = EngineStatus(self.engine, follows_policy=self._settings.policy is None)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(run_operator(self.api.credentials, self.engine.scheduler_name, status))
            if self._companion:
                tasks.create_task(self._companion.during_term())
            await Decider(self.engine, self._news, self._can_decide, self._act).run()

    def _can_decide(self) -> bool:
        return self.deciding and not self._binder.is_full

    def _act(self, decision: Decision) -> None:
        match decision:
            case Bind():
                self._reporter.withdraw(decision.pod)
                self._binder.start(decision, self._permit)
            case Wait():
                self._reporter.report(decision)
                if not decision.pod.placed:
                    self.claims.clear(decision.pod, self._permit, decision.stranding)
            case Evict():
                self._evictor.start(decision, self._permit)

    async def _finish(self) -> None:
        self._stopping = True
        self.claims.stop()
        self._binder.give_up_deliveries()
        with suppress(TimeoutError):
            async with asyncio.timeout(_BINDING_DRAIN_SECONDS):
                await self._binder.drained()
                if self._companion and self.elector and self.leads:
                    await self._companion.before_release()
            # With a binding still in doubt, the Lease is left to expire, which gives it time to land.
            if self.elector and self.synced:
                await self.elector.release()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._reporter.drain(), _EVENT_DRAIN_SECONDS)
