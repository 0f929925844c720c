"""Turns a decoded video frame, from a file or a phone, into an upright sRGB picture."""

import threading

import numpy as np
from av import VideoFrame
from av.sidedata.sidedata import SideDataContainer, Type
from av.video.reformatter import Interpolation, VideoReformatter

from ..arrays import Picture
from ..camera import fit_size
from . import colour
from .bars import WHOLE, Window
from .sizes import MAX_VIDEO_PIXELS, check_size, resized


class _PerThread(threading.local):
    """A reformatter is slow to set up, and cannot be shared."""

    def __init__(self) -> None:
        self.reformatter = VideoReformatter()


_per_thread = _PerThread()


def to_picture(frame: VideoFrame, long_side: int, pixel_aspect: float = 1.0, window: Window = WHOLE) -> Picture:
    """Follows the frame's colour tags and display matrix.

    `pixel_aspect` is a stored pixel's width over its height, and `window` is the part to keep of the stored picture.
    """
    check_size("The video", frame.width, frame.height, MAX_VIDEO_PIXELS)
    kept_width, kept_height = window.size(frame.width, frame.height)
    width, height = fit_size(round(kept_width * pixel_aspect), kept_height, long_side)
    reformat = _per_thread.reformatter.reformat
    if colour.needs_converting(frame.color_trc, frame.color_primaries):
        size = (width, height) if window == WHOLE else (frame.width, frame.height)
        signal = reformat(frame, *size, "gbrp16le", interpolation=Interpolation.AREA, threads=1).to_ndarray()
        picture = colour.to_srgb(resized(window.crop(signal), width, height), frame.color_trc, frame.color_primaries)
    else:
        picture = resized(window.crop(as_stored(frame)), width, height)
    return np.ascontiguousarray(_as_displayed(picture, frame))


def as_stored(frame: VideoFrame) -> Picture:
    """RGB at the frame's own size, neither turned nor tone-mapped."""
    return _per_thread.reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()


def _as_displayed(picture: Picture, frame: VideoFrame) -> Picture:
    # `frame.rotation` misreads a mirror as a half turn, and `frame.side_data` ties the frame into a reference cycle.
    matrix = SideDataContainer(frame).get(Type.DISPLAYMATRIX)  # type: ignore[call-arg]
    if matrix is None:
        return picture
    x_from_x, y_from_x, _, x_from_y, y_from_y = np.frombuffer(bytes(matrix), np.int32, 5).tolist()
    if abs(x_from_y) > abs(x_from_x):
        picture, x_from_x, y_from_y = picture.swapaxes(0, 1), x_from_y, y_from_x
    return picture[:: -1 if y_from_y < 0 else 1, :: -1 if x_from_x < 0 else 1]
