"""One scan's stream, written to everyone who watches it."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, TypeAlias

from ....export.stream.broadcast import Broadcast
from ....export.stream.wire import KEEP_ALIVE, status_message
from .. import limits

_KEEP_ALIVE_SECONDS = 2.0
_PIECE_BYTES = 1 << 18
_READERS = ThreadPoolExecutor(2)  # apart, or a crowd would take the threads that carry a live scan

Write: TypeAlias = Callable[[bytes], Awaitable[None]]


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

    async def serve(self, write: Write) -> None:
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
            await _send(write, message)

    def _wake(self) -> None:
        self._news.set()
        self._news.clear()


async def replay(file: BinaryIO, write: Write, **status: Any) -> None:
    """Like `Audience.serve`, for a stream on disk and the status that ends it. A viewer costs one piece of memory."""
    while piece := await asyncio.get_running_loop().run_in_executor(_READERS, file.read, _PIECE_BYTES):
        await _send(write, piece)
    await _send(write, status_message(**status))


async def _send(write: Write, data: bytes) -> None:
    async with asyncio.timeout(limits.STALLED_SECONDS):
        await write(data)
    await asyncio.sleep(0)  # a fast viewer never makes `write` wait, and would starve the incoming video
