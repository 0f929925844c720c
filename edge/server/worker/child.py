"""A process that runs one function for the server, exchanges pickled messages with it, and never outlives it.

Not multiprocessing's Process: that shares the terminal's Ctrl-C, imports the command line again, and leaves orphans.
"""

import asyncio
import contextlib
import math
import os
import pkgutil
import signal
import subprocess
import sys
import threading
import time
from multiprocessing.connection import Connection, Pipe

from ....capture.errors import UserError
from ...logs import logger, show_log
from .. import limits

# glibc gives each scan's new threads heaps of their own, up to eight for each core, and each keeps some megabytes.
_FEW_HEAPS = {"MALLOC_ARENA_MAX": "4"}
_NICENESS = 10  # a live scan comes first
_ORPHAN_SECONDS = 2.0  # how long a child has to save its work once the server is gone


class Channel:
    """One end of the line. Any thread may send, and one receives. Neither fails when the other end is gone."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sending = threading.Lock()

    def send(self, message: object) -> None:
        """Blocks while the other end is behind."""
        with self._sending, contextlib.suppress(OSError):
            self._connection.send(message)

    def receive(self) -> object | None:
        """None once the other end is gone."""
        try:
            message: object = self._connection.recv()
        except (EOFError, OSError):
            return None
        return message


class Child(Channel):
    def __init__(self, function: str) -> None:
        """`function` is "module:name". It is called with the child's Channel."""
        ours, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, function, str(theirs.fileno()), str(logger.level)],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env=_FEW_HEAPS | dict(os.environ),
            )
        super().__init__(ours)
        self._hung = False

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    async def awaited(self, receiving: "asyncio.Task[object | None]", patience: float = math.inf) -> object | None:
        """What `receive` gives. A child that someone has stopped is woken, and one that stays silent is killed."""
        silence = 0.0
        while not (await asyncio.wait([receiving], timeout=limits.WAKING_SECONDS))[0]:
            silence += limits.WAKING_SECONDS
            self._hung = silence >= patience
            self.signal(signal.SIGKILL if self._hung else signal.SIGCONT)
        return receiving.result()

    async def end(self) -> str:
        """Kills it if it still runs, and says how it ended."""
        self._process.kill()
        status = await asyncio.to_thread(self._process.wait)
        assert self._process.stdin
        self._process.stdin.close()
        if self._hung:
            return "it hung, and was ended"
        return f"signal {-status}, {signal.strsignal(-status)}" if status < 0 else f"exit status {status}"


async def call(function: str, *arguments: object) -> None:
    """Calls "module:name" in a process of its own, at a low priority, and raises what went wrong there."""
    child = Child(f"{__name__}:answer_call")
    try:
        await asyncio.to_thread(child.send, (function, arguments))
        problem = await child.awaited(asyncio.create_task(asyncio.to_thread(child.receive)), limits.HUNG_SECONDS)
    finally:
        ending = await child.end()
    if problem is None:
        raise ChildProcessError(f"A helping process stopped ({ending}). The box may have run out of memory.")
    if isinstance(problem, Exception):
        raise problem


def answer_call(parent: Channel) -> None:
    os.nice(_NICENESS)
    match parent.receive():
        case (str(function), tuple(arguments)):
            try:
                pkgutil.resolve_name(function)(*arguments)
            except (UserError, OSError) as error:
                parent.send(UserError(str(error)) if isinstance(error, UserError) else error)
            else:
                parent.send(True)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # the parent writes nothing: this returns when the kernel closes its end
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_ORPHAN_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    show_log(int(sys.argv[3]))
    pkgutil.resolve_name(sys.argv[1])(Channel(Connection(int(sys.argv[2]))))
    os._exit(0)  # at once, so that the parent sees the line close and the exit status together
