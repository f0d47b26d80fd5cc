"""One watch request, with a limit on how long it may say nothing."""

import asyncio
from collections.abc import AsyncGenerator

import msgspec

from scheduler.kube.client import OutcomeUnknown, Refused, Reply
from scheduler.kube.decoding import decode
from scheduler.kube.listing import Collection
from scheduler.kube.pacing import paced


class Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class Silent(OutcomeUnknown):
    """The watch stayed open past its end."""


class _Failure(msgspec.Struct):
    code: int = 500


OPENED = Event("", msgspec.Raw())
_EVENT = msgspec.json.Decoder(Event)


def grace(seconds: float) -> float:
    """How late the end of a watch of this length may be, before the watch counts as silent."""
    return max(seconds / 6, 2.0)


async def watch(collection: Collection, version: str, seconds: int) -> AsyncGenerator[Event]:
    """Yields `OPENED` as soon as the watch is open, and then the events after `version` as they come.

    A quiet resource sends nothing, so the sign of life is that the server ends the watch on time.
    """
    params: dict[str, str | int] = {
        **collection.params,
        "watch": "true",
        "resourceVersion": version,
        "allowWatchBookmarks": "true",
        "timeoutSeconds": seconds,
    }
    loop = asyncio.get_running_loop()
    leeway = grace(seconds)
    try:
        async with (
            asyncio.timeout(seconds + leeway) as silence,
            collection.api.stream(collection.resource.path(), params) as content,
        ):

            def allow_for_backlog() -> None:
                """It may take longer to read than the watch lasts."""
                if loop.time() + leeway > (silence.when() or 0) and not silence.expired():
                    silence.reschedule(loop.time() + leeway)

            yield OPENED
            partial = bytearray()
            while chunk := await content.readany():
                allow_for_backlog()
                partial += chunk
                if b"\n" in chunk:
                    *lines, partial = partial.split(b"\n")
                    async for line in paced(filter(None, lines)):
                        yield _event(line)
                        allow_for_backlog()
                    await asyncio.sleep(0)
    except TimeoutError as error:
        raise Silent("the watch went silent") from error


def _event(line: bytearray) -> Event:
    try:
        event = decode(_EVENT, line)
    except (ValueError, RecursionError) as error:
        raise OutcomeUnknown(f"the watch sent something other than an event ({error})") from error
    if event.type == "ERROR":
        status = bytes(event.object)
        raise Refused(Reply(msgspec.json.decode(status, type=_Failure).code, status))
    return event
