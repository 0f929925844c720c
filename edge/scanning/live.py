"""A scan, or a further walk for a finished one, from frames that are handed in one at a time."""

import threading
from contextlib import ExitStack, suppress
from typing import Any, Self

from ...capture.errors import UserError
from ...capture.frame import Frame
from ..events import Listener, Tracking
from ..store.folder import ScanFolder
from ..store.record import ScanRecord, State
from .lifecycle import running
from .pipeline import Pipeline
from .resources import Resources
from .run import Run


class Scanner:
    """Feed it frames, then finish it, inside a `with` block. `clip` is the number of their recording, if any."""

    def __init__(
        self,
        folder: ScanFolder,
        resources: Resources,
        listener: Listener,
        *,
        live: bool = False,
        previews: bool = False,
        stop: threading.Event | None = None,
        clip: int | None = None,
    ) -> None:
        self._folder = folder
        self._run = Run.of(folder, resources, listener, previews, stop, live)
        self._clip = next((each for each in self._run.was.clips if each.number == clip), None)

    def __enter__(self) -> Self:
        with ExitStack() as held:
            held.enter_context(running(self._folder, State.LIVE))
            earlier = self._folder.load(images=False)
            if earlier.segments and not self._run.was.finished:
                raise UserError("Finish this scan before adding a walk to it.")
            self._pipeline = held.enter_context(Pipeline(self._run, earlier, resume=True))
            self._pipeline.begin(self._clip)
            self._held = held.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._held.__exit__(*exception)

    def add(self, frame: Frame) -> Tracking | None:
        """Takes a frame that is numbered and timed from the start of this walk. None once the scan has been stopped."""
        return self._pipeline.add(frame)

    def finish(self) -> ScanRecord:
        if self._clip:
            recorded = 0
            with suppress(UserError):  # the recording has no frame
                recorded = self._folder.footage.open(self._clip, self._run.resources.max_size).count or 0
            self._pipeline.end(self._clip, recorded)
        return self._pipeline.finish()
