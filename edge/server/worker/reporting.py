"""In the worker: turns the pipeline's events into stream messages for the server."""

import threading
import time
from typing import Self

from ....capture.arrays import Pose
from ....export.stream.encoder import StreamEncoder
from ....export.stream.wire import camera_fields, pose_fields, status_message
from ...events import Event, Finishing, Preview, Tracking
from .child import Channel
from .coverage import coverage

_CATCH_UP_SECONDS = 0.5  # without a new preview, what the bitrate held back of the last one is sent this often
_TRACKING_SHARE = 0.5  # of the progress bar, for stored footage


class Reporter:
    """A Listener. Previews are encoded on a thread of its own, so that the fitter never waits for that."""

    def __init__(self, server: Channel, bitrate: float, live: bool) -> None:
        self._server = server
        self._tracks_footage = False  # whose length is known
        self._surveyed = 0  # keyframes
        self._live = live
        self._encoder = StreamEncoder(bitrate)
        self._preview: Preview | None = None
        self._viewpoint: Pose | None = None
        self._news = threading.Event()
        self._ended = False
        self._thread = threading.Thread(target=self._encode, name="previews")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended = True
        self._news.set()
        self._thread.join()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Preview):
            self._preview = event
            self._news.set()
            return
        self._server.send(event)
        if isinstance(event, Tracking):
            self._viewpoint = event.world_from_camera
            self._server.send(self._tracking_status(event))
        elif isinstance(event, Finishing):
            self._viewpoint = None
            self._server.send(self._finishing_status(event))

    def _tracking_status(self, event: Tracking) -> bytes:
        status = status_message(
            frames=event.frames,
            posed=event.posed,
            keyframes=event.keyframes,
            splats=event.splats,
            segments=event.segments,
            apart=event.apart,
            advice=event.advice,
            last_keyframe=event.last_keyframe,
            camera=camera_fields(event.camera),
            pose=None if event.world_from_camera is None else pose_fields(event.world_from_camera),
        )
        if event.expected:
            self._tracks_footage, tracked = True, min(1.0, event.frames / event.expected)
            status += status_message(fraction=round(_TRACKING_SHARE * tracked, 3))
        return status

    def _finishing_status(self, event: Finishing) -> bytes:
        start = _TRACKING_SHARE if self._tracks_footage else 0.0
        return status_message(
            fraction=round(start + (1 - start) * event.fraction, 3),
            seconds_left=event.seconds_left and round(event.seconds_left),
            splats=event.splats,
            pose=None,
        )

    def _encode(self) -> None:
        caught_up = True
        while True:
            self._news.wait(None if caught_up else _CATCH_UP_SECONDS)
            self._news.clear()
            if self._ended:
                return
            if seen := self._preview:
                messages = self._encoder.update(
                    seen.ids, seen.gaussians, seen.camera, seen.path, seen.up, time.monotonic(), self._viewpoint
                )
                caught_up = not messages
                if messages:
                    self._server.send(messages + status_message(previewed=len(seen.path)))
                if self._live and self._viewpoint is not None and len(seen.path) != self._surveyed:
                    self._surveyed = len(seen.path)
                    covered = coverage(seen.path, seen.camera, seen.gaussians.means, seen.up)
                    self._server.send(status_message(coverage=covered))
