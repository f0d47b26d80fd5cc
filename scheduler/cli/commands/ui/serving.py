"""Follows the cluster and serves the page, until a signal."""

import asyncio
import secrets
import signal
from contextlib import ExitStack

import uvloop

from scheduler.cli import output
from scheduler.cli.commands.ui.browser import opened_in_browser
from scheduler.cli.flag_types import Address
from scheduler.controller.memory import keep_tidy
from scheduler.kube.client import ApiClient
from scheduler.kube.connection.credentials import Credentials, load_credentials
from scheduler.kube.connection.target import Target
from scheduler.kube.loopback import is_loopback
from scheduler.model.errors import UserError
from scheduler.model.policy import Policy
from scheduler.server.listener import join_address, listening
from scheduler.server.page.node_map import MapChoice
from scheduler.server.page.routes import page_app
from scheduler.server.page.source import Source
from scheduler.server.page.summary import summary
from scheduler.telemetry import logs


def serve(
    *,
    listen: Address,
    namespace: str | None,
    policy: Policy | None,
    scheduler_name: str,
    target: Target,
    browser: bool,
) -> None:
    if not is_loopback(listen.host):
        raise UserError(
            f"--listen: {listen.host} is not a loopback address. The page is not encrypted, so it is "
            "served to this machine only. From another, use an SSH tunnel"
        )
    if not listen.port:
        raise UserError("--listen: name a port above 0")
    credentials = load_credentials(target)
    logs.configure("text", "warning")
    uvloop.run(_until_stopped(credentials, listen, scheduler_name, policy, namespace, browser))


async def _until_stopped(
    credentials: Credentials,
    listen: Address,
    scheduler_name: str,
    policy: Policy | None,
    namespace: str | None,
    browser: bool,
) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with ApiClient(credentials) as api:
        source = Source(api, credentials.server, scheduler_name, policy, namespace)
        jobs = (keep_tidy(), source.feed.run(), _show(source, listen, browser), stop.wait())
        tasks = [asyncio.create_task(each) for each in jobs]
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        for task in ended:
            task.result()


async def _show(source: Source, listen: Address, browser: bool) -> None:
    with output.progress("Reading the cluster"):
        await source.feed.synced()
    if source.warning:
        output.warn(source.warning)
    # The first summary builds what later ones reuse.
    await summary(source, MapChoice(), "")
    secret = secrets.token_urlsafe()
    link = f"http://{join_address(*listen)}/?token={secret}"
    async with listening(page_app(source, secret), *listen):
        with ExitStack() as stack:
            output.line(f"Serving {link}")
            output.note("Whoever has that link can read the page. Press Ctrl-C to stop")
            try:
                if browser:
                    stack.enter_context(opened_in_browser(link))
            except OSError as error:
                output.warn(f"cannot open a browser: {error}")
            await source.take_pulse()
