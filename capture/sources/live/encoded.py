"""Frames as a sender compressed them, and their decoding: the same live, and from a recording."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import av

from ...arrays import Picture
from ..sizes import resized
from ..video_frames import to_picture

MAX_FRAME_PIXELS = 4096 * 2304

Codec: TypeAlias = Literal["h264", "vp8", "mjpeg"]
Vector: TypeAlias = tuple[float, float, float]


@dataclass(frozen=True)
class Encoded:
    codec: Codec
    data: bytes
    seconds: float
    is_key: bool = True  # it decodes without the frames before it
    up: Vector | None = None  # against gravity, in the picture's axes
    hidden: bool = False  # black or frozen, but later frames may build on it
    least_side: int = 0  # the long side that its sender would use on a good network


class Decoder:
    """Decodes frames in order. After a frame that was skipped or is damaged, its codec waits for a keyframe."""

    def __init__(self) -> None:
        self.oversized = False  # a picture was too large to decode
        self.broken: set[Codec] = set()
        self._contexts: dict[Codec, av.VideoCodecContext] = {}

    def skip(self, frame: Encoded) -> None:
        self.broken.add(frame.codec)

    def decode(self, frame: Encoded) -> av.VideoFrame | None:
        if frame.codec in self.broken and not frame.is_key:
            return None
        self.broken.discard(frame.codec)
        if frame.codec not in self._contexts:
            self._contexts[frame.codec] = av.CodecContext.create(frame.codec, "r")
            self._contexts[frame.codec].options = {"max_pixels": str(MAX_FRAME_PIXELS), "threads": "1"}
        context = self._contexts[frame.codec]
        try:
            return next(reversed(context.decode(av.Packet(frame.data))), None)
        except av.FFmpegError:
            self.oversized |= context.width * context.height > MAX_FRAME_PIXELS
            self.skip(frame)
            return None


def picture_of(decoded: av.VideoFrame, long_side: int, least_side: int) -> Picture:
    """A scan keeps its first frame's size, and a browser may send small frames until it trusts the network."""
    picture = to_picture(decoded, long_side)
    height, width = picture.shape[:2]
    factor = max(1.0, min(long_side, least_side) / max(width, height))
    return resized(picture, round(width * factor), round(height * factor))
