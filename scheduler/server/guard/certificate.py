"""Keeps the guard's certificate: in a Secret, in the webhooks' `caBundle`, and on the listener.

Every replica does this, and the API server's versions make them agree. A new certificate joins the bundle
before it is served, and the old one leaves well after, so no call meets one that it does not trust.
"""

import asyncio
import logging
import re
import ssl
import time
from functools import lru_cache
from typing import TypeVar

import msgspec
from cryptography import x509

from scheduler.controller.reporter import STRATEGIC_MERGE, is_transient
from scheduler.kube.client import ApiClient, NoReply, Refused
from scheduler.kube.resources import MUTATING_WEBHOOKS, SECRETS, VALIDATING_WEBHOOKS, Resource
from scheduler.model.meta import Object, Wire
from scheduler.server.forwarding import Trust
from scheduler.server.key_pair import KeyPair

log = logging.getLogger(__name__)

CONFIGURATION = "loadline"
OPTIONAL_CONFIGURATION = "default-to-loadline"
SECRET = "loadline-guard-tls"

_PERIOD_SECONDS = 2.0
_RETRY_SECONDS = 0.2
_RENEWED_WITH_LIFE_LEFT = 1 / 3
# Time for every API server to load a changed bundle, and for every replica to take up a new certificate.
_TRUSTED_AFTER_SECONDS = 3.0
_OVERLAP_SECONDS = 300.0
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----[\w+/=\s]+-----END CERTIFICATE-----")

T = TypeVar("T")


class _Service(Wire):
    name: str
    namespace: str


class _ClientConfig(Wire):
    service: _Service | None = None
    ca_bundle: bytes = b""


class _Webhook(Wire):
    name: str
    client_config: _ClientConfig


class _Configuration(Object):
    webhooks: list[_Webhook] = []


class _Secret(Object):
    data: dict[str, bytes] = {}


class _Off(Exception):
    pass


