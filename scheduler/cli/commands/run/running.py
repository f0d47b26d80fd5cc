"""Puts the controller and its listeners together, and runs them until a signal."""

import asyncio
import logging
import signal
import sys
from dataclasses import dataclass

import uvloop
from aiohttp import web

from scheduler.cli.flag_types import Address
from scheduler.controller.controller import Controller, Election, Settings
from scheduler.kube.connection.credentials import Credentials, load_credentials
from scheduler.kube.connection.target import Target
from scheduler.kube.lease import Listener, Timings
from scheduler.kube.loopback import is_loopback
from scheduler.model.errors import UserError
from scheduler.model.policy import Policy
from scheduler.server.extender.access import Access
from scheduler.server.extender.routes import ExtenderRoutes
from scheduler.server.listener import health_routes, join_address, listening
from scheduler.server.tls import Tls, TlsFiles
from scheduler.telemetry import logs

log = logging.getLogger(__name__)

# While kopf's thread is busy, the loop waits this long after each TLS read or write. The default is 5 ms.
_THREAD_TURN_SECONDS = 0.0002
_EVERY_ADDRESS = ("0.0.0.0", "::")


@dataclass(frozen=True)
class RunFlags:
    target: Target
    policy: Policy | None
    scheduler_name: str
    listen: Address
    admission_listen: Address | None
    leader_elect: bool
    leader_elect_namespace: str | None
    leader_elect_resource_name: str | None
    leader_elect_lease_duration: float
    leader_elect_renew_deadline: float
    leader_elect_retry_period: float
    advertise_address: Address | None
    extender_bind: bool
    extender_allow_anonymous: bool
    tls_cert_file: str | None
    tls_private_key_file: str | None
    client_ca_file: str | None
    client_name: str | None
    kube_api_qps: float
    watch_timeout: float
    audit_period: float
    log_format: str
    log_level: str


def run(flags: RunFlags) -> None:
    settings = Settings(
        flags.scheduler_name,
        flags.policy,
        flags.kube_api_qps,
        flags.watch_timeout,
        flags.audit_period,
        _election(flags) if flags.leader_elect else None,
    )
    access = _access(flags)
    credentials = load_credentials(flags.target)
    logs.configure(flags.log_format, flags.log_level)
    sys.setswitchinterval(_THREAD_TURN_SECONDS)
    uvloop.run(_serve(flags, credentials, settings, access))


def _election(flags: RunFlags) -> Election:
    main = flags.advertise_address or flags.listen
    addresses = {Listener.MAIN: join_address(*main)}
    if admission := flags.admission_listen:
        host = main.host if admission.host in _EVERY_ADDRESS else admission.host
        addresses[Listener.ADMISSION] = join_address(host, admission.port)
    return Election(
        flags.leader_elect_namespace,
        flags.leader_elect_resource_name or flags.scheduler_name,
        Timings(
            flags.leader_elect_lease_duration,
            flags.leader_elect_renew_deadline,
            flags.leader_elect_retry_period,
        ),
        addresses,
    )


def _access(flags: RunFlags) -> Access:
    certificate, key, client_ca = flags.tls_cert_file, flags.tls_private_key_file, flags.client_ca_file
    # An unset variable in a script must not turn a check off.
    if "" in (certificate, key, client_ca, flags.client_name):
        raise UserError(
            "--tls-cert-file, --tls-private-key-file, --client-ca-file and --client-name cannot be empty"
        )
    if bool(certificate) != bool(key):
        raise UserError("--tls-cert-file and --tls-private-key-file must be given together")
    if client_ca and not certificate:
        raise UserError("--client-ca-file needs --tls-cert-file and --tls-private-key-file")
    if flags.client_name and not client_ca:
        raise UserError("--client-name needs --client-ca-file")
    if client_ca and flags.extender_allow_anonymous:
        raise UserError(
            "--client-ca-file and --extender-allow-anonymous contradict each other: give one of them"
        )
    tls = (
        Tls(TlsFiles(certificate, key, client_ca), has_replicas=flags.leader_elect)
        if certificate and key
        else None
    )
    anonymous = flags.extender_allow_anonymous or is_loopback(flags.listen.host)
    return Access(tls, bool(client_ca), flags.client_name, anonymous)


async def _serve(flags: RunFlags, credentials: Credentials, settings: Settings, access: Access) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    controller = Controller(credentials, settings)
    app = web.Application()
    app.add_routes(health_routes(controller))
    in_use = flags.extender_bind or flags.extender_allow_anonymous or access.asks_certificate
    forwards = in_use or (flags.admission_listen and flags.admission_listen.host in _EVERY_ADDRESS)
    if forwards and flags.leader_elect and (flags.advertise_address or flags.listen).host in _EVERY_ADDRESS:
        log.warning("A standby on another host cannot pass calls here: set --advertise-address")
    extender = ExtenderRoutes(controller, access, binds=flags.extender_bind, in_use=in_use)
    app.add_routes(extender.routes())
    async with (
        extender.running(),
        listening(app, *flags.listen, access.tls.listening if access.tls else None),
    ):
        if flags.admission_listen is None:
            return await controller.run(stop)
        # Imported late, since its certificates cost 7 MiB.
        from scheduler.server.guard.routes import GuardRoutes

        guard = GuardRoutes(controller, extender.asked_about)
        async with guard.listening(*flags.admission_listen):
            return await controller.run(stop, guard)
