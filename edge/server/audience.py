"""One scan's stream, written to everyone who watches it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from ...export.stream.broadcast import Broadcast
from ...export.stream.wire import KEEP_ALIVE, status_message
from . import limits

_KEEP_ALIVE_SECONDS = 2.0


class Audience:
    def __init__(self) -> None:
        self._broadcast = Broadcast()
        self._news = asyncio.Event()

    @property
    def status(self) -> dict[str, Any]:
        return self._broadcast.status

    def feed(self, messages: bytes) -> None:
        self._broadcast.feed(messages)
        self._wake()

    def tell(self, **status: Any) -> None:
        self.feed(status_message(**status))

    def close(self) -> None:
        self._broadcast.close()
        self._wake()

    async def serve(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        """Writes the stream to its end, at the pace of `write`. Raises TimeoutError if that stalls."""
        viewer = self._broadcast.join()
        while not viewer.finished:
            message = viewer.take()
            if message is None:
                try:
                    async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                        await self._news.wait()
                    continue
                except TimeoutError:
                    message = KEEP_ALIVE
            async with asyncio.timeout(limits.STALLED_SECONDS):
                await write(message)
            await asyncio.sleep(0)  # a fast viewer never makes `write` wait, and would starve the incoming video

    def _wake(self) -> None:
        self._news.set()
        self._news.clear()
