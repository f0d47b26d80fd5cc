"""Puts the controller and its listener together, and runs them until a signal."""

import asyncio
import signal
from dataclasses import dataclass

import uvloop
from aiohttp import web

from scheduler.cli.flag_types import Address
from scheduler.controller.controller import Controller, Election, Settings
from scheduler.kube.credentials import Credentials, load_credentials
from scheduler.kube.lease import Timings
from scheduler.model.policy import Policy
from scheduler.server.listener import health_routes, join_address, listening
from scheduler.telemetry import logs


@dataclass(frozen=True)
class RunFlags:
    kubeconfig: str | None
    context: str | None
    policy: Policy | None
    scheduler_name: str
    listen: Address
    leader_elect: bool
    leader_elect_namespace: str | None
    leader_elect_resource_name: str | None
    leader_elect_lease_duration: float
    leader_elect_renew_deadline: float
    leader_elect_retry_period: float
    advertise_address: Address | None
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
    credentials = load_credentials(flags.kubeconfig, flags.context)
    logs.configure(flags.log_format, flags.log_level)
    uvloop.run(_serve(flags, credentials, settings))


def _election(flags: RunFlags) -> Election:
    return Election(
        flags.leader_elect_namespace,
        flags.leader_elect_resource_name or flags.scheduler_name,
        Timings(
            flags.leader_elect_lease_duration,
            flags.leader_elect_renew_deadline,
            flags.leader_elect_retry_period,
        ),
        join_address(*(flags.advertise_address or flags.listen)),
    )


async def _serve(flags: RunFlags, credentials: Credentials, settings: Settings) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    controller = Controller(credentials, settings)
    app = web.Application()
    app.add_routes(health_routes(controller))
    async with listening(app, *flags.listen):
        await controller.run(stop)
