"""Pictures as a video file, with its colours tagged."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av

from .arrays import Picture
from .camera import Camera

_BT709, _SRGB_TRANSFER, _LIMITED_RANGE = 1, 13, 1  # FFmpeg's numbers


def encode_video(
    pictures: Iterable[Picture], camera: Camera, path: Path, rate: int, encoder: str, options: dict[str, str]
) -> None:
    with av.open(str(path.absolute()), "w") as container:
        stream = container.add_stream(encoder, rate, options)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = camera.width, camera.height, "yuv420p"
        codec.colorspace = codec.color_primaries = _BT709
        codec.color_trc, codec.color_range = _SRGB_TRANSFER, _LIMITED_RANGE
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
            frame.pts, frame.time_base = index, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
