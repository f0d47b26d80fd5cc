"""The listener's certificates, read again when their files change.

Replicas know each other by the serving certificate: a standby shows it to the leader as a client, and
expects the leader's to bear the same name.
"""

import logging
import ssl
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from scheduler.model.errors import UserError

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1.0
_FLAGS = ("--tls-cert-file", "--tls-private-key-file", "--client-ca-file")
_HOST_KINDS = ("DNS", "IP Address")
_PEM_BEGIN, _PEM_END = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"

Certificate = dict[str, Any]
"""As `getpeercert` gives it."""


class TlsFiles(NamedTuple):
    certificate: str
    key: str
    client_ca: str | None


class Replica(NamedTuple):
    """How to call another replica, and to know one that calls."""

    context: ssl.SSLContext
    certificate: Certificate

    @property
    def server_name(self) -> str:
        names = [name for kind, name in self.certificate.get("subjectAltName", ()) if kind in _HOST_KINDS]
        name: str = names[0] if names else common_name(self.certificate)
        return name.replace("*", "replica")

    def is_shown_by(self, peer: Certificate) -> bool:
        """By its names and not its key, since replicas get a new certificate at different moments."""
        return all(peer.get(part) == self.certificate.get(part) for part in ("subject", "subjectAltName"))


class Contexts(NamedTuple):
    serving: ssl.SSLContext
    replica: Replica | None


def common_name(certificate: Certificate) -> str:
    names = [value for part in certificate.get("subject", ()) for key, value in part if key == "commonName"]
    return names[-1] if names else ""


class Tls:
    def __init__(self, files: TlsFiles, *, has_replicas: bool) -> None:
        self._files, self._has_replicas = files, has_replicas
        self._contents = self._read()
        self._current = self._build(self._contents)
        self._checked = time.monotonic()
        self._problem = ""
        self.listening = self._current.serving
        # Called at every handshake, whether or not the client names a server.
        self.listening.sni_callback = self._use_current

    @property
    def current(self) -> Contexts:
        if time.monotonic() - self._checked > _CHECK_SECONDS:
            self._checked = time.monotonic()
            self._reload()
        return self._current

    def _use_current(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        connection.context = self.current.serving

    def _reload(self) -> None:
        try:
            if (contents := self._read()) != self._contents:
                self._current, self._contents = self._build(contents), contents
                log.info("Serving with new certificates")
            self._problem = ""
        except UserError as error:
            # The files may be half written.
            if str(error) != self._problem:
                log.warning("Keeping the old certificates: %s", error)
            self._problem = str(error)

    def _read(self) -> list[bytes]:
        contents = []
        for flag, path in zip(_FLAGS, self._files, strict=True):
            try:
                contents.append(Path(path).read_bytes() if path else b"")
            except OSError as error:
                raise UserError(f"cannot read {path} ({flag}): {error.strerror}") from error
        return contents

    def _build(self, contents: list[bytes]) -> Contexts:
        text = contents[0].decode("ascii", "replace")
        own = text[text.find(_PEM_BEGIN) :].partition(_PEM_END)[0] + _PEM_END
        serving = self._context(ssl.PROTOCOL_TLS_SERVER, own)
        # A resumed session skips verification, so it would outlive the authority that vouched for it.
        serving.options |= ssl.OP_NO_TICKET
        serving.num_tickets = 0
        if self._files.client_ca:
            # Probes and metrics need no certificate, so the routes ask for one, and not the handshake.
            serving.verify_mode = ssl.CERT_OPTIONAL
        if not self._has_replicas:
            return Contexts(serving, None)
        calling = self._context(ssl.PROTOCOL_TLS_CLIENT, own)
        try:
            calling.check_hostname = False
            replica = Replica(calling, _handshake(calling, serving))
            calling.check_hostname = True
            _handshake(calling, serving, replica.server_name)
        except (ssl.SSLError, ValueError) as error:
            cause = getattr(error, "verify_message", error)
            raise UserError(
                f"a standby could not call the leader with {self._files.certificate} (--tls-cert-file): "
                f"{cause}. It must be in date, name a host, and allow both server and client authentication"
            ) from error
        return Contexts(serving, replica)

    def _context(self, protocol: ssl._SSLMethod, own_certificate: str) -> ssl.SSLContext:
        certificate, key, client_ca = self._files
        context = ssl.SSLContext(protocol)
        # As in Go, any certificate that is given is trusted, whether or not it is a root.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        try:
            context.load_cert_chain(certificate, key, password="")
            if self._has_replicas:
                context.load_verify_locations(cadata=own_certificate)
        except (OSError, ValueError, TypeError) as error:
            mismatch = getattr(error, "reason", "") == "KEY_VALUES_MISMATCH"
            cause = "they do not belong together" if mismatch else "both must be PEM, with no passphrase"
            raise UserError(
                f"cannot use {certificate} (--tls-cert-file) with {key} (--tls-private-key-file): {cause}"
            ) from error
        try:
            if client_ca:
                context.load_verify_locations(client_ca)
        except OSError as error:
            raise UserError(f"{client_ca} (--client-ca-file) holds no PEM certificate") from error
        return context


def _handshake(calling: ssl.SSLContext, serving: ssl.SSLContext, name: str | None = None) -> Certificate:
    """A call from one replica to another, in memory. Gives the certificate that was served."""
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = calling.wrap_bio(down, up, server_hostname=name)
    server = serving.wrap_bio(up, down, server_side=True)
    for side in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return client.getpeercert() or {}
