"""The sender of a live scan: numbers its frames across connections, and says why when none come."""

import asyncio
import time
from collections.abc import Iterator

from ....capture.arrays import Picture
from ....capture.frame import Frame
from ....capture.sources.live.newest_queue import Newest
from ....capture.sources.live.peer import MAX_FRAME_PIXELS
from ....capture.sources.live.webrtc import Arrival, Link
from ....capture.sources.sizes import resized
from ....capture.sources.video_frames import to_picture
from .. import limits

_WAITING_FRAMES = 4  # enough to ride out a bundle adjustment, and an eighth of a second of delay at most
_USUAL_STEP_SECONDS = 1 / 30
_LAST_PACKETS_SECONDS = 0.25  # the request to finish can overtake the last of the video
_PAUSE_SECONDS = 1.0
_ENOUGH_FRAMES_A_SECOND = 8
_EXPECTED_LONG_SIDE = 1280  # what the app asks the camera for

_UNREACHABLE = (
    "No video reaches the box. A firewall on the box may block UDP, or this Wi-Fi (a guest network, or a VPN on the "
    "phone) may keep devices apart."
)
_UNDECODED = "The phone is connected, but no picture arrives. Another app may hold the camera, or the Wi-Fi is weak."
_HIDDEN = "The page is in the background, or the phone is locked. Open the page again to carry on."
_VANISHED = "The video has stopped: the phone may be out of Wi-Fi range. The scan carries on if it comes back."
_OVERSIZED = f"The video is above the limit of {MAX_FRAME_PIXELS / 1e6:.1f} megapixels a frame. Send 4K or less."


class Phone:
    def __init__(self, link: Link) -> None:
        self.received = 0
        self.ended = False
        self._began = self._heard_at = time.monotonic()
        self._waiting: Newest[tuple[int, float, Arrival]] = Newest(_WAITING_FRAMES)
        self._seconds = 0.0
        self._sender_seconds: float | None = None  # of the last frame, by this connection's own clock
        self._use(link)

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._heard_at

    @property
    def sending(self) -> bool:
        return self.received > 0 and self.silent_seconds < _PAUSE_SECONDS and not self.ended

    def trouble(self) -> str | None:
        """The likely reason why no video comes, once that has lasted a while."""
        if self._link.oversized:
            return _OVERSIZED
        if self.silent_seconds < limits.NO_VIDEO_SECONDS:
            return None
        if self._link.sensors.hidden:
            return _HIDDEN
        if self.received:
            return _VANISHED
        return _UNDECODED if self._link.connected else _UNREACHABLE

    def reason_to_end(self) -> str | None:
        if self._link.oversized:
            return _OVERSIZED
        if time.monotonic() - self._began > limits.SCAN_SECONDS:
            return f"The scan reached the limit of {limits.SCAN_SECONDS / 60:.0f} minutes, and was finished."
        if self.silent_seconds > limits.ABANDONED_SECONDS:
            return f"No video came for {limits.ABANDONED_SECONDS:.0f} s, so the scan was finished with what it had."
        return None

    def too_fast_for(self, tracked: int) -> str | None:
        """A warning, if the box had time for few of the frames."""
        if tracked >= min(self.received / 2, _ENOUGH_FRAMES_A_SECOND * self._seconds):
            return None
        return f"The box had time for only {tracked} of {self.received} frames. Walk more slowly, or lower --max-size."

    def frames(self, long_side: int) -> Iterator[Frame]:
        """For another thread. Only the frames that it has time for are converted."""
        for index, seconds, arrival in self._waiting:
            picture = to_picture(arrival.picture, long_side)
            if self._link.may_start_small:
                picture = _enlarged(picture, min(long_side, _EXPECTED_LONG_SIDE))
            yield Frame(index, seconds, picture, arrival.up)

    async def reconnect(self, link: Link) -> None:
        earlier = self._link
        earlier.stop_delivering()
        self._sender_seconds = None
        self._use(link)
        await earlier.close()

    async def end(self) -> None:
        """Hangs up. `frames` stops after those that had arrived."""
        if not self.ended:
            self.ended = True
            try:
                await asyncio.sleep(_LAST_PACKETS_SECONDS)
                await self._link.close()
            finally:
                self._waiting.close()

    def _use(self, link: Link) -> None:
        self._link = link
        link.deliver_to(self._receive)

    def _receive(self, arrival: Arrival) -> None:
        sender_seconds, pause = arrival.picture.time or 0.0, self.silent_seconds
        step = pause if self._sender_seconds is None else sender_seconds - self._sender_seconds
        if self.received:
            self._seconds += step if 0 < step < pause + limits.ABANDONED_SECONDS else _USUAL_STEP_SECONDS
        self._waiting.put((self.received, self._seconds, arrival))
        self.received += 1
        self._sender_seconds, self._heard_at = sender_seconds, time.monotonic()


def _enlarged(picture: Picture, long_side: int) -> Picture:
    """A scan keeps its first frame's size, and a browser may send small frames until it trusts the network."""
    height, width = picture.shape[:2]
    factor = max(1.0, long_side / max(width, height))
    return resized(picture, round(width * factor), round(height * factor))
