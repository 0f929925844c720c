"""The server's handle on the process that reconstructs. That process is warmed up once, and serves scan after scan."""

import asyncio
import math
import signal
from collections.abc import AsyncIterator

from ....capture.errors import UserError
from ...events import Listener, Notice, Preparing
from .. import limits
from .child import Child
from .messages import Ended, Ready, Setup, Task


class Worker:
    def __init__(self, setup: Setup) -> None:
        self.sizes = Ready(0, 0)  # until it is warm
        self._setup = setup
        self._child: Child | None = None
        self._next: asyncio.Task[object | None] | None = None  # its next message
        self._starting = asyncio.Lock()

    @property
    def alive(self) -> bool:
        return self._next is not None and not (self._next.done() and self._next.result() is None)

    async def warm_up(self, listener: Listener) -> None:
        """Returns when the process is ready for a task, starting a new one if there is none."""
        async with self._starting:
            if self.alive:
                return
            await self.close()
            self._child = Child(f"{__package__}.process:work")
            self._child.send(self._setup)
            self._listen()
            while not isinstance(message := await self._receive(math.inf), Ready):  # compiling can take an hour
                if isinstance(message, Preparing | Notice):
                    listener(message)
                else:
                    ending = await self.close()
                    crash = f"The reconstruction process could not start ({ending})."
                    raise UserError(message.problem if isinstance(message, Ended) else crash)
            self.sizes = message

    async def run(self, task: Task, listener: Listener) -> AsyncIterator[object]:
        """Yields the warm process's messages about this task. The last is an Ended, even if the process dies."""
        self.send(task)
        if (message := await self._receive()) is None:  # It was dying already, which takes a moment to show.
            await self.warm_up(listener)
            self.send(task)
            message = await self._receive()
        while message is not None:
            yield message
            if isinstance(message, Ended):
                return
            message = await self._receive()
        yield Ended(
            f"The reconstruction process stopped ({await self.close()}). The box may have run out of memory: "
            "try a lower --max-size or --max-splats."
        )

    def send(self, message: object) -> None:
        if child := self._child:
            child.send(message)

    def interrupt(self) -> None:
        """Makes it save what there is of the task that it has begun."""
        if self._child:
            self._child.signal(signal.SIGUSR1)
            self._child.signal(signal.SIGCONT)

    def kill(self) -> None:
        if self._child:
            self._child.signal(signal.SIGKILL)

    async def close(self) -> str:
        child, self._child, self._next = self._child, None, None
        return await child.end() if child else "it was not running"

    def _listen(self) -> None:
        # A read is always under way, so the death of an idle process shows at once.
        assert self._child
        self._next = asyncio.create_task(asyncio.to_thread(self._child.receive))

    async def _receive(self, patience: float | None = None) -> object | None:
        if not (self._child and self._next):
            return None
        message = await self._child.awaited(self._next, patience or limits.HUNG_SECONDS)
        if message is not None and self._child:
            self._listen()
        return message
