"""The sender of a live walk: records its frames, hands them on, and says why when none come."""

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ....capture.frame import Frame
from ....capture.sources.live.encoded import MAX_FRAME_PIXELS, Encoded, Vector
from ....capture.sources.live.playout import Playout
from ....capture.sources.live.recorded import Recorder
from ....capture.sources.live.timeline import Timeline
from ....capture.sources.live.webrtc import Link
from .. import limits
from ..errors import describe

_LAST_PACKETS_SECONDS = 0.25  # the request to finish can overtake the last of the video
_PAUSE_SECONDS = 1.0
_MAX_UNWRITTEN_FRAMES = 3600

_UNREACHABLE = (
    "No video reaches the box. A firewall on the box may block UDP, or this Wi-Fi (a guest network, or a VPN on the "
    "phone) may keep devices apart."
)
_UNDECODED = "The phone is connected, but no picture arrives. Another app may hold the camera, or the Wi-Fi is weak."
_HIDDEN = (
    "The phone has stopped filming: it is locked, the page is in the background, or another app has the camera. "
    "Open the page again to carry on."
)
_VANISHED = "The video has stopped: the phone may be out of Wi-Fi range. The scan carries on if it comes back."
_OVERSIZED = f"The video is above the limit of {MAX_FRAME_PIXELS / 1e6:.1f} megapixels a frame. Send 4K or less."


class Phone:
    def __init__(self, link: Link, sender: str | None, footage: Path) -> None:
        """`sender` is the name that a page gives itself. Such a sender holds the frames that it cannot send."""
        self.ended = False
        self._began = self._heard_at = self._video_at = time.monotonic()
        self._loop = asyncio.get_running_loop()
        self._timeline = Timeline(self._take)
        self._playout = Playout(self._ask_for_keyframe)
        self._recorder, self._disk = Recorder(footage), ThreadPoolExecutor(1, "recorder")
        self._taken = self._written = 0
        self._disk_trouble: str | None = None
        self._ending: asyncio.Task[None] | None = None
        self._use(link, sender)

    @property
    def received(self) -> int:
        return self._timeline.count

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._heard_at

    @property
    def sending(self) -> bool:
        return self.received > 0 and time.monotonic() - self._video_at < _PAUSE_SECONDS and not self.ended

    def receipt(self) -> dict[str, Any]:
        """What a sender needs, to tell which of its frames the box lacks."""
        reached = self._timeline.reached if self.received else None
        return {"seconds": self._timeline.clock(time.monotonic()), "reached": reached, "video": self.sending}

    def trouble(self) -> str | None:
        """The likely reason why no video comes, once that has lasted a while."""
        if self._playout.oversized:
            return _OVERSIZED
        if self.silent_seconds < limits.NO_VIDEO_SECONDS:
            return None
        if self._link.sensors.hidden:
            return _HIDDEN
        if self.received:
            return _VANISHED
        return _UNDECODED if self._link.connected else _UNREACHABLE

    def reason_to_end(self) -> str | None:
        if self._playout.oversized:
            return _OVERSIZED
        if self._disk_trouble:
            return f"The scan was finished early. {self._disk_trouble}"
        if time.monotonic() - self._began > limits.SCAN_SECONDS:
            return f"The scan reached the limit of {limits.SCAN_SECONDS / 60:.0f} minutes, and was finished."
        patience = limits.HOLDING_SECONDS if self.sender and self.received else limits.ABANDONED_SECONDS
        if self.silent_seconds > patience:
            return f"No video came for {patience:.0f} s, so the scan was finished with what it had."
        return None

    def frames(self, long_side: int) -> Iterator[Frame]:
        """For another thread. They stop once the walk has ended, and its recording is on the disk."""
        return self._playout.frames(long_side)

    def take_held(self, jpeg: bytes, seconds: float, up: Vector | None) -> None:
        frame, now = Encoded("mjpeg", jpeg, seconds, up=up, least_side=self._link.least_side), time.monotonic()
        if self._timeline.add_held(frame, now):
            self._heard_at = now

    async def reconnect(self, link: Link, sender: str | None) -> None:
        earlier = self._link
        earlier.stop_delivering()
        self._timeline.change_connection()
        self._use(link, sender)
        await earlier.close()

    async def end(self) -> None:
        """Hangs up, and returns once what had arrived is recorded."""
        self.ended = True
        self._ending = self._ending or asyncio.create_task(self._end())
        await asyncio.shield(self._ending)

    def abandon(self) -> None:
        """Nobody will read more `frames`. They are still recorded."""
        self._playout.abandon()

    async def _end(self) -> None:
        try:
            await asyncio.sleep(_LAST_PACKETS_SECONDS)
            await self._link.close()
            self._timeline.close()
            await asyncio.wait([asyncio.wrap_future(self._disk.submit(self._close_recording))])
        finally:
            self._disk.shutdown(wait=False)
            self._playout.close()

    def _use(self, link: Link, sender: str | None) -> None:
        self._link, self.sender = link, sender
        self._timeline.fills_gaps = sender is not None
        link.deliver_to(self._receive)

    def _receive(self, frame: Encoded) -> None:
        self._timeline.add_video(frame, now := time.monotonic())
        if not frame.hidden:
            self._heard_at = self._video_at = now

    def _take(self, index: int | None, frame: Encoded) -> None:
        if self._taken - self._written > _MAX_UNWRITTEN_FRAMES:
            self._disk_trouble = "The box's disk is too slow for the video."
        if not self._disk_trouble:
            self._taken += 1
            self._disk.submit(self._recorder.write, index, frame).add_done_callback(self._note_written)
            self._playout.put(index, frame)

    def _note_written(self, writing: Future[None]) -> None:
        self._written += 1
        if error := writing.exception():
            self._disk_trouble = describe(error)

    def _close_recording(self) -> None:
        try:
            self._recorder.close()
        except OSError as error:
            self._disk_trouble = describe(error)

    def _ask_for_keyframe(self) -> None:
        if not self.ended:
            asyncio.run_coroutine_threadsafe(self._link.ask_for_keyframe(), self._loop)
