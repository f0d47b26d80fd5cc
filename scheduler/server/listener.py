"""Listening on an address, and the routes for probes and metrics."""

import logging
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from scheduler.controller.controller import Controller
from scheduler.model.errors import UserError


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Bytes that are not HTTP get a 400 that says so, and anyone can send them: they earn no traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def health_routes(controller: Controller) -> list[web.RouteDef]:
    async def healthz(_: web.Request) -> web.Response:
        # A restart would not bring the API server back, so answering is all that is asked.
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        if controller.ready:
            return web.Response(text="ok\n")
        return web.Response(status=503, text="not following the cluster\n")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    return [web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)]


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@asynccontextmanager
async def listening(
    app: web.Application, host: str, port: int, tls: ssl.SSLContext | None = None, flag: str = "--listen"
) -> AsyncIterator[None]:
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, auto_decompress=False)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise UserError(f"cannot listen on {join_address(host, port)} ({flag}): {cause}") from error
        yield
    finally:
        await runner.cleanup()
