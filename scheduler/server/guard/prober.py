"""The leader's proof, by dry runs, that the API server reaches the guard and refuses a former term."""

import asyncio
import logging
import secrets
import time
from collections import Counter
from contextlib import suppress

from scheduler.controller.binder import Signature, binding_body
from scheduler.controller.controller import Controller
from scheduler.kube.client import Lane, NoReply, Reply
from scheduler.kube.lease import Term
from scheduler.kube.resources import PODS
from scheduler.server.guard import metrics
from scheduler.server.guard.certificate import CertificateKeeper

log = logging.getLogger(__name__)

_PERIOD_SECONDS = 10.0
_RETRY_SECONDS = 2.0
_FAILURES_BEFORE_WARNING = 3
# A new replica joins its Service only after its next readiness probe.
_START_PATIENCE_SECONDS = 10.0
_PROBLEMS = {
    "webhook": "The API server does not reach the guard, so other schedulers can race with Loadline. Check "
    "the Service's endpoints, and that the API server and the other replicas may call --admission-listen",
    "fence": "The API server does not refuse a former leader's bindings. Check the ValidatingAdmissionPolicy "
    "loadline-fence. If it was deleted and made again, the API server may need a restart",
}


class Prober:
    def __init__(self, controller: Controller, keeper: CertificateKeeper) -> None:
        self._controller, self._keeper = controller, keeper
        self._awaited: dict[str, bool] = {}
        """By the name of a pod that does not exist, whether its review has come."""
        self._failures: Counter[str] = Counter()

    def is_own(self, name: str) -> bool:
        """Notes that it has come, if so."""
        if name in self._awaited:
            self._awaited[name] = True
        return name in self._awaited

    async def await_webhook(self, ready_since: float) -> None:
        while not (self._keeper.is_off or await self._reaches_webhook()):
            if time.monotonic() - ready_since > _START_PATIENCE_SECONDS:
                return
            await asyncio.sleep(0.1)

    async def run(self) -> None:
        """For the length of a term."""
        try:
            while True:
                is_off, term = self._keeper.is_off, self._controller.term
                # Where it is off, the log has said so.
                self._note("webhook", not is_off and await self._reaches_webhook(), quietly=is_off)
                if term and not is_off:
                    reply = await self._dry_run(_new_name(), term._replace(number=term.number - 1))
                    self._note("fence", bool(reply and "ValidatingAdmissionPolicy" in reply.message))
                await asyncio.sleep(_RETRY_SECONDS if self._failures.total() else _PERIOD_SECONDS)
        finally:
            metrics.WORKING.clear()

    def _note(self, part: str, works: bool, *, quietly: bool = False) -> None:
        metrics.WORKING.labels(part).set(works)
        if works and self._failures.pop(part, 0) >= _FAILURES_BEFORE_WARNING:
            log.info("The guard's %s works again", part)
        elif not (works or quietly):
            self._failures[part] += 1
            if self._failures[part] == _FAILURES_BEFORE_WARNING:
                log.warning("%s", _PROBLEMS[part])

    async def _reaches_webhook(self) -> bool:
        name = _new_name()
        self._awaited[name] = False
        try:
            await self._dry_run(name, None)
            return self._awaited[name]
        finally:
            del self._awaited[name]

    async def _dry_run(self, name: str, term: Term | None) -> Reply | None:
        """Admission comes before the pod is looked for, so there need be none."""
        namespace = self._keeper.namespace
        path, body = (
            PODS.path(namespace, name, "binding"),
            binding_body(namespace, name, "", "nowhere", Signature(term)),
        )
        with suppress(NoReply):
            return await self._controller.api.send(
                "POST", path, body, params={"dryRun": "All"}, lane=Lane.READ, timeout=5
            )
        return None


def _new_name() -> str:
    return f"loadline-probe-{secrets.token_hex(8)}"
