"""The worker process. Reconstruction is kept out of the server, where a busy thread would look like a bad network."""

import contextlib
import ctypes
import gc
import platform
import signal
import sys
import threading
import traceback
from collections.abc import Iterator

from ....capture.errors import UserError
from ....capture.frame import Frame
from ....capture.sources.live.recorded import Recorded
from ...output import never_block
from ...scanning.lifecycle import Rejection
from ...scanning.live import Scanner
from ...scanning.refining import refine
from ...scanning.resources import Resources, prepare
from ...store.folder import ScanFolder
from ...store.record import Clip
from .. import limits
from ..errors import describe
from ..jobs.scene_stream import scene_stream
from ..jobs.stream_cache import cache_stream, scene_time
from .child import Channel
from .messages import Began, Ended, Live, NoMoreFrames, Ready, Refine, Setup, Task
from .reporting import Reporter


def work(server: Channel) -> None:
    never_block()
    setup = server.receive()
    if not isinstance(setup, Setup):
        return
    try:
        resources = prepare(setup.settings, server.send)
    except (UserError, OSError) as error:
        server.send(Ended(describe(error)))
        return
    _Reconstructor(server, resources, setup.preview_bitrate).serve()


class _Reconstructor:
    def __init__(self, server: Channel, resources: Resources, preview_bitrate: float) -> None:
        self._server = server
        self._resources = resources
        self._preview_bitrate = preview_bitrate
        self._stop: threading.Event | None = None  # of the task in hand
        self._terminated = False

    def serve(self) -> None:
        signal.signal(signal.SIGUSR1, self._on_signal)
        signal.signal(signal.SIGTERM, self._on_signal)
        self._server.send(Ready(self._resources.live_size, self._resources.max_size))
        while not self._terminated and (message := self._server.receive()) is not None:
            if isinstance(message, Live | Refine):  # anything else is left over from a scan that failed
                self._stop = threading.Event()
                self._server.send(self._attempt(message, self._stop))
                self._stop = None
                _release_memory()

    def _on_signal(self, number: int, _: object) -> None:
        self._terminated |= number == signal.SIGTERM
        if self._stop:
            self._stop.set()
        elif self._terminated:
            sys.exit()

    def _attempt(self, task: Task, stop: threading.Event) -> Ended:
        """Does the task, and sends the scene as it was saved."""
        try:
            with Reporter(self._server, self._preview_bitrate, isinstance(task, Live)) as reporter:
                self._server.send(Began())
                self._do(task, reporter, stop)
            stopped = stop.is_set()
            self._show_saved(ScanFolder(task.folder))
        except Exception as error:  # one scan's trouble must not cost the next one its warm worker
            if not isinstance(error, UserError | OSError):
                traceback.print_exc()
            with contextlib.suppress(Exception):  # a scene that it had before is still there
                self._show_saved(ScanFolder(task.folder))
            return Ended(describe(error).replace(f"{task.folder}/", ""), stop.is_set())
        return Ended(None, stopped)

    def _show_saved(self, folder: ScanFolder) -> None:
        saved_at, messages = scene_time(folder), scene_stream(folder.path)
        self._server.send(messages)
        if saved_at is not None:
            cache_stream(folder, messages, saved_at)

    def _do(self, task: Task, reporter: Reporter, stop: threading.Event) -> None:
        folder = ScanFolder.open(task.folder)
        if isinstance(task, Refine) or not self._follow(folder, task.clip, reporter, stop):
            refine(folder, self._resources, reporter, previews=True, stop=stop, max_frames=limits.UPLOAD_FRAMES)

    def _follow(self, folder: ScanFolder, clip: Clip, reporter: Reporter, stop: threading.Event) -> bool:
        """Makes a scene of a live walk. False if that failed after most frames were missed: the recording has all."""
        tracked, missed = 0, 0
        try:
            with Scanner(
                folder, self._resources, reporter, live=True, previews=True, stop=stop, clip=clip.number
            ) as scanner:
                for frame in self._incoming(stop):
                    scanner.add(frame)
                    tracked += 1
                missed = (Recorded(folder.footage.path(clip), self._resources.live_size).count or 0) - tracked
                scanner.finish()
        except UserError as error:
            if isinstance(error, Rejection) or stop.is_set() or missed <= tracked or not tracked:
                raise
            return False
        return True

    def _incoming(self, stop: threading.Event) -> Iterator[Frame]:
        while isinstance(message := self._server.receive(), Frame) and not stop.is_set():
            yield message
        if not isinstance(message, NoMoreFrames):  # stopped already, or the server is gone
            stop.set()


def _release_memory() -> None:
    gc.collect()
    if platform.libc_ver()[0] == "glibc":  # it keeps what each scan's threads freed, and more with every scan
        ctypes.CDLL(None).malloc_trim(0)
