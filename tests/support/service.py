"""Stands in for kube-proxy: passes each connection to a Service's address on to one of its endpoints."""

import asyncio
import itertools
from contextlib import suppress

from tests.support.proxy import LoopThread


class Service:
    def __init__(self, host, port):
        self.address = f"{host}:{port}"
        self.endpoints = []
        """Ports on 127.0.0.1, taken in turn. One that refuses the connection is passed over."""
        self._turns, self._open = itertools.count(), set()
        self._thread = LoopThread()
        self._server = self._thread.run(asyncio.start_server(self._serve, host, port, backlog=1024))

    def route_to(self, *ports):
        """Cuts the connections that there are, too."""

        async def route():
            self.endpoints = list(ports)
            for writer in list(self._open):
                writer.transport.abort()

        self._thread.run(route())

    def close(self):
        async def close():
            self._server.close()

        self.route_to()
        self._thread.run(close())
        self._thread.close()

    async def _serve(self, reader, writer):
        ports, turn, writers = self.endpoints, next(self._turns), [writer]
        try:
            for step in range(len(ports)):
                with suppress(OSError):
                    answers, onward = await asyncio.open_connection(
                        "127.0.0.1", ports[(turn + step) % len(ports)]
                    )
                    writers.append(onward)
                    self._open.update(writers)
                    await asyncio.gather(_copy(reader, onward), _copy(answers, writer))
                    break
        except asyncio.CancelledError:
            # Python 3.11 logs a server's task that ends so.
            pass
        finally:
            for each in writers:
                self._open.discard(each)
                each.close()


async def _copy(reader, writer):
    with suppress(OSError, RuntimeError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    writer.close()
