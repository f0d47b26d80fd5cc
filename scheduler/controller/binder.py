"""Sends bindings. An assumed pod's room is freed only when its binding certainly did not land."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from scheduler.cache.allocator import Delivery, DeliveryError
from scheduler.cache.cluster import Cluster
from scheduler.controller import events
from scheduler.controller.claim_keeper import ClaimKeeper
from scheduler.controller.deliverer import Deliverer, Permit, is_by_admission
from scheduler.controller.reporter import Reporter, is_transient
from scheduler.controller.starts import Gate, Gates
from scheduler.engine.decisions import SCHEDULER_ERROR, Bind, Wait
from scheduler.engine.engine import Engine
from scheduler.engine.placement.recheck import objection
from scheduler.kube.client import ApiClient, Lane, NoReply, NotSent
from scheduler.kube.decoding import decode
from scheduler.kube.lease import Term
from scheduler.kube.resources import PODS
from scheduler.model.meta import Body
from scheduler.model.pod import Pod
from scheduler.model.record import PodRecord
from scheduler.telemetry import metrics

log = logging.getLogger(__name__)

# manifests/base/guard.yaml reads both.
_TERM_ANNOTATION = "loadline.dev/term"
_STANDBY_ANNOTATION = "loadline.dev/by-standby"

_CONCURRENCY = 64
_RECHECKS_AT_ONCE = 16
_MAX_RETRY_SECONDS = 5.0
# The API server abandons a request after a minute, so by then one with no reply can no longer land.
_SETTLE_SECONDS = 70.0
_FAILURES_BEFORE_REPORTING = 4
# Past this age a decision is checked again: another scheduler may have filled the node meanwhile.
_FRESH_SECONDS = 1.0
_POD = msgspec.json.Decoder(Pod)


class Signature(NamedTuple):
    """What a binding tells the API server of its sender."""

    term: Term | None = None
    by_standby: bool = False
    """Such a binding is shown to the guard, since the leader does not know of it."""


def binding_body(namespace: str, name: str, uid: str, node: str, signature: Signature) -> bytes:
    annotations = {_STANDBY_ANNOTATION: "true"} if signature.by_standby else {}
    if term := signature.term:
        annotations[_TERM_ANNOTATION] = str(term)
    metadata: Body = {"name": name, "namespace": namespace, "uid": uid}
    if annotations:
        metadata["annotations"] = annotations
    target = {"kind": "Node", "name": node}
    return msgspec.json.encode(
        {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target}
    )


class _Denied(Exception):
    """The binding did not land and never will."""


class _Withdrawn(Exception):
    """The decision no longer stands, and no binding that was sent for it can still land."""


class _Recheck:
    """Keeps a binding from leaving on a decision that the cluster has overtaken."""

    def __init__(self, cluster: Cluster, bind: Bind, decided: float) -> None:
        self._cluster, self._bind, self._passed = cluster, bind, decided
        self.is_displaced = False
        self.delivered: list[Delivery] = []
        """Those that could be undone while the pod waits for its gang, its volumes or a retry."""

    def problem(self) -> str:
        pod, node = self._bind.pod, self._bind.node
        if self._cluster.nodes.slot_of(node) is None:
            return f'node "{node}" was deleted'
        if self.is_displaced:
            return f"another scheduler has taken the room of pod {pod.key} on {node}"
        if pod.assumed and (now := time.monotonic()) - self._passed > _FRESH_SECONDS:
            if reason := self._undone() or objection(self._cluster, pod, self._bind.profile):
                return f"pod {pod.key} no longer fits {node}: {reason}"
            self._passed = now
        return ""

    def _undone(self) -> str:
        try:
            return next(filter(None, (each.outstanding() for each in self.delivered)), "")
        except DeliveryError as error:
            return str(error)


class Binder:
    def __init__(
        self,
        api: ApiClient,
        engine: Engine,
        reporter: Reporter,
        signature: Callable[[], Signature],
        on_progress: Callable[[], None],
    ) -> None:
        self.deliverer = Deliverer(api, lambda: signature().term)
        self.claims = ClaimKeeper(api, engine, self.deliverer, on_progress)
        self.queued = 0
        """Bindings being sent or next in line. One that awaits a delivery or a retry holds up no other."""
        self._api, self._engine, self._reporter, self._on_progress = api, engine, reporter, on_progress
        self._signature = signature
        self._rechecks: dict[PodRecord, _Recheck] = {}
        self._slots = asyncio.Semaphore(_CONCURRENCY)
        self._recheck_turns = asyncio.Semaphore(_RECHECKS_AT_ONCE)
        self._tasks: set[asyncio.Task[str]] = set()
        self._delivering: dict[PodRecord, asyncio.Task[None]] = {}
        self._gates = Gates()

    @property
    def is_full(self) -> bool:
        return self.queued >= 3 * _CONCURRENCY

    def start(self, bind: Bind, permit: Permit, *, own: bool = True) -> asyncio.Task[str]:
        """The task gives "" or the refusal. Without `own`, kube-scheduler does the reporting."""
        self._count(1)
        recheck = self._rechecks[bind.pod] = _Recheck(self._engine.cluster, bind, time.monotonic())
        task = asyncio.create_task(self._bind(bind, permit, own, recheck))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def pods_changed(self) -> None:
        for pod, task in self._delivering.items():
            if not self._is_wanted(pod):
                task.cancel()

    def withdraw(self, pods: Iterable[PodRecord]) -> None:
        """Those whose binding has not left yet are decided anew."""
        for pod in filter(self._rechecks.__contains__, pods):
            self._rechecks[pod].is_displaced = True
            if task := self._delivering.get(pod):
                task.cancel()

    def give_up_deliveries(self) -> None:
        for task in self._delivering.values():
            task.cancel()

    async def drained(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _count(self, change: int) -> None:
        self.queued += change
        self._reporter.give_way(change)
        # Deciding in batches keeps the columns in the processor's cache.
        if change < 0 and self.queued <= 3 * _CONCURRENCY // 2:
            self._on_progress()

    def _is_wanted(self, pod: PodRecord) -> bool:
        return pod.assumed and not pod.terminating

    async def _bind(self, bind: Bind, permit: Permit, own: bool, recheck: _Recheck) -> str:
        cluster, pod, started = self._engine.cluster, bind.pod, time.monotonic()
        try:
            deliveries = [
                delivery
                for allocator in cluster.allocators
                if pod in allocator.allocations and (delivery := allocator.delivery(cluster, pod))
            ]
            if deliveries or bind.start:
                await self._deliver(bind, deliveries, permit, recheck)
                # Deliveries end in batches, and checking each decision again would hold up the loop.
                async with self._recheck_turns:
                    await asyncio.sleep(0)
            landed = await self._send_until_known(bind, permit, own, recheck)
        except _Withdrawn as withdrawal:
            self._engine.not_bound(pod, refused=False)
            log.debug("%s was not bound to %s: %s", pod.key, bind.node, withdrawal)
            return str(withdrawal)
        except _Denied as refusal:
            message = f"Binding rejected: {refusal}"
            self._engine.not_bound(pod, refused=permit())
            if own and not pod.placed:
                self.claims.clear(pod, permit)
            if own and permit():
                metrics.attempts(self._engine.scheduler_name, "error").inc()
                self._reporter.report(Wait(pod, SCHEDULER_ERROR, message))
            log.info("%s was not bound to %s: %s", pod.key, bind.node, refusal)
            return message
        finally:
            self._count(-1)
            if self._rechecks.get(pod) is recheck:
                del self._rechecks[pod]
            if not pod.placed:
                self._on_progress()
                self.deliverer.notice()
        if not landed:
            return f"pod {pod.key} is gone, or is bound to another node"
        if own:
            self._reporter.record(events.scheduled(pod, bind.node))
            metrics.count_binding(self._engine.scheduler_name, bind, time.monotonic() - started)
        log.debug("Bound %s to %s", pod.key, bind.node)
        return ""

    async def _deliver(
        self, bind: Bind, deliveries: list[Delivery], permit: Permit, recheck: _Recheck
    ) -> None:
        pod, gate = bind.pod, self._gates.of(bind.start) if bind.start else None
        task = self._delivering[pod] = asyncio.create_task(self._in_order(pod, deliveries, gate, permit))
        if gate:
            gate.watch(pod, task)
        try:
            await asyncio.wait([task])
        finally:
            del self._delivering[pod]
        if task.cancelled() and recheck.is_displaced:
            raise _Withdrawn(recheck.problem())
        if task.cancelled():
            awaited = " and ".join(each.noun for each in deliveries) or "gang"
            raise _Denied((gate and gate.failure) or f"the pod stopped waiting for its {awaited}")
        task.result()
        recheck.delivered = [each for each in deliveries if each.can_be_undone]

    async def _in_order(
        self, pod: PodRecord, deliveries: list[Delivery], gate: Gate | None, permit: Permit
    ) -> None:
        for can_be_undone in (True, False):
            for delivery in (each for each in deliveries if each.can_be_undone is can_be_undone):
                try:
                    await self.deliverer.deliver(delivery, permit, self._idle)
                except DeliveryError as error:
                    raise _Denied(f"binding {delivery.noun}: {error}") from error
            if gate and can_be_undone:
                with self._idle():
                    await gate.passage(pod)

    @contextmanager
    def _idle(self) -> Iterator[None]:
        self._count(-1)
        try:
            yield
        finally:
            self._count(1)

    async def _send_until_known(self, bind: Bind, permit: Permit, own: bool, recheck: _Recheck) -> bool:
        pod = bind.pod
        path = PODS.path(pod.namespace, pod.name, "binding")
        body = binding_body(pod.namespace, pod.name, pod.uid, bind.node, self._signature())
        # When a request last left with no sure answer.
        in_doubt_since: float | None = None
        failures = 0
        while pod.assumed:
            if not permit():
                if _is_settled(in_doubt_since):
                    raise _Withdrawn("this replica of Loadline is no longer the leader")
                # It is not sent again, since another leader may have filled the node.
                await self._pause(failures)
                continue
            if problem := recheck.problem():
                if in_doubt_since is None:
                    raise _Withdrawn(problem)
                if _is_settled(in_doubt_since) and (node := await self._bound_to(pod)) is not None:
                    if node:
                        return node == bind.node
                    raise _Withdrawn(problem)
                if own:
                    message = f"An earlier binding may still land, but {problem}"
                    self._reporter.report(Wait(pod, SCHEDULER_ERROR, message))
                await self._pause(failures := failures + 1)
                continue
            try:
                async with self._slots:
                    reply = await self._api.send(
                        "POST", path, body, permit=lambda: not recheck.problem() and permit()
                    )
            except NoReply as error:
                problem = str(error)
                in_doubt_since = in_doubt_since if isinstance(error, NotSent) else time.monotonic()
            else:
                if reply.ok:
                    return True
                problem = reply.message
                by_admission = is_by_admission(reply)
                if not by_admission and (reply.status >= 500 or reply.status == 408):
                    in_doubt_since = time.monotonic()
                elif by_admission or not is_transient(reply.status):
                    if in_doubt_since is None and reply.status != 409:
                        raise _Denied(problem)
                    settled = _is_settled(in_doubt_since)
                    if (node := await self._bound_to(pod)) is not None:
                        if node:
                            return node == bind.node
                        if settled:
                            raise _Denied(problem)
            failures += 1
            metrics.BINDING_RETRIES.inc()
            if own and failures == _FAILURES_BEFORE_REPORTING:
                self._reporter.report(
                    Wait(pod, SCHEDULER_ERROR, f"Binding to {bind.node} is being retried: {problem}")
                )
            await self._pause(failures)
        return pod.bound_to == bind.node

    async def _bound_to(self, pod: PodRecord) -> str | None:
        """Its node, or "". None if that is unknown or the pod is gone, which the watch settles."""
        try:
            reply = await self._api.send("GET", PODS.path(pod.namespace, pod.name), lane=Lane.READ)
            current = decode(_POD, reply.body) if reply.ok else None
        except (NoReply, ValueError):
            return None
        return current.spec.node_name if current and current.metadata.uid == pod.uid else None

    async def _pause(self, failures: int) -> None:
        with self._idle():
            await asyncio.sleep(
                min(0.05 * 2 ** min(failures, 10), _MAX_RETRY_SECONDS) * random.uniform(0.5, 1)
            )


def _is_settled(in_doubt_since: float | None) -> bool:
    return in_doubt_since is None or time.monotonic() - in_doubt_since > _SETTLE_SECONDS
