"""Credentials that stay fresh, for any number of threads and event loops."""

import asyncio
import logging
import os
import ssl
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

from scheduler.kube.connection.source import Source, find_source
from scheduler.kube.connection.target import Target
from scheduler.model.errors import UserError

log = logging.getLogger(__name__)

# A refresh that brought nothing new is not repeated sooner, so that a run of 401s cannot spin a plugin.
_MIN_REFRESH_GAP = 1.0
# A plugin that takes longer is taken to hang, and is run again. At a terminal, it may be awaiting its user.
_REFRESH_PATIENCE = 30.0
_STANDARD_ERROR = 2


@dataclass(frozen=True, slots=True)
class Login:
    """`authorization` is the whole header value. A refresh that changes nothing keeps the same object."""

    authorization: str | None = field(repr=False)
    ssl_context: ssl.SSLContext


class Credentials:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._reading = reading = source.read()
        self.server = str(source.server).rstrip("/")
        self.proxy = source.proxy
        self.tls_server_name = source.cluster.tls_server_name or None
        self.compresses = not source.cluster.disable_compression
        self.namespace = source.namespace
        self.headers = [("User-Agent", "loadline"), *source.impersonation]
        """What every call carries beside its login."""
        if source.proxy and source.server.scheme == "http":
            self.headers += source.proxy.headers.items()
        self._login = Login(reading.authorization, reading.tls.context())
        self._due = time.monotonic() + reading.lifetime
        self._lock = threading.Lock()
        self._refresh: Future[None] = Future()
        self._next_refresh = 0.0

    def login(self) -> Login:
        """Never blocks. A login that is due is still returned, while a thread fetches the next."""
        if time.monotonic() >= self._due:
            self._start_refresh()
        return self._login

    async def renew(self, rejected: Login) -> Login:
        """Asks the source again after a 401. The result is `rejected` if the source has nothing newer."""
        if self._login is rejected:
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(self._start_refresh()), _REFRESH_PATIENCE)
        return self._login

    def _start_refresh(self) -> Future[None]:
        with self._lock:
            if time.monotonic() >= self._next_refresh:
                patience = float("inf") if os.isatty(_STANDARD_ERROR) else _REFRESH_PATIENCE
                self._next_refresh = time.monotonic() + patience
                self._refresh = Future()
                # Once running, it cannot be cancelled by one of those who wait for it.
                self._refresh.set_running_or_notify_cancel()
                # A daemon, so that a plugin that hangs does not hold up the exit.
                threading.Thread(target=self._read_again, args=(self._refresh,), daemon=True).start()
            return self._refresh

    def _read_again(self, done: Future[None]) -> None:
        gap = _MIN_REFRESH_GAP
        try:
            reading = self._source.read()
            if reading != self._reading:
                # A new context would retire every open connection.
                same_tls = reading.tls == self._reading.tls
                context = self._login.ssl_context if same_tls else reading.tls.context()
                self._reading, self._login = reading, Login(reading.authorization, context)
                gap = 0.0
            self._due = time.monotonic() + max(reading.lifetime, _MIN_REFRESH_GAP)
        except UserError as error:
            log.warning("Keeping the old credentials: %s", error)
            self._due = time.monotonic() + _REFRESH_PATIENCE
        finally:
            self._next_refresh = time.monotonic() + gap
            done.set_result(None)


def load_credentials(target: Target) -> Credentials:
    """Blocks while it reads files and runs a credential plugin."""
    return Credentials(find_source(target))
