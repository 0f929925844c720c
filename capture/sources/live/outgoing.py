"""Frames sent over WebRTC at their own pace, as a phone would send them."""

import asyncio
import time
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
from aiortc import MediaStreamTrack, RTCRtpSender, RTCSessionDescription
from aiortc.mediastreams import MediaStreamError
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter

from ...frame import Frame
from .peer import describe, new_peer

_CLOCK_RATE = 90_000
# aiortc's own encoder is clamped to a low bitrate. These are nearly the cheapest settings, at a constant quality.
_X264 = {
    "preset": "ultrafast",
    "tune": "zerolatency",
    "crf": "20",
    "threads": "1",
    "forced-idr": "1",
    # The rate cap keeps each frame under the 512 packets that aiortc can put together.
    "x264-params": "qcomp=1:subme=1:deblock=0,0:keyint=300:vbv-maxrate=16000:vbv-bufsize=3200",
}
_BT709, _SRGB_TRANSFER, _LIMITED_RANGE = 1, 13, 1  # FFmpeg's numbers


class Outgoing(MediaStreamTrack):
    """One sending connection. A slow machine sends late, but drops nothing."""

    kind = "video"

    def __init__(self) -> None:
        super().__init__()
        self.peer = new_peer()
        self.sent = 0
        self.played: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._frames: Iterator[Frame] = iter(())
        self._encoder: av.VideoCodecContext | None = None
        self._reformatter = VideoReformatter()
        self._wants_keyframe = False
        self._last_pts = -1
        self._start: float | None = None
        transceiver = self.peer.addTransceiver(self, direction="sendonly")
        codecs = RTCRtpSender.getCapabilities("video").codecs
        transceiver.setCodecPreferences([codec for codec in codecs if codec.name != "VP8"])
        # aiortc passes a receiver's plea for a keyframe only to an encoder of its own.
        transceiver.sender._send_keyframe = self._note_loss  # type: ignore[method-assign]

    async def offer(self, address: str) -> str:
        return await describe(self.peer, [address])

    async def play(self, answer: str, frames: Iterator[Frame]) -> None:
        """Connects, and returns. `played` is done once the frames have run out."""
        self._frames = frames
        await self.peer.setRemoteDescription(RTCSessionDescription(answer, "answer"))

    async def recv(self) -> "av.Packet[Any]":
        try:
            packet = await asyncio.to_thread(self._encode_next)
        except Exception as error:  # aiortc would only log it
            self.played.set_exception(error)
            raise MediaStreamError from error
        if packet is None:
            self.played.set_result(None)
            raise MediaStreamError
        seconds = self._last_pts / _CLOCK_RATE
        self._start = self._start or time.monotonic() - seconds
        await asyncio.sleep(self._start + seconds - time.monotonic())
        self.sent += 1
        return packet

    def _note_loss(self) -> None:
        self._wants_keyframe = True

    def _encode_next(self) -> "av.Packet[Any] | None":
        frame = next(self._frames, None)
        if frame is None:
            return None
        height, width = (side & ~1 for side in frame.image.shape[:2])  # H.264 needs even sides
        if not self._encoder or (self._encoder.width, self._encoder.height) != (width, height):
            self._encoder = _new_encoder(width, height)
        rgb = av.VideoFrame.from_ndarray(frame.image[:height, :width], "rgb24")
        picture = self._reformatter.reformat(
            rgb, format="yuv420p", dst_colorspace=_BT709, dst_color_range=_LIMITED_RANGE, threads=1
        )
        picture.pts = self._last_pts = max(self._last_pts + 1, round(frame.seconds * _CLOCK_RATE))
        picture.time_base = self._encoder.time_base
        if self._wants_keyframe:
            self._wants_keyframe, picture.pict_type = False, PictureType.I
        (packet,) = self._encoder.encode(picture)
        return packet


def _new_encoder(width: int, height: int) -> av.VideoCodecContext:
    encoder = av.CodecContext.create("libx264", "w")
    assert isinstance(encoder, av.VideoCodecContext)
    encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
    encoder.time_base, encoder.framerate = Fraction(1, _CLOCK_RATE), Fraction(30)
    encoder.colorspace, encoder.color_primaries = _BT709, _BT709
    encoder.color_trc, encoder.color_range = _SRGB_TRANSFER, _LIMITED_RANGE
    encoder.options = dict(_X264)
    return encoder
