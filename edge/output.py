"""Keeps a terminal or a pipe from holding up work: Ctrl-S, a pager that waits, `| head`."""

import atexit
import io
import os
import select
import sys
import threading
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_MAX_WAITING = 2000  # writes; beyond it the oldest are dropped
_EXIT_SECONDS = 2.0


def never_block() -> None:
    """From now on a thread writes stdout and stderr, and what nobody takes is dropped."""
    writer = _Writer()
    sys.stdout, sys.stderr = (_queued(stream, writer) for stream in (sys.stdout, sys.stderr))
    atexit.register(writer.drain)


class _Writer:
    """One queue for both streams, which keeps their order."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[int, bytes]] = deque(maxlen=_MAX_WAITING)
        self._changed = threading.Condition()  # reentrant, since a signal handler may print
        self._is_writing = False
        threading.Thread(target=self._write, name="output", daemon=True).start()

    def put(self, descriptor: int, data: bytes) -> None:
        with self._changed:
            self._waiting.append((descriptor, data))
            self._changed.notify_all()

    def drain(self) -> None:
        """At exit: waits for as long as the reader keeps taking something."""
        sys.stdout.flush()
        sys.stderr.flush()
        with self._changed:
            while (self._waiting or self._is_writing) and self._changed.wait(_EXIT_SECONDS):
                pass

    def _write(self) -> None:
        while True:
            with self._changed:
                self._is_writing = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._waiting)
                (descriptor, data), self._is_writing = self._waiting.popleft(), True
            with suppress(OSError):  # the pipe has closed, or the disk is full
                while data:
                    select.select([], [descriptor], [])  # another program may have made it non-blocking
                    data = data[os.write(descriptor, data) :]


class _QueuedFile(io.RawIOBase):
    def __init__(self, descriptor: int, writer: _Writer) -> None:
        self._descriptor, self._writer = descriptor, writer

    def write(self, data: "ReadableBuffer") -> int:
        self._writer.put(self._descriptor, copy := bytes(data))
        return len(copy)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)


def _queued(stream: TextIO | None, writer: _Writer) -> TextIO:
    if stream is None:  # it was closed when the command started
        return io.StringIO()
    stream.flush()
    file = io.BufferedWriter(_QueuedFile(stream.fileno(), writer))
    return io.TextIOWrapper(file, stream.encoding, "backslashreplace", line_buffering=True)
