"""Renders as files: a still, or a video."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
from PIL import Image

from ..capture.arrays import Picture
from ..capture.atomic import replacing
from ..capture.camera import Camera

STILL_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")
VIDEO_CODECS = {
    ".mp4": ("libx264", {"crf": "18", "preset": "veryfast"}),
    ".webm": ("libvpx-vp9", {"crf": "28", "b": "0", "deadline": "realtime", "cpu-used": "6"}),
}
FRAME_RATE = 30
_QUALITY = 92
_BT709, _SRGB_TRANSFER, _LIMITED_RANGE = 1, 13, 1  # FFmpeg's numbers


def write_still(picture: Picture, path: Path) -> None:
    with replacing(path) as temporary:
        Image.fromarray(picture).save(temporary, quality=_QUALITY)


def write_video(pictures: Iterable[Picture], camera: Camera, path: Path) -> None:
    name, options = VIDEO_CODECS[path.suffix.lower()]
    with replacing(path) as temporary, av.open(str(temporary.absolute()), "w") as container:
        stream = container.add_stream(name, FRAME_RATE, options)
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height, stream.pix_fmt = camera.width, camera.height, "yuv420p"
        codec = stream.codec_context
        codec.colorspace = codec.color_primaries = _BT709
        codec.color_trc, codec.color_range = _SRGB_TRANSFER, _LIMITED_RANGE
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
            frame.pts, frame.time_base = index, Fraction(1, FRAME_RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
