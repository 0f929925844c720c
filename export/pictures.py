"""Renders as files: a still, or a video."""

from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from ..capture.arrays import Picture
from ..capture.atomic import replacing
from ..capture.camera import Camera
from ..capture.encoding import encode_video

TRANSPARENT_SUFFIXES = (".png", ".webp")
STILL_SUFFIXES = (*TRANSPARENT_SUFFIXES, ".jpg", ".jpeg")
VIDEO_CODECS = {
    ".mp4": ("libx264", {"crf": "18", "preset": "veryfast"}),
    ".webm": ("libvpx-vp9", {"crf": "28", "b": "0", "deadline": "realtime", "cpu-used": "6"}),
}
FRAME_RATE = 30
_QUALITY = 92


def write_still(picture: Picture, path: Path) -> None:
    with replacing(path) as temporary:
        Image.fromarray(picture).save(temporary, quality=_QUALITY)


def write_video(pictures: Iterable[Picture], camera: Camera, path: Path) -> None:
    with replacing(path) as temporary:
        encode_video(pictures, camera, temporary, FRAME_RATE, *VIDEO_CODECS[path.suffix.lower()])
