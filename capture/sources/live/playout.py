"""Decodes a live walk for a tracker that may be slower than it."""

import math
import queue
import threading
import time
from collections.abc import Callable, Iterator

import numpy as np
from av import VideoFrame

from ...frame import Frame
from .encoded import Decoder, Encoded, picture_of
from .newest_queue import Newest

_WAITING_FRAMES = 4  # enough to ride out a bundle adjustment, and an eighth of a second of delay at most
_MAX_BACKLOG = 90  # undecoded frames
_MAX_BACKLOG_AFTER_CUT = 1800
_CATCH_UP_STEP_SECONDS = 0.1  # of the walk, between frames that the tracker must take
_CATCH_UP_DOUBLING_SECONDS = 15.0  # that step grows, so that a slow box catches up too


class Playout:
    """The tracker gets the newest frames, and misses others. After a cut it is led through what came late."""

    def __init__(self, ask_for_keyframe: Callable[[], object]) -> None:
        self._ask_for_keyframe = ask_for_keyframe
        self._decoder = Decoder()
        self._encoded: queue.SimpleQueue[tuple[int | None, Encoded] | None] = queue.SimpleQueue()
        self._decoded: Newest[tuple[int, Encoded, VideoFrame]] = Newest(_WAITING_FRAMES)
        self._behind_since: float | None = None  # since held frames came
        self._kept_seconds = -math.inf
        self._abandoned = False
        threading.Thread(target=self._decode, name="playout", daemon=True).start()

    @property
    def oversized(self) -> bool:
        return self._decoder.oversized

    def put(self, index: int | None, frame: Encoded) -> None:
        self._encoded.put((index, frame))

    def close(self) -> None:
        """`frames` stops after those that were put."""
        self._encoded.put(None)

    def abandon(self) -> None:
        """`frames` stops soon, and nobody need read it."""
        self._abandoned = True
        self._decoded.close()
        self.close()

    def frames(self, long_side: int) -> Iterator[Frame]:
        """For another thread. Only the frames that it has time for are converted."""
        for index, frame, decoded in self._decoded:
            up = None if frame.up is None else np.array(frame.up)
            yield Frame(index, frame.seconds, picture_of(decoded, long_side, frame.least_side), up)

    def _decode(self) -> None:
        try:
            while (numbered := self._encoded.get()) and not self._abandoned:
                index, frame = numbered
                if frame.codec == "mjpeg":
                    self._behind_since = self._behind_since or time.monotonic()
                if self._encoded.qsize() > (_MAX_BACKLOG_AFTER_CUT if self._behind_since else _MAX_BACKLOG):
                    self._decoder.skip(frame)
                elif (decoded := self._decoder.decode(frame)) and index is not None:
                    self._decoded.put((index, frame, decoded), keep=self._must_keep(frame))
                if self._encoded.empty():
                    self._behind_since = None
                    if frame.codec in self._decoder.broken:
                        self._ask_for_keyframe()
        finally:
            self._decoded.close()

    def _must_keep(self, frame: Encoded) -> bool:
        if self._behind_since is None:
            return False
        step = _CATCH_UP_STEP_SECONDS * (1 + (time.monotonic() - self._behind_since) / _CATCH_UP_DOUBLING_SECONDS)
        if keep := frame.seconds >= self._kept_seconds + step:
            self._kept_seconds = frame.seconds
        return keep