class CertificateKeeper:
    def __init__(self, api: ApiClient) -> None:
        self.listening = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.listening.sni_callback = self._use_current
        self.namespace = ""
        """The Service's, which is Loadline's own."""
        self.trust: Trust | None = None
        self.is_off = False
        self.has_tried = asyncio.Event()
        """Set once the bundle is written, or the guard is known to be off."""
        self._api = api
        self._served: KeyPair | None = None
        self._serving = self.listening
        self._stored: KeyPair | None = None
        self._published_at = 0.0
        self._trusted: list[bytes] = []

    async def run(self) -> None:
        while True:
            pause = _PERIOD_SECONDS
            try:
                await self._tend()
            except NoReply as error:
                log.debug("Cannot check the guard's certificate: %s", error)
            except Refused as error:
                # A conflict is how a race with another replica is lost.
                if error.status == 409:
                    pause = _RETRY_SECONDS
                elif not is_transient(error.status):
                    self._note_state(str(error))
            except (_Off, msgspec.DecodeError) as error:
                self._note_state(str(error))
            else:
                self._note_state("")
            await asyncio.sleep(pause)

    def _note_state(self, problem: str) -> None:
        if problem and not self.is_off:
            state = "The guard's certificate cannot be kept" if self._served else "The guard is off"
            log.warning("%s: %s. Apply the current manifests", state, problem)
        elif self.is_off and not problem:
            log.info("The guard is on")
        self.is_off = bool(problem)
        self.has_tried.set()

    def _use_current(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        connection.context = self._serving

    async def _tend(self) -> None:
        # Read before the Secret, so that no bundle is newer than the certificate that it is held against.
        main = await self._read(VALIDATING_WEBHOOKS.path(name=CONFIGURATION), _Configuration)
        optional = await self._read_optional_configuration()
        service = (
            next(filter(None, (each.client_config.service for each in main.webhooks)), None) if main else None
        )
        if not (main and service):
            raise _Off(f'no ValidatingWebhookConfiguration "{CONFIGURATION}" names a Service')
        self.namespace, host = service.namespace, f"{service.name}.{service.namespace}.svc"
        pair = await self._stored_pair(host, main)
        bundle = self._bundle(pair, main)
        if pair != self._stored and not (self._served and self._served.life_left(host)):
            self._serve(pair)
        await self._publish(VALIDATING_WEBHOOKS, main, bundle)
        if pair != self._stored:
            self._stored, self._published_at = pair, time.monotonic()
        if optional:
            await self._publish(MUTATING_WEBHOOKS, optional, bundle)
        if pair != self._served and time.monotonic() - self._published_at > _TRUSTED_AFTER_SECONDS:
            self._serve(pair)
        if bundle != self._trusted:
            self._trusted, self.trust = bundle, Trust(_trusting(bundle), host)

    async def _stored_pair(self, host: str, owner: _Configuration) -> KeyPair:
        path = SECRETS.path(self.namespace, SECRET)
        secret = await self._read(path, _Secret)
        pair = secret and KeyPair(secret.data.get("tls.crt", b""), secret.data.get("tls.key", b""))
        if pair and _certificates_in(pair.certificate) and pair.life_left(host) > _RENEWED_WITH_LIFE_LEFT:
            return pair
        pair = KeyPair.make(x509.DNSName(host))
        data = {"tls.crt": pair.certificate, "tls.key": pair.key}
        if secret:
            await self._write("PATCH", path, {"metadata": _version_of(secret), "data": data})
        else:
            # So that it goes when Loadline is removed.
            kind = {"apiVersion": VALIDATING_WEBHOOKS.api_version, "kind": VALIDATING_WEBHOOKS.kind}
            owners = [kind | {"name": CONFIGURATION, "uid": owner.metadata.uid}]
            new = {
                "metadata": {"name": SECRET, "ownerReferences": owners},
                "type": "kubernetes.io/tls",
                "data": data,
            }
            await self._write("POST", SECRETS.path(self.namespace), new)
        log.info("Made a new certificate for %s", host)
        return pair

    def _bundle(self, pair: KeyPair, configuration: _Configuration) -> list[bytes]:
        texts = [pair.certificate, self._served.certificate if self._served else b""]
        if pair != self._stored or time.monotonic() - self._published_at < _OVERLAP_SECONDS:
            texts += (each.client_config.ca_bundle for each in configuration.webhooks)
        return sorted({block for text in texts for block in _certificates_in(text)})

    async def _publish(self, kind: Resource, configuration: _Configuration, bundle: list[bytes]) -> None:
        stale = [
            {"name": each.name, "clientConfig": {"caBundle": b"\n".join([*bundle, b""])}}
            for each in configuration.webhooks
            if _PEM.findall(each.client_config.ca_bundle) != bundle
        ]
        if stale:
            change = {"metadata": _version_of(configuration), "webhooks": stale}
            await self._write("PATCH", kind.path(name=configuration.metadata.name), change)

    def _serve(self, pair: KeyPair) -> None:
        self._served, self._serving = pair, pair.serving()

    async def _read(self, path: str, kind: type[T]) -> T | None:
        body = await self._api.find(path, timeout=5)
        return None if body is None else msgspec.json.decode(body, type=kind)

    async def _read_optional_configuration(self) -> _Configuration | None:
        """An account that may not read it does without it."""
        try:
            return await self._read(MUTATING_WEBHOOKS.path(name=OPTIONAL_CONFIGURATION), _Configuration)
        except Refused as error:
            if error.status != 403:
                raise
            return None

    async def _write(self, method: str, path: str, body: object) -> None:
        content_type = STRATEGIC_MERGE if method == "PATCH" else "application/json"
        reply = await self._api.send(
            method, path, msgspec.json.encode(body), content_type=content_type, timeout=5
        )
        if not reply.ok:
            raise Refused(reply)


def _version_of(obj: Object) -> dict[str, str]:
    return {"resourceVersion": obj.metadata.resource_version}


# Each round asks about the same few texts, and each block costs a TLS context.
@lru_cache(8)
def _certificates_in(text: bytes) -> list[bytes]:
    """Anyone who can edit a bundle may have left something else there."""
    blocks = []
    for block in _PEM.findall(text):
        try:
            _trusting([block])
        except ssl.SSLError:
            continue
        blocks.append(block)
    return blocks


def _trusting(bundle: list[bytes]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_verify_locations(cadata=b"\n".join(bundle).decode())
    return context
